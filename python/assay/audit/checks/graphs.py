"""For a backend with no kernels to probe: each graph that Dynamo hands it, judged as a program of its own."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch

from assay.adapter.compiler import Region
from assay.adapter.ops import unwatched
from assay.audit.casebook import Casebook
from assay.audit.checks.program import ProgramCheck
from assay.audit.oracle import Oracle
from assay.audit.program_lanes import run_lane
from assay.audit.step import Step
from assay.errors import tolerate
from assay.models.placement import Mover, map_tensors
from assay.subject import Instance, Subject


class _GraphCall(torch.nn.Module):
    """One call of a graph, replayed under the grad and autocast modes that it had."""

    def __init__(self, region: Region, args: tuple[Any, ...], device: str) -> None:
        super().__init__()
        self.region = region
        self.is_leaf = [not isinstance(x, torch.Tensor) or x.is_leaf for x in args]
        self.grad_enabled = torch.is_grad_enabled()
        self.autocast = (
            (device, torch.get_autocast_dtype(device)) if torch.is_autocast_enabled(device) else None
        )
        with unwatched(), torch.no_grad():
            self.args = map_tensors(Mover(always_copy=True), args)

    def instance(self, seed: int) -> Instance:
        return Instance(self, map_tensors(Mover(always_copy=True), self.args), {})

    def replay(self, graph: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any) -> Any:
            with (
                torch.set_grad_enabled(self.grad_enabled),
                torch.autocast(*self.autocast) if self.autocast else nullcontext(),
            ):
                # A graph may overwrite an intermediate value, which autograd would refuse for a leaf.
                return graph(*(x if leaf else x.clone() for x, leaf in zip(args, self.is_leaf, strict=True)))

        return call

    def forward(self, *args: Any) -> Any:
        return self.replay(self.region.captured)(*args)


class GraphsCheck:
    def __init__(self, oracle: Oracle, book: Casebook, step: Step) -> None:
        self._oracle = oracle
        self._book = book
        self._step = step
        self._calls: dict[int, _GraphCall] = {}

    def record(self, region: Region, args: tuple[Any, ...]) -> None:
        if id(region) not in self._calls:
            self._calls[id(region)] = _GraphCall(region, args, torch.device(self._step.key["device"]).type)

    def judge(self) -> None:
        while self._calls:
            call = self._calls.pop(next(iter(self._calls)))
            try:
                judged, total = self._judge(call)
            except Exception as error:
                self._book.unchecked("kernels", "a graph", f"it could not be replayed: {tolerate(error)}")
                judged, total = 0, 1
            self._book.count("kernels", judged == total, 1)

    def _judge(self, call: _GraphCall) -> tuple[int, int]:
        settings = self._step.settings | {"iterations": 1, "optimizer": "", "loss": "cotangent"}
        key = self._step.key | {"dtype": "as_built"}  # the call brings its own autocast
        step = Step(Subject(call.instance, torch.mean), key, settings, self._step.seed, False)
        exact = run_lane(self._oracle, step)
        compiled = step.run(step.prepare(), lambda function, instance: call.replay(call.region.compiled))
        check = ProgramCheck(self._oracle, self._book, step, exact, exact.real, [compiled], backstop=False)
        if check.confirm():
            check.blame()
        return check.judged("kernels")
