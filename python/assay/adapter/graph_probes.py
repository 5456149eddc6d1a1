"""The probes of one compiled graph, and of the bodies of its control flow."""

from collections import defaultdict
from typing import Any

import torch._inductor.config

from assay.adapter.fx_graphs import Snapshot
from assay.adapter.kernel_plan import KernelPlan
from assay.adapter.probes import LoweredValues, ProbeWriter
from assay.ir.gap import CannotJudge, Reason


def _why_out_of_reach(lowering: Any) -> str:
    if getattr(lowering, "fx_wrapper", False):
        return "its wrapper is an FX graph"
    if getattr(lowering, "const_module", None):
        return "its constants are folded as it runs"
    if lowering.aot_mode and getattr(torch._inductor.config.aot_inductor, "allow_stack_allocation", False):
        return "its buffers lie on the stack"
    return ""


class GraphProbes:
    """Inductor also lowers candidates for autotuning, of which this takes no notice."""

    def __init__(self, lowering: Any) -> None:
        if why := _why_out_of_reach(lowering):
            raise CannotJudge(Reason.OUT_OF_REACH, "a compiled graph", why)
        self._values = {lowering: LoweredValues(lowering, Snapshot(lowering.module))}
        self._writing: list[ProbeWriter] = []  # a body is written in the middle of its parent
        self._plans: dict[int, KernelPlan] = {}
        self._graphs = 0
        self._numbers: dict[Any, list[int]] = defaultdict(list)  # of each lowering's plans

    def values_of(self, lowering: Any) -> LoweredValues | None:
        return self._values.get(lowering)

    def writer_of(self, lowering: Any) -> ProbeWriter | None:
        return next((writer for writer in self._writing[-1:] if writer.lowering is lowering), None)

    def start_lowering(self, lowering: Any) -> None:
        parent = self._values.get(getattr(lowering, "parent", None))
        if parent and any(body is lowering.module for body in parent.snapshot.attributes.values()):
            self._values[lowering] = LoweredValues(lowering, Snapshot(lowering.module))

    def start_writing(self, lowering: Any) -> None:
        """A C++ wrapper has a body written out at each use, and each gets probes of its own."""
        values = self._values.get(lowering)
        if values and bool(self._writing) == hasattr(lowering, "parent"):
            self._writing.append(ProbeWriter(values, self._graphs, self._numbers))
            self._numbers[lowering].append(self._graphs)
            self._graphs += 1

    def finish_writing(self, lowering: Any) -> None:
        if writer := self.writer_of(lowering):
            self._plans[writer.number] = self._writing.pop().plan()

    def plans(self) -> list[KernelPlan]:
        """By the numbers in their probes. The graph's own is first."""
        return [self._plans[number] for number in range(self._graphs)]
