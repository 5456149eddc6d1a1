"""Errors that cross the package's parts."""

import difflib
import errno
import os
import sys
import threading
import traceback
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager


class BadRequest(Exception):
    """The user's mistake. The message is one line that names the cause."""

    @classmethod
    def require(cls, what: str, names: Iterable[str], known: Collection[str]) -> None:
        for name in names:
            if name not in known:
                nearest = difflib.get_close_matches(name, list(known), 1)
                raise cls(f"unknown {what} '{name}'" + (f"; did you mean '{nearest[0]}'?" if nearest else ""))


class CaseFailure(Exception):
    """The program under test raised. The message is its error."""

    def __init__(self, status: str, error: BaseException) -> None:
        super().__init__(describe(error))
        self.status = status


def describe(error: BaseException) -> str:
    """As valid Unicode, which a file name in the message need not be."""
    return f"{type(error).__name__}: {error}".strip().encode(errors="backslashreplace").decode()


def is_out_of_memory(error: BaseException) -> bool:
    signs = ("MemoryError", "out of memory", "can't allocate memory", "_ALLOC_FAILED")
    return any(sign in describe(error) for sign in signs)


def is_full_disk(error: BaseException) -> bool:
    return any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG))


_thread = threading.local()


@contextmanager
def sparing_the_program(log: Callable[[str], None]) -> Iterator[None]:
    """Inside a running program, no failure of Assay's ends anything, or shows in the program's output."""
    before, _thread.log = getattr(_thread, "log", None), log
    try:
        yield
    finally:
        _thread.log = before


def _log(error: Exception) -> None:
    (getattr(_thread, "log", None) or sys.stderr.write)("".join(traceback.format_exception(error)))


def tolerate(error: Exception) -> str:
    """Logs and describes a failure that leaves something unchecked, or raises it if it ends the case.

    Memory and disk may be short only because of other cases, and a verdict must not depend on those.
    """
    ends_case = isinstance(error, BadRequest | CaseFailure) or is_out_of_memory(error) or is_full_disk(error)
    if ends_case and not getattr(_thread, "log", None):
        raise error
    _log(error)
    return describe(error)


@contextmanager
def failing_as(status: str, passing: type[Exception] = BadRequest) -> Iterator[None]:
    try:
        yield
    except (BadRequest, CaseFailure, passing):
        raise
    except Exception as error:
        _log(error)
        raise CaseFailure("OOM" if is_out_of_memory(error) else status, error) from error
