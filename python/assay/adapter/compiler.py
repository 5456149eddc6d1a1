"""Compiles the program once, and can then run it with its kernels or with any earlier form of its graphs."""

import copy
import enum
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest import mock

import torch
import torch._dynamo
import torch._functorch.config
import torch._inductor.config
import torch._inductor.metrics

from assay._native import Settings
from assay.adapter.dynamo_hooks import DynamoHooks
from assay.adapter.fx_graphs import Fold
from assay.adapter.inductor_hooks import InductorHooks
from assay.adapter.ops import leaves_of, without_autocast
from assay.adapter.options import inductor_options
from assay.adapter.package import Package
from assay.adapter.shortcuts import shortcuts
from assay.adapter.stages import DYNAMO, FINAL, JOINT, PRE_GRAD, Stage, is_runnable
from assay.adapter.watcher import unwatched
from assay.adapter.weights import Weights
from assay.adapter.wrappers import BoxedCall, Listener, Lowered, listening
from assay.ir.fragment import Node
from assay.ir.gap import Gap, Reason
from assay.subject import Instance

_RECOMPILE_LIMIT = 64
# No key of these caches holds all that a compilation reads, so Assay reuses only binaries, by their source.
NO_GRAPH_CACHE = {"fx_graph_cache": False, "fx_graph_remote_cache": False}
NO_AOT_CACHE = {"enable_autograd_cache": False, "enable_remote_autograd_cache": False}
_AOT_OPTIONS = NO_AOT_CACHE | {
    "check_custom_op_aliasing": False,  # a dispatch mode of PyTorch's own, which slows every probe
}
_COMMENT = re.compile(r"(^|  )#.*", re.MULTILINE)


def forget_compiled_code() -> None:
    """Code that was compiled before has no probes, and a frame that was given up on would stay so."""
    torch._dynamo.reset_code_caches()


class Patches(enum.Enum):
    """How much of PyTorch is patched. With less, Assay can tell whether a failure is its own doing."""

    ALL = enum.auto()
    NO_SHORTCUTS = enum.auto()
    NONE = enum.auto()


@dataclass
class Region:
    """One graph that Dynamo captured."""

    captured: Callable[..., Any]
    after_pre_grad: Callable[..., Any]
    compiled: Callable[..., Any]
    code: str
    is_inductor: bool


class Compiler:
    def __init__(self, settings: Settings, patches: Patches = Patches.ALL) -> None:
        self._settings = settings
        self._patches = patches
        self._options = inductor_options(settings)
        self._packages_it = settings.export_mode == "aot_inductor"
        self.is_inductor = self._packages_it or (settings.backend == "inductor" and not settings.export_mode)
        # These run their graphs through the dispatcher, where a shadow sees every op.
        self.is_transparent = (
            settings.export_mode == "export"
            if settings.export_mode
            else settings.backend.startswith(("eager", "aot_eager"))
        )
        if self.is_inductor and not (self._packages_it or self._options.get("cpp_wrapper")):
            # Triton's cache then finds a kernel that another graph or case has compiled under another name.
            self._options.setdefault("triton.unique_kernel_names", False)
        self.uses_cudagraphs = (
            self.is_inductor and not self._packages_it and self._options["triton.cudagraphs"]
        )
        self._hooks, self._dynamo_hooks = InductorHooks(), DynamoHooks()
        if patches is Patches.NONE:
            self._hooks.trouble = Gap(Reason.AUDIT_FAILED, "Inductor's code", "it failed with Assay's hooks")
        self.lowered: dict[int, Lowered] = {}  # every graph that has been called
        self.on_region: Callable[[Region, tuple[Any, ...]], None] | None = None
        self.regions: list[Region] = []
        self.graph_calls = 0
        self.is_in_graph = False
        self._stage: Stage | None = None
        self._weights = Weights()
        self._packages: list[Package] = []
        self._counters_before: dict[str, Counter[str]] = {}
        self._kernels_before = 0

    @contextmanager
    def installed(self) -> Iterator[None]:
        aot = torch._functorch.config
        self._counters_before = copy.deepcopy(torch._dynamo.utils.counters)
        self._kernels_before = torch._inductor.metrics.generated_kernel_count
        with ExitStack() as stack:
            stack.enter_context(torch._inductor.config.patch(self._options | NO_GRAPH_CACHE))
            stack.enter_context(aot.patch({key: on for key, on in _AOT_OPTIONS.items() if hasattr(aot, key)}))
            stack.enter_context(torch._dynamo.config.patch(recompile_limit=_RECOMPILE_LIMIT))
            # What Dynamo has learnt of shapes elsewhere must not reach this program, nor the other way round.
            stack.enter_context(mock.patch("torch._dynamo.pgo._CODE_STATE", None))
            stack.enter_context(self._own_compilations_followed())
            stack.enter_context(self._dynamo_hooks.installed())
            if self._patches is not Patches.NONE:
                stack.enter_context(self._hooks.installed())
            if self._patches is Patches.ALL:
                stack.enter_context(shortcuts())
            forget_compiled_code()
            stack.callback(forget_compiled_code)
            yield

    def _own_compilations_followed(self) -> Any:
        """A program that calls `torch.compile` itself keeps its own options."""
        wrapper = torch._TorchCompileInductorWrapper
        plain = wrapper.__call__

        def call(backend: Any, module: Any, inputs: list[Any], **options: Any) -> Any:
            return self._region(partial(plain, backend, **options), module, inputs, is_inductor=True)

        return mock.patch.object(wrapper, "__call__", call)

    def is_probed(self, region: Region | None = None) -> bool:
        """Whether the kernels of that graph, or else of every graph, are seen one by one."""
        is_inductor = region.is_inductor if region else self.is_inductor
        return is_inductor and not self.trouble

    @property
    def trouble(self) -> Gap | None:
        """Why the hooks that follow Inductor cannot be relied on."""
        return self._hooks.trouble

    def why_kernels_are_hidden(self) -> Gap | None:
        """If they can be seen neither one by one nor graph by graph."""
        has_kernels = torch._inductor.metrics.generated_kernel_count > self._kernels_before
        if has_kernels and self.is_probed() and not self._hooks.wrappers:
            self._hooks.trouble = Gap(Reason.HOOK_MISSING, "Inductor's code", "it no longer calls the hooks")
        return self.trouble if self.is_inductor else None

    def take_fallbacks(self) -> list[Gap]:
        """What Dynamo has left to eager since the last call, other than at ordinary graph breaks."""
        hooks = self._dynamo_hooks
        fallbacks, hooks.fallbacks = hooks.fallbacks, []
        return [hooks.trouble] if hooks.trouble else fallbacks

    def take_folds(self) -> list[Fold]:
        """The constants that freezing has computed since the last call, for graphs that have run."""
        folds = [fold for graph in self.lowered.values() for fold in graph.folds]
        for graph in self.lowered.values():
            graph.folds = []
        return folds

    def code(self) -> set[str]:
        """Of every graph so far, as captured and as generated."""
        texts = (*(region.code for region in self.regions), *self._hooks.wrappers)
        return {_COMMENT.sub("", text) for text in texts}

    def _restore_options(self) -> None:
        """After each frame, some releases of Dynamo overwrite this one with eager's flag of the same name."""
        if "deterministic" in self._options:
            torch._inductor.config.deterministic = self._options["deterministic"]

    def __call__(self, function: Callable[..., Any], instance: Instance) -> Callable[..., Any]:
        compile = partial(torch.compile, backend=self._backend, fullgraph=self._settings.fullgraph)
        if function is not instance.module:
            return compile(function, dynamic=False)  # an optimizer's shapes never change
        if (self._packages_it or self._options["freezing"]) and not self._weights.lend_to(instance.module):
            self._packages.clear()
        if self._settings.export_mode:
            return partial(self._run_package if self._packages_it else self._run_exported, instance.module)
        tensors = [x for x in leaves_of((instance.args, instance.kwargs)) if isinstance(x, torch.Tensor)]
        if self._settings.dynamic == "batch":
            batched = [tensor for tensor in tensors if tensor.dim()]
            for tensor in batched:
                if tensor.shape[0] == batched[0].shape[0]:
                    torch._dynamo.maybe_mark_dynamic(tensor, 0)
        return compile(function, dynamic=True if self._settings.dynamic == "all" else None)

    def _run_exported(self, module: torch.nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        with unwatched():
            exported = torch.export.export(module, args, kwargs).module()
        return self._run_graph(partial(exported, **kwargs), args)

    def _run_package(self, module: torch.nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        phase = self._stage.phase if self._stage else FINAL
        with unwatched():
            package = next((one for one in self._packages if one.accepts(args, kwargs)), None)
            if package is None:
                self._restore_options()
                self._hooks.exported = None
                package = Package(module, args, kwargs, self._settings.dynamic)
                package.lowered, package.after_pre_grad = self._hooks.exported, self._hooks.after_pre_grad
                self._packages.append(package)
            exported = package.exported if phase == DYNAMO else None
        if exported:
            return exported(*args, **kwargs)
        if phase == PRE_GRAD:
            return package.through(package.after_pre_grad, args, kwargs)
        return self._run_graph(package.run, (module, args, kwargs))

    def _run_graph(self, graph: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        self.graph_calls += 1
        outer, self.is_in_graph = self.is_in_graph, True
        try:
            return graph(*args)
        finally:
            self.is_in_graph = outer

    def _backend(self, module: torch.fx.GraphModule, example_inputs: list[Any]) -> Callable[..., Any]:
        backend = torch._dynamo.lookup_backend(self._settings.backend)
        return self._region(backend, module, example_inputs, is_inductor=self.is_inductor)

    def _region(
        self,
        backend: Callable[..., Any],
        module: torch.fx.GraphModule,
        inputs: list[Any],
        *,
        is_inductor: bool,
    ) -> Callable[..., Any]:
        self._restore_options()
        graph = copy.deepcopy(module.graph)  # the backend rewrites the original in place
        attributes, code = copy.copy(module), module.code

        def captured(*args: Any) -> Any:
            region.captured = torch.fx.GraphModule(attributes, graph).forward
            return region.captured(*args)

        region = Region(captured, module, backend(module, inputs), code, is_inductor)
        self.regions.append(region)

        def run(*args: Any) -> Any:
            if self._stage and self._stage.phase <= PRE_GRAD:
                return (region.captured if self._stage.phase == DYNAMO else region.after_pre_grad)(*args)
            self._restore_options()  # for the backward, which is compiled when it first runs
            if self.on_region and not self.is_probed(region):
                self.on_region(region, args)
            return self._run_graph(region.compiled, args)

        return run

    @contextmanager
    def intercepting(self, listener: Listener) -> Iterator[None]:
        def note(lowered: Lowered, call: BoxedCall, args: list[Any]) -> Any:
            self.lowered[id(lowered)] = lowered
            return listener(lowered, call, args)

        with listening(note):
            yield

    @contextmanager
    def as_of(self, stage: Stage, announce: Callable[[Node | None], None]) -> Iterator[None]:
        """Swaps each graph's kernels for an interpreter of that graph as it stood after `stage`."""

        def interpret(lowered: Lowered, _: BoxedCall, boxed: list[Any]) -> Any:
            args = list(boxed)
            boxed.clear()
            try:
                with torch.no_grad(), without_autocast():
                    return self._interpret(lowered, stage, args, announce)
            finally:
                announce(None)

        with self.intercepting(interpret), mock.patch.object(self, "_stage", stage):
            yield

    def _interpret(self, lowered: Lowered, stage: Stage, args: list[Any], announce: Any) -> list[Any]:
        history, joint = lowered.history, lowered.joint
        if stage.phase == FINAL or history is None:
            values = dict(zip(lowered.final.inputs, args, strict=True))
            args.clear()  # so that saved activations are freed as the backward goes
            return lowered.final.run_on(values, announce)
        if stage.phase <= JOINT and joint:
            snapshot = joint.as_of(stage, self._hooks.rank)
            return joint.run_half(snapshot, history.changes[0][1], lowered.backward, args, announce)
        return history.as_of(
            max(stage, history.changes[0][0], key=self._hooks.rank), self._hooks.rank
        ).fragment.run(args, announce)

    def stages(self) -> list[Stage]:
        """Every stage at which some graph changed and the program can be run, in order."""
        if self.is_transparent:
            return [Stage(FINAL)] if self._settings.export_mode else [Stage(DYNAMO), Stage(FINAL)]
        graphs = self.lowered.values()
        if not graphs or not self.is_probed():
            return [Stage(DYNAMO)] if self.regions else []
        histories = [history for graph in graphs for history in (graph.joint, graph.history) if history]
        changes = [change for history in histories for change in history.changes]
        stages = sorted({stage for stage, _ in changes}, key=self._hooks.rank)
        if all(is_runnable(graph.final) for graph in graphs):
            return [Stage(DYNAMO), Stage(PRE_GRAD), *stages, Stage(FINAL)]
        lost = [self._hooks.rank(stage) for stage, snapshot in changes if not is_runnable(snapshot.fragment)]
        return [
            Stage(DYNAMO),
            Stage(PRE_GRAD),
            *(stage for stage in stages if self._hooks.rank(stage) < min(lost)),
        ]

    def counters(self) -> dict[str, int]:
        """Dynamo's statistics, under the names of upstream's CSV columns."""
        added = {
            name: counts - self._counters_before.get(name, Counter())
            for name, counts in torch._dynamo.utils.counters.items()
        }

        def of(group: str) -> Counter[str]:
            return added.get(group, Counter())

        return {
            "calls_captured": of("stats")["calls_captured"],
            "unique_graphs": of("stats")["unique_graphs"],
            "graph_breaks": of("graph_break").total(),
            "unique_graph_breaks": len(of("graph_break")),
            "fallbacks_to_eager": of("frames")["total"] - of("frames")["ok"],
            "autograd_captures": of("compiled_autograd")["captures"],
            "autograd_compiles": of("compiled_autograd")["compiles"],
            "cudagraph_skips": of("inductor")["cudagraph_skips"],
            "folded_convolutions": of("inductor")["binary_folding_conv"],
        }
