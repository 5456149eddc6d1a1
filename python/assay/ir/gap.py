"""Why something cannot be judged. That makes it unchecked: neither a finding nor a pass."""

from typing import NamedTuple

from assay._native import Reason
from assay.errors import tolerate

__all__ = ["CannotJudge", "Gap", "Reason", "gap_from"]


class Gap(NamedTuple):
    reason: Reason
    what: str  # an op or a kind of thing. With the reason it makes a cause's id, so it names no model.
    why: str = ""


class CannotJudge(Exception):
    def __init__(self, reason: Reason, what: str, why: str = "") -> None:
        super().__init__(f"{what}: {why}")
        self.gap = Gap(reason, what, why)


def gap_from(error: Exception, what: str) -> Gap:
    """Raises the error if it ends the case."""
    return error.gap if isinstance(error, CannotJudge) else Gap(Reason.AUDIT_FAILED, what, tolerate(error))
