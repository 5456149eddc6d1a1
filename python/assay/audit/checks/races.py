"""Results that vary between executions on the same inputs: a note while they stay sound, else how often."""

from collections.abc import Callable
from typing import Any

import torch

from assay import _native
from assay.adapter.ops import Op, Watcher
from assay.adapter.wrappers import BoxedCall, Listener, Lowered, probing
from assay.audit.casebook import Casebook
from assay.audit.checks.kernels import KernelsCheck, each_check
from assay.audit.checks.ops import REPEATS, EagerCall, blame_eager
from assay.audit.claim import Claim
from assay.audit.kernel_plan import KernelCheck
from assay.audit.locator import Locator
from assay.audit.oracle import Oracle
from assay.audit.step import Results, Step
from assay.audit.tensors import bits_of, same_bits

_RECOUNTED_KERNELS = 2


def varies(first: Results, second: Results) -> bool:
    if first.keys() != second.keys() or any(first[name].shape != second[name].shape for name in first):
        return True
    differences: dict[torch.device, list[torch.Tensor]] = {}
    for name, tensor in first.items():
        differences.setdefault(tensor.device, []).append((bits_of(tensor) != bits_of(second[name])).any())
    return any(torch.stack(flags).any() for flags in differences.values())


def _holds_data(value: Any) -> bool:
    """Fused attention passes on random state that it leaves unset when it draws nothing."""
    return isinstance(value, torch.Tensor) and (value.is_floating_point() or value.numel() > 2)


class _VaryingOps(Watcher):
    """Runs each op again on its own inputs, and judges every execution of those whose results vary."""

    def __init__(self, oracle: Oracle, book: Casebook, locator: Locator) -> None:
        super().__init__()
        self._oracle = oracle
        self._book = book
        self._locator = locator
        self.names: list[str] = []

    def call(self, op: Op, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        draws = op.is_random and op.bind(args, kwargs).get("dropout_p", True)
        if op.is_view or op.is_allocator or draws or not op.is_aten:
            return op.target(*args, **kwargs)
        place, backward = self._locator.here()
        call = EagerCall(op, args, kwargs)
        result = op.target(*args, **kwargs)
        claim = call.claim(result, _native.Scope.LIBRARY_OP)
        if claim is None or not call.is_plain or self.names.count(op.label) >= REPEATS:
            return result
        evaluation = claim.evaluation
        executions = [claim.observed, evaluation.rerun()]
        if not all(same_bits(a, b) for a, b in zip(*executions, strict=True) if _holds_data(a)):
            self.names.append(op.label)
            for observed in executions:
                again = Claim(evaluation, observed, claim.scope)
                ruling = again.judge(self._oracle)
                if ruling.outcome == "wrong":
                    blame_eager(self._oracle, self._book, again, ruling, place, backward)
        return result


def find_varying_ops(oracle: Oracle, book: Casebook, step: Step) -> None:
    instance = step.prepare()
    watcher = _VaryingOps(oracle, book, Locator(instance.module))
    step.run(instance, watcher=watcher)
    book.varied("eager", watcher.names)


class _Checksums:
    """Sums the bits of what each kernel read and wrote, in one execution."""

    def __init__(self) -> None:
        self.rows: list[tuple[KernelCheck, str, torch.Tensor, torch.Tensor]] = []

    def __call__(self, lowered: Lowered, call: BoxedCall, args: list[Any]) -> Any:
        plan = lowered.plan
        if plan is None:
            return call(args)

        def total(values: list[Any]) -> Any:
            return sum(bits_of(value).sum() for value in values if _holds_data(value))

        def visit(check: KernelCheck, claim: Claim | None) -> None:
            if claim and check.launches:
                name = plan.launches[check.launches[0]].name
                self.rows.append((check, name, total(claim.evaluation.inputs), total(claim.observed)))

        with probing(each_check(plan, args, visit, keep=False)):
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
    book: Casebook,
    first: KernelsCheck,
    varying: dict[int, str],
    execute: Callable[[Listener], Any],
) -> None:
    """Judges wrong and varying kernels in further executions, and records how often each was wrong."""
    suspects = {*list(first.wrong)[:_RECOUNTED_KERNELS], *varying}
    runs = [first]
    while suspects and len(runs) < REPEATS:
        runs.append(KernelsCheck(oracle, book, only=suspects))
        execute(runs[-1])
    for suspect in suspects:
        findings = [run.wrong[suspect] for run in runs if suspect in run.wrong]
        for finding in findings:
            finding.update(runs=len(runs), bad_runs=len(findings))
        if findings:
            findings[0]["bad_calls"] = 1
