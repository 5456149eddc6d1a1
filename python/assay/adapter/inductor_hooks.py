"""The patches through which Assay follows a graph through Inductor."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

from torch._inductor import compile_fx, ir, pattern_matcher, scheduler
from torch._inductor.graph import GraphLowering
from torch._inductor.virtualized import V
from torch.fx.passes.graph_transform_observer import GraphTransformObserver

from assay.adapter.fx_graphs import Snapshot, rows_of
from assay.adapter.probes import ProbeWriter
from assay.adapter.stages import AOT, JOINT, PARTITION, POST_GRAD, History, JointHistory, Stage
from assay.adapter.wrappers import Lowered, enrol
from assay.audit.fragment import Fragment
from assay.errors import tolerate


class InductorHooks:
    def __init__(self, keep_plans: bool) -> None:
        self.keep_plans = keep_plans
        self.missing: list[str] = []  # hooks that this PyTorch lacks
        self.stages: dict[Stage, int] = {}  # every pass that ran, numbered in order
        self.bypasses_cudagraphs = False
        self._history: History | None = None  # of the graph whose passes are running
        self._passes: Counter[str] = Counter()
        self._joint: JointHistory | None = None
        self._joints: dict[Any, JointHistory | None] = {}  # a backward graph has its forward's id
        self._post_grad: History | None = None
        self._writer: ProbeWriter | None = None
        self._writer_error = ""

    def rank(self, stage: Stage) -> tuple[int, int]:
        return stage.phase, self.stages.get(stage, -1)

    @contextmanager
    def installed(self) -> Iterator[None]:
        hooks: list[tuple[Any, str, Callable[..., Any]]] = [
            (compile_fx, "_recursive_joint_graph_passes", self._joint_passes),
            (compile_fx, "partition_fn", self._partition),
            (compile_fx, "_recursive_post_grad_passes", self._post_grad_passes),
            (compile_fx, "cudagraphify", self._cudagraphify),
            (GraphTransformObserver, "apply_graph_pass", self._apply_pass),
            (GraphTransformObserver, "apply_gm_pass", self._apply_pass),
            (pattern_matcher.LoweringPatternEntry, "apply", self._fuse),
            (GraphLowering, "run", self._lower),
            (GraphLowering, "run_node", self._run_node),
            (GraphLowering, "call_function", self._call_function),
            (GraphLowering, "codegen", self._codegen),
            (ir.ExternKernel, "copy_input", self._copy_input),
            (scheduler.BaseSchedulerNode, "mark_run", self._mark_run),
            (scheduler.Scheduler, "free_buffers", self._free_buffers),
        ]
        with ExitStack() as stack:
            for owner, name, hook in hooks:
                if not hasattr(owner, name):
                    self.missing.append(f"{owner.__name__}.{name}")
                    continue
                patched: Any = _around(getattr(owner, name), hook)
                is_static = isinstance(vars(owner).get(name), staticmethod)
                stack.enter_context(
                    mock.patch.object(owner, name, staticmethod(patched) if is_static else patched)
                )
            yield

    def _follow(self, history: History, first: int, passes: Callable[[], Any]) -> Any:
        self._history, self._passes = history, Counter()
        try:
            history.record(Stage(first))
            result = passes()
            self._record("")
            return result
        finally:
            self._history = None

    def _record(self, name: str) -> None:
        assert self._history
        self._passes[name] += 1
        stage = Stage(self._history.phase, name, self._passes[name])
        self.stages.setdefault(stage, len(self.stages))
        self._history.record(stage)

    def _joint_passes(self, original: Any, module: Any, *args: Any, **kwargs: Any) -> Any:
        if self._history:
            return original(module, *args, **kwargs)
        self._joint = JointHistory(module, JOINT)
        return self._follow(self._joint, AOT, lambda: original(module, *args, **kwargs))

    def _partition(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        halves = original(*args, **kwargs)
        if self._joint:
            self._joint.forward_outputs = kwargs["num_fwd_outputs"]
        return halves

    def _post_grad_passes(self, original: Any, module: Any, *args: Any, **kwargs: Any) -> Any:
        if self._history:
            return original(module, *args, **kwargs)
        self._post_grad = History(module, POST_GRAD)
        return self._follow(self._post_grad, PARTITION, lambda: original(module, *args, **kwargs))

    def _apply_pass(self, original: Any, observer: Any, *args: Any, **kwargs: Any) -> Any:
        if not self._history or observer.gm is not self._history.module:
            return original(observer, *args, **kwargs)
        self._record("")  # what ran since the last named pass
        result = original(observer, *args, **kwargs)
        self._record(observer.passname)
        return result

    def _fuse(self, original: Any, entry: Any, match: Any, *args: Any) -> Any:
        # The node that replaces these can only be lowered, so they remain its definition.
        match.assay_rows = rows_of(sorted(match.nodes))
        return original(entry, match, *args)

    def _cudagraphify(self, original: Any, model: Any, *args: Any, **kwargs: Any) -> Any:
        # A replayed CUDA graph runs no Python, and so no probe.
        graphed = original(model, *args, **kwargs)
        return lambda inputs: model(inputs) if self.bypasses_cudagraphs else graphed(inputs)

    def _is_followed(self, lowering: Any) -> bool:
        """Inductor also lowers subgraphs, and candidates for autotuning."""
        return self._post_grad is not None and getattr(lowering, "module", None) is self._post_grad.module

    def _tell(self, lowering: Any, event: Callable[[ProbeWriter], None]) -> None:
        if self._writer and self._is_followed(lowering):
            with self._guarded():
                event(self._writer)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        """A failure of Assay's costs its checks of this graph, and must not be taken for the compiler's."""
        try:
            yield
        except Exception as error:
            self._writer, self._writer_error = None, f"probing failed: {tolerate(error)}"

    def _lower(self, original: Any, lowering: Any, *args: Any) -> Any:
        if self._is_followed(lowering):
            self._writer, self._writer_error = None, f"this PyTorch has no {', '.join(self.missing)}"
            if not self.missing and not lowering.cpp_wrapper:
                with self._guarded():
                    self._writer = ProbeWriter(lowering, Snapshot(lowering.module))
        return original(lowering, *args)

    def _call_function(self, original: Any, lowering: Any, target: Any, *args: Any, **kwargs: Any) -> Any:
        value = original(lowering, target, *args, **kwargs)
        if lowering.current_node is not None and lowering.current_node.target is target:
            self._tell(lowering, lambda writer: writer.lowered(lowering.current_node, value))
        return value

    def _run_node(self, original: Any, lowering: Any, node: Any) -> Any:
        first = len(lowering.buffers)
        value = original(lowering, node)
        self._tell(lowering, lambda writer: writer.lowered(node, value, lowering.buffers[first:]))
        return value

    def _copy_input(self, original: Any, value: Any) -> Any:
        copy = original(value)
        self._tell(V.graph, lambda writer: writer.copied(value, copy))
        return copy

    def _mark_run(self, original: Any, node: Any) -> None:
        original(node)
        self._tell(V.graph, lambda writer: writer.scheduled(node))

    def _free_buffers(self, original: Any, schedule: Any) -> None:
        self._tell(V.graph, lambda writer: writer.kernels_written(schedule))
        original(schedule)

    def _codegen(self, original: Any, lowering: Any) -> Any:
        wrapper, kernels = original(lowering)
        if not self._is_followed(lowering) or lowering.cpp_wrapper or not hasattr(wrapper, "value"):
            return wrapper, kernels
        assert self._post_grad
        if not lowering.is_backward:
            self._joints[lowering.graph_id] = self._joint
        lowered = Lowered(lowering.is_backward, Fragment([], [], []), None)
        with self._guarded():
            lowered.final = self._post_grad.changes[-1][1].fragment
        lowered.history, lowered.joint = self._post_grad, self._joints.get(lowering.graph_id)
        self._tell(lowering, lambda writer: setattr(lowered, "plan", writer.plan()))
        lowered.why_no_plan = self._writer_error
        wrapper.value += enrol(lowered, self.keep_plans)
        self._writer = self._post_grad = None
        return wrapper, kernels


def _around(original: Callable[..., Any], hook: Callable[..., Any]) -> Callable[..., Any]:
    def patched(*args: Any, **kwargs: Any) -> Any:
        return hook(original, *args, **kwargs)

    return patched
