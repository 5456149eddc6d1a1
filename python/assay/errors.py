"""Errors that cross the package's parts."""


class BadRequest(Exception):
    """The user's mistake. The message is one line that names the cause."""
