"""The hooks through which Assay follows a graph through Inductor."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import torch

from assay.adapter.fx_graphs import Snapshot, rows_of
from assay.adapter.hooks import Following, Hook, HookSet
from assay.adapter.stages import AOT, JOINT, PARTITION, POST_GRAD, History, JointHistory, Stage
from assay.adapter.wrappers import Lowered, enrol
from assay.ir.fragment import Fragment
from assay.ir.gap import Gap, gap_from

if TYPE_CHECKING:
    from assay.adapter.probes import ProbeWriter


class InductorHooks(HookSet):
    def __init__(self) -> None:
        super().__init__("Inductor's code")
        self.stages: dict[Stage, int] = {}  # every pass that ran, numbered in order
        self.wrappers: list[str] = []  # the code of each graph
        self.bypasses_cudagraphs = False
        self._history: History | None = None  # of the graph whose passes are running
        self._passes: Counter[str] = Counter()
        self._joint: JointHistory | None = None
        self._joints: dict[Any, JointHistory | None] = {}  # a backward graph has its forward's id
        self._post_grad: History | None = None
        self._lowering: Any = None  # of that graph. Inductor also lowers subgraphs and candidates.
        self._writer: ProbeWriter | None = None
        self._writer_gap: Gap | None = None

    def rank(self, stage: Stage) -> tuple[int, int]:
        return stage.phase, self.stages.get(stage, -1)

    def hooks(self) -> Mapping[str, Hook]:
        observer = "torch.fx.passes.graph_transform_observer.GraphTransformObserver"
        in_inductor: dict[str, Hook] = {
            "compile_fx._recursive_joint_graph_passes": self._joint_passes,
            "compile_fx.partition_fn": self._partition,
            "compile_fx._recursive_post_grad_passes": self._post_grad_passes,
            "compile_fx.cudagraphify": self._cudagraphify,
            "pattern_matcher.LoweringPatternEntry.apply": self._fuse,
            "graph.GraphLowering.run": self._lower,
            "graph.GraphLowering.run_node": self._run_node,
            "graph.GraphLowering.call_function": self._call_function,
            "graph.GraphLowering.codegen": self._codegen,
            "ir.ExternKernel.copy_input": self._copy_input,
            "scheduler.BaseSchedulerNode.mark_run": self._mark_run,
            "scheduler.Scheduler.free_buffers": self._free_buffers,
        }
        return {
            **{f"torch._inductor.{name}": hook for name, hook in in_inductor.items()},
            f"{observer}.apply_graph_pass": self._apply_pass,
            f"{observer}.apply_gm_pass": self._apply_pass,
        }

    def _follow(self, history: History, first: int) -> Following:
        self._history, self._passes = history, Counter()
        try:
            history.record(Stage(first))
            yield
            self._record("")
        finally:
            self._history = None

    def _record(self, name: str) -> None:
        assert self._history
        self._passes[name] += 1
        stage = Stage(self._history.phase, name, self._passes[name])
        self.stages.setdefault(stage, len(self.stages))
        self._history.record(stage)

    def _joint_passes(self, module: Any, *_: Any, **__: Any) -> Following:
        if not self._history:
            self._joint = JointHistory(module, JOINT)
            yield from self._follow(self._joint, AOT)

    def _partition(self, *_: Any, **kwargs: Any) -> Following:
        yield
        if self._joint:
            self._joint.forward_outputs = kwargs["num_fwd_outputs"]

    def _post_grad_passes(self, module: Any, *_: Any, **__: Any) -> Following:
        if not self._history:
            self._post_grad = History(module, POST_GRAD)
            yield from self._follow(self._post_grad, PARTITION)

    def _apply_pass(self, observer: Any, *_: Any, **__: Any) -> Following:
        if self._history and observer.gm is self._history.module:
            self._record("")  # what ran since the last named pass
            yield
            self._record(observer.passname)

    def _fuse(self, entry: Any, match: Any, *_: Any) -> Following:
        # The node that replaces these can only be lowered, so they remain its definition.
        match.assay_rows = rows_of(sorted(match.nodes))
        yield

    def _cudagraphify(self, model: Any, *_: Any, **__: Any) -> Following:
        # A replayed CUDA graph runs no Python, and so no probe.
        graphed = yield
        return lambda inputs: model(inputs) if self.bypasses_cudagraphs else graphed(inputs)

    def _tell(self, event: Callable[["ProbeWriter"], None], lowering: Any = None) -> None:
        """A failure here costs only the probes of this graph."""
        if self._writer and (lowering or torch._inductor.virtualized.V.graph) is self._lowering:
            try:
                event(self._writer)
            except Exception as error:
                self._writer, self._writer_gap = None, gap_from(error, "a compiled graph")

    def _lower(self, lowering: Any, *_: Any) -> Following:
        if self._post_grad and lowering.module is self._post_grad.module and not lowering.cpp_wrapper:
            self._lowering, self._writer, self._writer_gap = lowering, None, None
            try:
                from assay.adapter.probes import ProbeWriter  # which imports much of Inductor's inside

                self._writer = ProbeWriter(lowering, Snapshot(lowering.module))
            except Exception as error:
                self._writer_gap = gap_from(error, "a compiled graph")
        yield

    def _call_function(self, lowering: Any, target: Any, *_: Any, **__: Any) -> Following:
        value = yield
        if lowering.current_node is not None and lowering.current_node.target is target:
            self._tell(lambda writer: writer.lowered(lowering.current_node, value), lowering)

    def _run_node(self, lowering: Any, node: Any) -> Following:
        first = len(lowering.buffers)
        value = yield
        self._tell(lambda writer: writer.lowered(node, value, lowering.buffers[first:]), lowering)

    def _copy_input(self, value: Any) -> Following:
        copy = yield
        self._tell(lambda writer: writer.copied(value, copy))

    def _mark_run(self, node: Any) -> Following:
        yield
        self._tell(lambda writer: writer.scheduled(node))

    def _free_buffers(self, schedule: Any) -> Following:
        self._tell(lambda writer: writer.kernels_written(schedule))
        yield

    def _codegen(self, lowering: Any) -> Following:
        wrapper, _ = yield
        if lowering is not self._lowering:
            return
        history, lowered = self._post_grad, Lowered(lowering.is_backward, Fragment([], [], []))
        self.wrappers.append(wrapper.value)
        wrapper.value += enrol(lowered)  # first, since its probes need this whatever fails below
        assert history
        if not lowering.is_backward:
            self._joints[lowering.graph_id] = self._joint
        lowered.history, lowered.joint = history, self._joints.get(lowering.graph_id)
        lowered.final = history.changes[-1][1].fragment
        if not self.trouble:  # or the writer has missed something
            self._tell(lambda writer: setattr(lowered, "plan", writer.plan()), lowering)
        lowered.why_no_plan = self._writer_gap
        self._writer = self._post_grad = self._lowering = None
