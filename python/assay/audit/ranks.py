"""An audit that runs a step many times cannot take one that talks to other ranks."""

import torch

from assay._native import CaseRequest
from assay.adapter.collectives import has_ranks, involves_other_ranks, is_distributed
from assay.adapter.numerics import numerics_for
from assay.adapter.replaying import Refusing
from assay.audit.step import Step
from assay.errors import BadRequest
from assay.ir.gap import CannotJudge, Reason
from assay.subject import Subject

_ADVICE = (
    "and Assay would repeat its collectives out of step with the other ranks. Run it inside"
    " `with assay.watch():` or under `assay exec`, or check the module that it wraps"
)


def refuse_other_ranks(module: torch.nn.Module, subject: Subject, request: CaseRequest) -> None:
    """Raises `BadRequest` before any collective is issued."""
    if not has_ranks():
        return
    if is_distributed(module):
        raise BadRequest(f"{type(module).__name__} is distributed, {_ADVICE}")
    step = Step.of(subject, request)
    try:
        with numerics_for(step.device, request.settings):
            step.run(step.prepare(), watcher=Refusing(involves_other_ranks))
    except Exception as error:  # the audit meets and reports any other
        if isinstance(error, CannotJudge) and error.gap.reason is Reason.SIDE_EFFECTS:
            raise BadRequest(f"it calls {error.gap.what}, {_ADVICE}") from None
