"""Gradients against the derivative. A lane differentiates by the same formula, and so cannot fault it."""

import math
from dataclasses import dataclass, replace
from typing import Any

import torch

from assay._native import Outcome, Scope, Side, Stage
from assay.adapter.autograd_graph import has_tangents
from assay.adapter.ops import has_plain_storage, latest_autograd_node
from assay.adapter.user_calls import UserCall
from assay.adapter.watcher import Args, Kwargs, unwatched
from assay.audit.checks.eager_call import EagerCall
from assay.audit.claim import Claim
from assay.audit.judge import Assessment
from assay.audit.lanes.differences import Differences, Sample
from assay.audit.lanes.tracking import Executor
from assay.audit.locator import Locator
from assay.audit.oracle import Oracle
from assay.audit.record import Record
from assay.errors import tolerate
from assay.ir.dtypes import is_inexact
from assay.ir.fragment import Place
from assay.ir.gap import CannotJudge, gap_from
from assay.ir.op import Op, Role
from assay.ir.tensors import copy_of
from assay.ir.trees import tensors_in, with_tensors

_KINDS_PER_OP = 4
_BEST_ELEMENTS = 2**12  # large enough to show a fault, and quick to run five times


@dataclass
class _Kept:
    label: str
    sample: Sample
    place: Place
    forward_mode: bool
    misfit: float  # of its size


def _claim_for(kept: _Kept) -> Claim | None:
    """Only to keep as evidence."""
    sample = kept.sample
    assert sample.op
    call = EagerCall(sample.op, sample.args, sample.kwargs)
    claim = call.claim(sample.function(*sample.args, **sample.kwargs), Scope.LIBRARY_OP)
    return claim and replace(claim, differentiated=sample.varied)


class _Labels(Executor):
    def __init__(self) -> None:
        self.seen: set[str] = set()

    def call(self, op: Op, args: Args, kwargs: Kwargs) -> Any:
        self.seen.add(op.label)
        return op.target(*args, **kwargs)


class DerivativesCheck:
    """Keeps one call of each kind that autograd records, and judges them after the step."""

    def __init__(self, oracle: Oracle, record: Record, locator: Locator) -> None:
        self._oracle = oracle
        self._record = record
        self._locator = locator
        self._latest_node = latest_autograd_node()
        self._kept: dict[Any, dict[Any, _Kept]] = {}  # by function, then by kind of call

    def before_op(self, op: Op, args: Args, kwargs: Kwargs) -> None:
        latest, self._latest_node = self._latest_node, latest_autograd_node()
        has_none = (
            op.is_allocator or op.role is Role.DRAWS or (op.row.why_no_reference and not op.row.validity)
        )
        if op.is_dispatched and not has_none:
            # A formula that is written as an autograd.Function calls its op with gradients off.
            if latest != self._latest_node and (
                torch.is_grad_enabled() or any(x.requires_grad for x in tensors_in(args))
            ):
                self._offer(op.label, op.target, op, args, kwargs, forward_mode=False)
            if has_tangents():
                self._offer(op.label, op.target, op, args, kwargs, forward_mode=True)

    def before_users_function(self, call: UserCall) -> None:
        if torch.is_grad_enabled() and any(x.requires_grad for x in tensors_in((call.args, call.kwargs))):
            with unwatched():
                self._offer(call.label, call.function, None, call.args, call.kwargs, forward_mode=False)

    def _offer(
        self, label: str, function: Any, op: Op | None, args: Args, kwargs: Kwargs, *, forward_mode: bool
    ) -> None:
        tensors = tensors_in((args, kwargs))
        floats = [i for i, x in enumerate(tensors) if is_inexact(x.dtype)]
        # Under a function transform, the tensors here do not say which of them are differentiated.
        varied = floats if forward_mode else [i for i in floats if tensors[i].requires_grad] or floats
        if not varied or not all(map(has_plain_storage, tensors)):
            return
        if op and op.row.addresses_storage and tensors[0].nbytes != tensors[0].untyped_storage().nbytes():
            return  # what it reads beyond its operand has no gradient
        settings = (x for x in (*args, *kwargs.values()) if isinstance(x, int | float | str | None))
        kind = (forward_mode, *varied, *(x.dtype for x in tensors), *settings)
        kept = self._kept.setdefault(function, {})
        is_done = (function, kind) in self._oracle.differentiated
        misfit = abs(math.log2(max(1, *(x.numel() for x in tensors)) / _BEST_ELEMENTS))
        if not is_done and (misfit < kept[kind].misfit if kind in kept else len(kept) < _KINDS_PER_OP):
            args, kwargs = with_tensors((args, kwargs), lambda x: copy_of(x.detach()))
            sample = Sample(function, op, args, kwargs, varied)
            kept[kind] = _Kept(label, sample, self._locator.here()[0], forward_mode, misfit)

    def finish(self) -> None:
        while self._kept:
            function, kinds = self._kept.popitem()
            self._oracle.differentiated.update((function, kind) for kind in kinds)
            for kept in kinds.values():
                (self._judge if kept.sample.op else self._remark)(kept)

    def _assess(self, kept: _Kept) -> Assessment | None:
        """None if PyTorch has no such formula, or if an op that it uses is known to be wrong."""
        labels, sample = _Labels(), kept.sample
        while True:
            try:
                pair = Differences(self._oracle, sample, labels).pair(kept.forward_mode)
                break
            except (RuntimeError, NotImplementedError) as error:
                if not any(
                    words in str(error) for words in ("not implemented", "not differentiable", "forward AD")
                ):
                    raise
                sample.varied.pop()
                if not sample.varied:
                    return None
        blamed = {op for finding in self._record.wrong_so_far(Side.EAGER) for op in finding.ops[:1]}
        if pair is None or blamed & {kept.label, *labels.seen}:
            return None
        return Assessment(pair.screen(self._oracle))

    def _judge(self, kept: _Kept) -> None:
        try:
            assessment = self._assess(kept)
        except CannotJudge:
            return  # an op with no reference, which is in the ledger already
        except Exception as error:
            assessment = Assessment(gap=gap_from(error, f"the derivative of {kept.label}"))
        if assessment is None:
            return
        self._record.obligations("ops", [assessment.gap])
        if assessment.is_wrong:
            finding = self._record.find(
                assessment, Side.EAGER, Stage.OP, kept.place, ops=[kept.label], claim=_claim_for(kept)
            )
            finding.backward = not kept.forward_mode
            what = "tangent" if kept.forward_mode else "gradient"
            finding.reason = f"its formula for the {what} is not its derivative, even in float64"

    def _remark(self, kept: _Kept) -> None:
        try:
            assessment = self._assess(kept)
        except CannotJudge:
            return
        except Exception as error:  # its ops are obligations of their own
            tolerate(error)
            return
        if assessment and assessment.verdict and assessment.verdict.outcome is Outcome.WRONG:
            self._record.note(
                f"The backward of {kept.label} is not the derivative of its forward. Unless that is meant,"
                " assay.register_reference makes it a failure."
            )
