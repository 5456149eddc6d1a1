"""Results that vary between executions on the same inputs: a note while they stay sound, else how often."""

from collections.abc import Callable
from typing import Any

import torch

from assay._native import Scope, Side
from assay.adapter.kernel_plan import KernelCheck
from assay.adapter.watcher import Args, Kwargs, Watcher
from assay.adapter.wrappers import BoxedCall, Listener, Lowered, probing
from assay.audit.checks.eager_call import EagerCall
from assay.audit.checks.kernels import CheckingProbe, GraphCall, KernelsCheck
from assay.audit.checks.ops import REPEATS, blame_eager
from assay.audit.claim import Claim
from assay.audit.lanes.cuts import gap_for_layout
from assay.audit.locator import Locator
from assay.audit.oracle import Oracle
from assay.audit.record import Record
from assay.audit.step import Step
from assay.errors import tolerate
from assay.ir.op import Op
from assay.ir.tensors import bits_of, same_bits
from assay.semantics.draws import dropout_rate

_RECOUNTED_KERNELS = 2


def _holds_data(value: Any) -> bool:
    """Fused attention passes on random state that it leaves unset when it draws nothing."""
    return isinstance(value, torch.Tensor) and (value.is_floating_point() or value.numel() > 2)


class _VaryingOps(Watcher):
    """Runs each op again on its own inputs, and judges every execution of those whose results vary."""

    def __init__(self, oracle: Oracle, record: Record, locator: Locator) -> None:
        super().__init__()
        self._oracle = oracle
        self._record = record
        self._locator = locator
        self.names: list[str] = []

    def call(self, op: Op, args: Args, kwargs: Kwargs) -> Any:
        draws = op.is_random and ("dropout_p" not in op.defaults or dropout_rate(op.bind(args, kwargs)))
        if op.is_view or op.is_allocator or draws or op.row.why_no_reference or not op.is_dispatched:
            return op.target(*args, **kwargs)
        place, backward = self._locator.here()
        call = EagerCall(op, args, kwargs)
        result = op.target(*args, **kwargs)
        claim = None if gap_for_layout(op, args, kwargs, result) else call.claim(result, Scope.LIBRARY_OP)
        if claim is None or self.names.count(op.label) >= REPEATS:
            return result
        evaluation = claim.evaluation
        executions = [claim.observed, evaluation.rerun()]
        if not all(same_bits(a, b) for a, b in zip(*executions, strict=True) if _holds_data(a)):
            self.names.append(op.label)
            for observed in executions:
                again = Claim(evaluation, observed, claim.scope)
                assessment = again.judge(self._oracle)
                if assessment.is_wrong:
                    blame_eager(self._oracle, self._record, again, assessment, place, backward)
        return result


def find_varying_ops(oracle: Oracle, record: Record, step: Step) -> None:
    instance = step.prepare()
    watcher = _VaryingOps(oracle, record, Locator(instance.module))
    step.run(instance, watcher=watcher)
    record.varied(Side.EAGER, watcher.names)


class _Checksums:
    """Sums the bits of what each kernel read and wrote, in one execution."""

    def __init__(self) -> None:
        self.rows: list[tuple[KernelCheck, str, torch.Tensor, torch.Tensor]] = []

    def __call__(self, lowered: Lowered, call: BoxedCall, args: list[Any]) -> Any:
        if not lowered.plans:
            return call(args)

        def total(values: list[Any]) -> Any:
            return sum(bits_of(value).sum() for value in values if _holds_data(value))

        def visit(within: GraphCall, check: KernelCheck, claim: Claim | None) -> None:
            if claim and check.launches:
                name = within.plan.launches[check.launches[0]].name
                self.rows.append((check, name, total(claim.evaluation.inputs), total(claim.observed)))

        with probing(CheckingProbe(lowered.plans, args, visit, keep=False, on_error=tolerate)):
            return call(args)


def find_varying_kernels(execute: Callable[[Listener], Any]) -> dict[int, str]:
    """The kernels that wrote different bits from the same inputs, by the id of their check."""
    runs = [_Checksums(), _Checksums()]
    for run in runs:
        execute(run)
    return {
        id(check): name
        for (check, name, read, wrote), (_, _, read_again, wrote_again) in zip(
            *(run.rows for run in runs), strict=False
        )
        if wrote != wrote_again and read == read_again
    }


def recount_kernels(
    oracle: Oracle,
    record: Record,
    first: KernelsCheck,
    varying: dict[int, str],
    execute: Callable[[Listener], Any],
) -> None:
    """Judges wrong and varying kernels in further executions, and records how often each was wrong."""
    suspects = {*list(first.wrong)[:_RECOUNTED_KERNELS], *varying}
    runs = [first]
    while suspects and len(runs) < REPEATS:
        runs.append(KernelsCheck(oracle, record, only=suspects))
        execute(runs[-1])
    for suspect in suspects:
        findings = [run.wrong[suspect] for run in runs if suspect in run.wrong]
        for finding in findings:
            finding.runs, finding.bad_runs = len(runs), len(findings)
        if findings:
            findings[0].bad_calls = 1
