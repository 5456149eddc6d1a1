"""For a backend with no kernels to probe: each graph that Dynamo hands it, judged as a program of its own."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch

from assay.adapter.compiler import Region
from assay.adapter.watcher import unwatched
from assay.audit.checks.program import ProgramCheck
from assay.audit.lanes.observer import Observer
from assay.audit.lanes.program import following, run_lane
from assay.audit.oracle import Oracle
from assay.audit.record import Record
from assay.audit.results import kept
from assay.audit.step import Step
from assay.ir.copying import Mover, map_tensors
from assay.ir.gap import Gap, gap_from
from assay.subject import Calling, Instance, Subject


class RecordedCall:
    """One call of a graph, replayed under the grad and autocast modes that it had."""

    def __init__(self, region: Region, args: tuple[Any, ...], device: str) -> None:
        self.region = region
        self.is_leaf = [not isinstance(x, torch.Tensor) or x.is_leaf for x in args]
        self.grad_enabled = torch.is_grad_enabled()
        self.autocast = (
            (device, torch.get_autocast_dtype(device)) if torch.is_autocast_enabled(device) else None
        )
        with unwatched(), torch.no_grad():
            self.args = map_tensors(Mover(always_copy=True), args)

    def instance(self, seed: int) -> Instance:
        return Instance(
            Calling(self.replay(self.region.captured)), map_tensors(Mover(always_copy=True), self.args), {}
        )

    def replay(self, graph: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any) -> Any:
            with (
                torch.set_grad_enabled(self.grad_enabled),
                torch.autocast(*self.autocast) if self.autocast else nullcontext(),
            ):
                # A graph may overwrite an intermediate value, which autograd would refuse for a leaf.
                return graph(*(x if leaf else x.clone() for x, leaf in zip(args, self.is_leaf, strict=True)))

        return call


class GraphsCheck:
    def __init__(self, oracle: Oracle, record: Record, step: Step) -> None:
        self._oracle = oracle
        self._record = record
        self._step = step
        self._calls: dict[int, RecordedCall] = {}

    def note_call(self, region: Region, args: tuple[Any, ...]) -> None:
        if id(region) not in self._calls:
            self._calls[id(region)] = RecordedCall(region, args, self._step.device.type)

    def judge(self) -> None:
        while self._calls:
            call = self._calls.pop(next(iter(self._calls)))
            try:
                gap = self._judge(call)
            except Exception as error:
                gap = gap_from(error, "a graph")
            self._record.obligations("kernels", [gap])

    def _judge(self, call: RecordedCall) -> Gap | None:
        oracle, whole = self._oracle, self._step
        step = Step(Subject(call.instance, torch.mean), whole.device, whole.seed, whole.is_training)
        exact = run_lane(oracle, step)
        eager, observer = kept(exact.real), Observer(oracle) if any(exact.cuts) else None
        compiled = step.run(
            step.prepare(), lambda function, instance: call.replay(call.region.compiled), observer
        )
        opaque = [
            cut.gap
            for cut in exact.cuts
            if not cut.is_draw and cut.gap and cut.gap.what not in oracle.vouched
        ]
        if observer:
            exact = following(oracle, step, exact, observer.cuts)
            assert exact.script
            compiled |= exact.script.given_by_compiled()
            eager = {} if exact.script.changes_values else eager
        check = ProgramCheck(oracle, self._record, step, exact, eager, is_backstop=False)
        check.judge([compiled])
        if check.wrong:
            check.blame(check.wrong)
        return next(filter(None, [*check.obligations(), *opaque]), None)
