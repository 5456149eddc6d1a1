"""The hooks through which Assay follows a graph through Inductor."""

import operator
import sys
from collections import Counter
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import torch

from assay.adapter.folded_scalars import note_folded_scalars
from assay.adapter.fx_graphs import Fold, Snapshot, folds_in, rows_of
from assay.adapter.hooks import Following, Hook, HookSet
from assay.adapter.private_names import missing_among
from assay.adapter.replaying import is_replaying
from assay.adapter.stages import AOT, FREEZING, JOINT, PARTITION, POST_GRAD, History, JointHistory, Stage
from assay.adapter.wrappers import Lowered, enrol, is_listened_to
from assay.ir.fragment import Fragment
from assay.ir.gap import CannotJudge, Gap, Reason, gap_from

if TYPE_CHECKING:
    from assay.adapter.graph_probes import GraphProbes
    from assay.adapter.probes import LoweredValues, ProbeWriter


class InductorHooks(HookSet):
    def __init__(self) -> None:
        super().__init__("Inductor's code")
        self.stages: dict[Stage, int] = {}  # every pass that ran, numbered in order
        self.wrappers: list[str] = []  # the code of each graph
        self._history: History | None = None  # of the graph whose passes are running
        self._passes: Counter[str] = Counter()
        self._joint: JointHistory | None = None
        self._joints: dict[Any, JointHistory | None] = {}  # a backward graph has its forward's id
        self._post_grad: History | None = None
        self._lowering: Any = None  # of that graph. Inductor also lowers subgraphs and candidates.
        self._is_cpp = False  # whether its wrapper is
        self._probes: GraphProbes | None = None
        self._probes_gap: Gap | None = None
        self._missing_for_freezing: list[str] = []
        # Of the latest graph. Nothing in an exported one leads back to them.
        self.after_pre_grad: Any = None
        self.exported: Lowered | None = None

    def rank(self, stage: Stage) -> tuple[int, int]:
        return stage.phase, self.stages.get(stage, -1)

    def hooks(self) -> Mapping[str, Hook]:
        observer = "torch.fx.passes.graph_transform_observer.GraphTransformObserver"
        in_inductor: dict[str, Hook] = {
            "compile_fx._recursive_pre_grad_passes": self._pre_grad_passes,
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
            "scheduler.Scheduler.codegen": self._write,
            "scheduler.Scheduler.free_buffers": self._free_buffers,
        }
        for_freezing: dict[str, Hook] = {
            "torch._inductor.freezing.replace_params_with_constants": self._freeze_parameters,
            "torch._inductor.freezing.freezing_passes": self._freezing_passes,
            "torch._inductor.constant_folding.replace_node_with_constant": self._fold,
            "torch._inductor.pattern_matcher.PatternMatcherPass.apply": self._apply_patterns,
        }
        self._missing_for_freezing = missing_among(for_freezing)
        return {
            **({} if self._missing_for_freezing else for_freezing),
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

    def _pre_grad_passes(self, *_: Any, **__: Any) -> Following:
        self.after_pre_grad = yield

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
            # A frozen graph keeps its inputs from then on, and so has one history.
            if not (self._post_grad and self._post_grad.module is module):
                self._post_grad = History(module, POST_GRAD)
            self._post_grad.phase = POST_GRAD
            yield from self._follow(self._post_grad, PARTITION)

    def _freeze_parameters(self, module: Any, parameters: list[Any], *_: Any, **__: Any) -> Following:
        kept = yield
        assert self._joint
        self._joint.frozen = {i: value for i, value in enumerate(parameters) if i not in kept}

    def _freezing_passes(self, module: Any, *_: Any, **__: Any) -> Following:
        folds_in(module)  # so that every snapshot shares them
        self._post_grad = History(module, FREEZING)
        yield from self._follow(self._post_grad, FREEZING)

    def _apply_patterns(self, patterns: Any, *_: Any, **__: Any) -> Following:
        if self._history and self._history.phase == FREEZING:
            self._record("")
            before = self._history.changes[-1][1]
            yield
            note_folded_scalars(self._history.module, before)
            home = sys.modules.get("torch._inductor.fx_passes.freezing_patterns")
            folds = patterns is getattr(home, "binary_folding_pass", None)
            self._record("binary_folding" if folds else "freezing_patterns")

    def _fold(self, module: Any, node: Any, *_: Any, **__: Any) -> Following:
        if self._post_grad and self._post_grad.module is module and self._post_grad.phase == FREEZING:
            recipe, before = Snapshot(module, node), node.prev
            yield
            constant = operator.attrgetter(before.next.target)(module)
            if not any(constant is value for value in recipe.attributes.values()):
                folds_in(module).setdefault(id(constant), Fold(constant, recipe))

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
        return lambda inputs: model(inputs) if is_listened_to() or is_replaying() else graphed(inputs)

    def _tell(self, event: Callable[["GraphProbes"], Any]) -> None:
        """A failure here costs only the probes of this graph."""
        if self._probes:
            try:
                event(self._probes)
            except Exception as error:
                self._probes, self._probes_gap = None, gap_from(error, "a compiled graph")

    def _tell_values(self, lowering: Any, event: Callable[["LoweredValues"], Any]) -> None:
        self._tell(lambda probes: (values := probes.values_of(lowering)) and event(values))

    def _tell_writer(self, event: Callable[["ProbeWriter"], Any]) -> None:
        self._tell(lambda probes: (writer := probes.writer_of(_current_lowering())) and event(writer))

    def _lower(self, lowering: Any, *_: Any) -> Following:
        if self._post_grad and lowering.module is self._post_grad.module:
            self._lowering, self._is_cpp = lowering, lowering.cpp_wrapper
            self._probes = self._probes_gap = None
            if self._missing_for_freezing and torch._inductor.config.freezing:
                missing = ", ".join(self._missing_for_freezing)
                raise CannotJudge(Reason.HOOK_MISSING, "Inductor's code", f"it has no {missing}")
            try:
                from assay.adapter.graph_probes import GraphProbes  # which imports much of Inductor's inside

                self._probes = GraphProbes(lowering)
            except Exception as error:
                self._probes_gap = gap_from(error, "a compiled graph")
        else:
            self._tell(lambda probes: probes.start_lowering(lowering))
        yield

    def _call_function(self, lowering: Any, target: Any, *_: Any, **__: Any) -> Following:
        value = yield
        if lowering.current_node is not None and lowering.current_node.target is target:
            self._tell_values(lowering, lambda values: values.lowered(lowering.current_node, value))

    def _run_node(self, lowering: Any, node: Any) -> Following:
        first = len(lowering.buffers)
        value = yield
        self._tell_values(lowering, lambda values: values.lowered(node, value, lowering.buffers[first:]))

    def _copy_input(self, value: Any) -> Following:
        copy = yield
        self._tell_values(_current_lowering(), lambda values: values.copied(value, copy))

    def _is_trial(self) -> bool:
        """Off the CPU, a Python wrapper may be written and run first, to tune the kernels of a C++ one."""
        return self._lowering is not None and self._lowering.cpp_wrapper != self._is_cpp

    def _write(self, _: Any) -> Following:
        if not self._is_trial():
            lowering = _current_lowering()
            self._tell(lambda probes: probes.start_writing(lowering))
            yield
            self._tell(lambda probes: probes.finish_writing(lowering))

    def _mark_run(self, node: Any) -> Following:
        yield
        self._tell_writer(lambda writer: writer.scheduled(node))

    def _free_buffers(self, schedule: Any) -> Following:
        self._tell_writer(lambda writer: writer.kernels_written(schedule))
        yield

    def _codegen(self, lowering: Any) -> Following:
        wrapper, kernels = yield
        if lowering is not self._lowering or self._is_trial():
            return
        history, lowered = self._post_grad, Lowered(lowering.is_backward, Fragment([], [], []))
        lowered.source = wrapper.value + kernels.value
        self.wrappers.append(lowered.source)
        # This comes first, since its probes need it whatever fails below.
        if lowering.aot_mode:
            self.exported = lowered
        else:
            wrapper.value += enrol(lowered)
        assert history
        if not lowering.is_backward:
            self._joints[lowering.graph_id] = self._joint
        lowered.history, lowered.joint = history, self._joints.get(lowering.graph_id)
        lowered.final, lowered.folds = history.changes[-1][1].fragment, history.changes[-1][1].folds_behind()
        lowered.kernels = {name: source for source, name in lowering.wrapper_code.src_to_kernel.items()}
        if not self.trouble:  # or the writers have missed something
            self._tell(lambda probes: lowered.plans.extend(probes.plans()))
        lowered.why_no_plan = self._probes_gap
        self._probes = self._post_grad = self._lowering = None


def _current_lowering() -> Any:
    return torch._inductor.virtualized.V.graph
