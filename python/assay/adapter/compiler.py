"""Compiles the program once, and can then run it with its kernels or with any earlier form of its graphs."""

import ast
import copy
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from types import CodeType
from typing import Any
from unittest import mock

import torch
import torch._dynamo
import torch._functorch.config
import torch._inductor.config
import torch.compiler.config
from torch._dynamo.backends.registry import lookup_backend
from torch._dynamo.symbolic_convert import InstructionTranslator
from torch._dynamo.utils import counters

from assay.adapter.inductor_hooks import InductorHooks
from assay.adapter.ops import leaves_of, without_autocast
from assay.adapter.shortcuts import shortcuts
from assay.adapter.stages import DYNAMO, FINAL, JOINT, PRE_GRAD, Stage, is_runnable
from assay.adapter.wrappers import BoxedCall, Listener, Lowered, listening, plan_folder
from assay.audit.fragment import Node
from assay.errors import BadRequest, StartOver
from assay.subject import Instance

_RECOMPILE_LIMIT = 64


@dataclass
class Region:
    """One graph that Dynamo captured."""

    captured: Callable[..., Any]
    after_pre_grad: Callable[..., Any]
    compiled: Callable[..., Any]


def _inductor_options(settings: dict[str, Any]) -> dict[str, Any]:
    config = torch._inductor.config
    # Compiled code must draw eager's random numbers to be compared with it.
    options = {
        "fallback_random": True,
        "freezing": settings["freezing"],
        "triton.cudagraphs": settings["cudagraphs"],
    }
    if settings["compile_mode"]:
        try:
            options |= torch._inductor.list_mode_options(settings["compile_mode"])
        except RuntimeError as error:
            raise BadRequest(str(error)) from error
    if "autotune" not in settings["compile_mode"] and not any(
        "autotune" in o for o in settings["inductor_options"]
    ):
        # Choosing kernels by timing them would make the verdict depend on what else the machine is running.
        options |= {"deterministic": True, "triton.autotune_pointwise": False}
    known = config.get_config_copy() if settings["inductor_options"] else {}
    for option in settings["inductor_options"]:
        key, _, text = option.partition("=")
        BadRequest.require("Inductor option", [key], known)
        try:
            value = text if isinstance(known[key], str) else ast.literal_eval(text.capitalize())
        except (ValueError, SyntaxError):
            value = text
        if isinstance(known[key], int | float) and not isinstance(value, int | float):
            raise BadRequest(f"Inductor option {key} takes a {type(known[key]).__name__}, not '{text}'")
        options[key] = bool(value) if isinstance(known[key], bool) else value
    return options


def _cached_by_autocast(inputs: list[Any]) -> Any:
    """PyTorch 2.11 would serve a graph that it cached under float16 autocast to a bfloat16 one."""
    devices = sorted({x.device.type for x in inputs if isinstance(x, torch.Tensor)})
    enabled = [d for d in devices if torch.amp.is_autocast_available(d) and torch.is_autocast_enabled(d)]
    tag = "".join(str(torch.get_autocast_dtype(device)) for device in enabled)
    config: Any = torch.compiler.config
    return config.patch(cache_key_tag=config.cache_key_tag + tag)


class Compiler:
    def __init__(self, settings: dict[str, Any], *, use_caches: bool) -> None:
        self._settings = settings
        self.is_inductor = settings["backend"] == "inductor" and not settings["export_mode"]
        # These run their graphs through the dispatcher, where a shadow sees every op.
        self.is_transparent = (
            settings["backend"].startswith(("eager", "aot_eager")) and not settings["export_mode"]
        )
        options = _inductor_options(settings)
        self.is_probed = self.is_inductor and not options.get("cpp_wrapper")
        if self.is_probed:
            # Triton's cache then finds a kernel that another graph or case has compiled under another name.
            options.setdefault("triton.unique_kernel_names", False)
        self.uses_cudagraphs = self.is_inductor and options["triton.cudagraphs"]
        self._options = options
        self.use_caches = use_caches and plan_folder() is not None and not options["freezing"]
        self.hooks = InductorHooks(keep_plans=self.use_caches)
        self.lowered: dict[int, Lowered] = {}  # every graph that has been called
        self.on_region: Callable[[Region, tuple[Any, ...]], None] | None = None
        self.regions: list[Region] = []
        self._stage: Stage | None = None
        self._codes: set[CodeType] = set()
        self._exported: dict[Any, Callable[..., Any]] = {}
        self._counters_before: dict[str, Counter[str]] = {}

    @contextmanager
    def installed(self) -> Iterator[None]:
        options = self._options | {"fx_graph_cache": self.use_caches, "fx_graph_remote_cache": False}
        aot_options = {"enable_autograd_cache": self.use_caches, "enable_remote_autograd_cache": False}
        if hasattr(torch._functorch.config, "check_custom_op_aliasing"):
            aot_options["check_custom_op_aliasing"] = (
                False  # a dispatch mode of PyTorch's own, which slows every probe
            )
        self._counters_before = copy.deepcopy(counters)
        with ExitStack() as stack:
            stack.enter_context(torch._inductor.config.patch(options))
            stack.enter_context(torch._functorch.config.patch(aot_options))
            stack.enter_context(torch._dynamo.config.patch(recompile_limit=_RECOMPILE_LIMIT))
            # What Dynamo has learnt of shapes elsewhere must not reach this program, nor the other way round.
            stack.enter_context(mock.patch("torch._dynamo.pgo._CODE_STATE", None))
            stack.enter_context(self.hooks.installed())
            stack.enter_context(shortcuts())
            stack.callback(self._forget_compiled_code)
            yield

    def _restore_options(self) -> None:
        """After each frame, some releases of Dynamo overwrite this one with eager's flag of the same name."""
        if "deterministic" in self._options:
            torch._inductor.config.deterministic = self._options["deterministic"]

    def _forget_compiled_code(self) -> None:
        for code in self._codes:
            torch._dynamo.eval_frame.reset_code(code)

    def __call__(self, function: Callable[..., Any], instance: Instance) -> Callable[..., Any]:
        compile = partial(torch.compile, backend=self._backend, fullgraph=self._settings["fullgraph"])
        if function is not instance.module:
            return compile(function, dynamic=False)  # an optimizer's shapes never change
        if self._settings["export_mode"]:
            return self._export(instance)
        if self._settings["dynamic"] == "batch":
            tensors = [
                x
                for x in leaves_of((instance.args, instance.kwargs))
                if isinstance(x, torch.Tensor) and x.dim()
            ]
            for tensor in tensors:
                if tensor.shape[0] == tensors[0].shape[0]:
                    torch._dynamo.maybe_mark_dynamic(tensor, 0)
        return compile(function, dynamic=True if self._settings["dynamic"] == "all" else None)

    def _export(self, instance: Instance) -> Callable[..., Any]:
        shapes = tuple(
            x.shape for x in leaves_of((instance.args, instance.kwargs)) if isinstance(x, torch.Tensor)
        )

        def call(*args: Any, **kwargs: Any) -> Any:
            if self._settings["export_mode"] == "export":
                return torch.export.export(instance.module, args, kwargs).module()(*args, **kwargs)
            if shapes not in self._exported:
                program = torch.export.export(instance.module, args, kwargs)
                with tempfile.TemporaryDirectory() as folder:
                    package = torch._inductor.aoti_compile_and_package(
                        program, package_path=f"{folder}/model.pt2"
                    )
                    self._exported[shapes] = torch._inductor.aoti_load_package(package)
            return self._exported[shapes](*args, **kwargs)

        return call

    def _backend(self, module: torch.fx.GraphModule, example_inputs: list[Any]) -> Callable[..., Any]:
        self._restore_options()
        self._codes.add(InstructionTranslator.current_tx().output.root_tx.f_code)
        graph = copy.deepcopy(module.graph)  # the backend rewrites the original in place
        attributes = copy.copy(module)

        def captured(*args: Any) -> Any:
            region.captured = torch.fx.GraphModule(attributes, graph).forward
            return region.captured(*args)

        with _cached_by_autocast(example_inputs):
            compiled = lookup_backend(self._settings["backend"])(module, example_inputs)
        region = Region(captured, module, compiled)
        self.regions.append(region)

        def run(*args: Any) -> Any:
            if self._stage and self._stage.phase <= PRE_GRAD:
                return (region.captured if self._stage.phase == DYNAMO else region.after_pre_grad)(*args)
            self._restore_options()  # for the backward, which is compiled when it first runs
            if self.on_region:
                self.on_region(region, args)
            return region.compiled(*args)

        return run

    @contextmanager
    def intercepting(self, listener: Listener) -> Iterator[None]:
        def note(lowered: Lowered, call: BoxedCall, args: list[Any]) -> Any:
            self.lowered[id(lowered)] = lowered
            return listener(lowered, call, args)

        with listening(note), mock.patch.object(self.hooks, "bypasses_cudagraphs", True):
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
            snapshot = joint.as_of(stage, self.hooks.rank)
            return joint.run_half(snapshot, history.changes[0][1], lowered.backward, args, announce)
        return history.as_of(
            max(stage, history.changes[0][0], key=self.hooks.rank), self.hooks.rank
        ).fragment.run(args, announce)

    def stages(self) -> list[Stage]:
        """Every stage at which some graph changed and the program can be run, in order."""
        if self.is_transparent:
            return [Stage(DYNAMO), Stage(FINAL)]
        graphs = self.lowered.values()
        if not self.regions:
            return [Stage(FINAL)]
        if not graphs or self._options["freezing"]:
            return [Stage(DYNAMO)]
        histories = [history for graph in graphs for history in (graph.joint, graph.history) if history]
        changes = [change for history in histories for change in history.changes]
        stages = sorted({stage for stage, _ in changes}, key=self.hooks.rank)
        if all(is_runnable(graph.final) for graph in graphs):
            return [Stage(DYNAMO), Stage(PRE_GRAD), *stages, Stage(FINAL)]
        if not self.has_histories():
            raise StartOver
        lost = [self.hooks.rank(stage) for stage, snapshot in changes if not is_runnable(snapshot.fragment)]
        return [
            Stage(DYNAMO),
            Stage(PRE_GRAD),
            *(stage for stage in stages if self.hooks.rank(stage) < min(lost)),
        ]

    def has_histories(self) -> bool:
        return all(graph.history for graph in self.lowered.values())

    def counters(self) -> dict[str, int]:
        """Dynamo's statistics, under the names of upstream's CSV columns."""
        added = {
            name: counts - self._counters_before.get(name, Counter()) for name, counts in counters.items()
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
