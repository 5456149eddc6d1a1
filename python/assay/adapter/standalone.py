"""What a reproducer needs of PyTorch's insides: Dynamo's graphs, names, and quick compilations."""

import builtins
import itertools
import math
import operator
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import fx
from torch._inductor import codecache, compile_fx, config
from torch._inductor.virtualized import V
from torch.fx.graph import magic_methods
from torch.fx.node import _get_qualified_name

from assay._native import Settings
from assay.adapter.fx_graphs import Snapshot, place_of
from assay.adapter.ops import op_of
from assay.adapter.options import inductor_options
from assay.ir.fragment import Fragment, Node, Ref
from assay.ir.trees import flatten

_PUBLIC_HOMES = (torch, torch.nn.functional, torch.special, torch.linalg, torch.fft, operator, math)


@cache
def _method(name: str) -> Callable[..., Any]:
    def call(owner: Any, *args: Any, **kwargs: Any) -> Any:
        return getattr(owner, name)(*args, **kwargs)

    call.__name__, call.__qualname__ = name, f"method.{name}"
    return call


def fragment_of(module: fx.GraphModule) -> Fragment:
    """A graph that Dynamo captured, with its calls as the user wrote them."""
    ids = dict(zip(module.graph.nodes, itertools.count()))
    fragment = Fragment([], [], [])

    def refer(read: fx.Node) -> Any:
        return Ref(ids[read])

    for node, id in ids.items():
        args, kwargs = fx.map_arg((node.args, node.kwargs), refer)
        if node.op == "placeholder":
            fragment.inputs.append(id)
        elif node.op == "output":
            fragment.outputs = list(flatten(args))
        elif node.op == "get_attr":
            fragment.constants[id] = operator.attrgetter(node.target)(module)
        else:
            find: Any = {"call_method": _method, "call_module": module.get_submodule}.get(node.op)
            op = op_of(find(node.target) if find else node.target)
            fragment.nodes.append(Node(id, op, args, dict(kwargs), (), place=place_of(node)))
    return fragment


def call_text(function: Callable[..., Any], arguments: list[str]) -> str:
    """A call as Python that needs only `torch`, `math` and `operator`. Raises ValueError if there is none."""
    op = op_of(function)
    if getattr(function, "__qualname__", "").startswith("method."):
        return f"{arguments[0]}.{op.name}({', '.join(arguments[1:])})"
    if op.name in magic_methods and function is getattr(operator, op.name, None):
        return magic_methods[op.name].format(*(f"({text})" if text[0] == "-" else text for text in arguments))
    short = op.name.removeprefix("special_").removeprefix("linalg_").removeprefix("fft_")
    names = (f"{home.__name__}.{short}" for home in _PUBLIC_HOMES if vars(home).get(short) is function)
    name = f"torch.ops.{function}" if op.is_dispatched else next(names, None) or _get_qualified_name(function)
    if op.is_higher_order or not (
        name.startswith(("torch.", "math.", "operator.")) or function is builtins.getattr
    ):
        raise ValueError(f"{name} is not part of PyTorch")
    return f"{name}({', '.join(arguments)})"


def compile_arguments(settings: Settings, draws: bool) -> dict[str, Any]:
    """For `torch.compile`, as near to the run's as a piece of its program allows."""
    arguments: dict[str, Any] = {"backend": settings.backend}
    if settings.dynamic:
        arguments["dynamic"] = True
    if settings.backend == "inductor":
        options = inductor_options(settings)
        if not draws:
            del options["fallback_random"]
        if changed := {
            key: value for key, value in options.items() if operator.attrgetter(key)(config) != value
        }:
            arguments["options"] = changed
    return arguments


def shipping_text(settings: Settings, arguments: dict[str, Any]) -> str:
    """Python for `holder`, a module, as the run compiled or exported its own for the arguments `given`."""
    if not settings.export_mode:
        # Dynamo makes constants of the weights only if the option is set for it too.
        options = ", ".join(f"{key}={value!r}" for key, value in arguments.items())
        return f"torch._inductor.config.patch(freezing=True)(torch.compile(holder, {options}).__call__)"
    shapes = "[dict.fromkeys(range(x.dim()), torch.export.Dim.AUTO) for x in given]"
    exported = f"torch.export.export(holder, given{f', dynamic_shapes={shapes}' if settings.dynamic else ''})"
    if settings.export_mode == "export":
        return f"{exported}.module()"
    options = f"inductor_configs={arguments.get('options', {})!r}"
    return (
        f"torch._inductor.aoti_load_package(torch._inductor.aoti_compile_and_package({exported}, {options}))"
    )


def builds_weights_in(settings: Settings) -> bool:
    return bool(settings.export_mode) or (
        settings.backend == "inductor" and inductor_options(settings)["freezing"]
    )


def without_kernels(arguments: dict[str, Any]) -> dict[str, Any]:
    """For `torch.compile` to go through all of Inductor's rewrites, and then interpret the graph."""

    def interpret(module: fx.GraphModule, inputs: list[Any], is_inference: bool = False, **_: Any) -> Any:
        compile_fx.view_to_reshape(module)
        with torch.no_grad():
            fake_mode = compile_fx.fake_tensor_prop(module, inputs)
        with V.set_fake_mode(fake_mode):
            compile_fx._recursive_post_grad_passes(module, is_inference=is_inference)
        fragment = Snapshot(module).fragment

        def run(boxed: list[Any]) -> list[Any]:
            return fragment.run(boxed)

        run._boxed_call = True  # type: ignore[attr-defined]
        return run

    def backend(module: fx.GraphModule, inputs: list[Any]) -> Any:
        return compile_fx.compile_fx(module, inputs, interpret, config_patches=arguments.get("options"))

    return arguments | {"backend": backend, "options": None}


class BufferPoison:
    """Starts Inductor's buffers as NaN, as the Kernels check does.

    A kernel that reads a buffer before writing it would otherwise find the last call's result there, which is
    right. Filling free memory beforehand does not do: an allocator prefers the gaps between live tensors.
    """

    def __init__(self, device: str) -> None:
        home, name = torch._C._dynamo.guards, f"_empty_strided_{device}"
        poisoned = (
            f'lambda size, stride, dtype: torch.empty_strided(size, stride, dtype=dtype, device="{device}")'
            ".fill_(torch.nan if dtype.is_floating_point else -1)"
        )
        why = "Inductor's buffers start as NaN, so that an old result in their memory cannot hide the fault"
        self.lines = [f"torch._C._dynamo.guards.{name} = {poisoned}  # {why}"]  # for a script
        self.was_used = False  # in the latest `applied`
        self._is_applied = False
        if hasattr(home, name):
            self._plain = getattr(home, name)
            setattr(home, name, self._allocate)  # a wrapper looks it up once, when it is loaded

    def _allocate(self, *layout: Any) -> Any:
        self.was_used |= self._is_applied
        buffer = self._plain(*layout)
        return buffer.fill_(torch.nan if buffer.is_floating_point() else -1) if self._is_applied else buffer

    @contextmanager
    def applied(self) -> Iterator[None]:
        self._is_applied, self.was_used = True, False
        try:
            yield
        finally:
            self._is_applied = False


def lend_probes() -> None:
    """Spares a script that starts in this process's empty cache from building the instruction-set probes."""
    probes = Path(codecache._HEADER_DIR).with_name("probes")
    if probes.is_dir():
        shutil.copytree(probes, os.environ["TORCHINDUCTOR_CACHE_DIR"], dirs_exist_ok=True)
