"""Launches of hand-written Triton kernels, which go round the dispatcher. Triton need not be installed."""

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any
from unittest import mock

import torch

from assay import _native
from assay.adapter.triton_source import is_jitted, source_of, written_parameters
from assay.ir.op import Op

Grid = tuple[int, int, int]
_LAUNCHERS = {"triton.runtime.jit": "JITFunction", "triton.runtime.interpreter": "InterpretedFunction"}
FUNCTIONAL_NODE = "higher_order.triton_kernel_wrapper_functional"
_NODES = (FUNCTIONAL_NODE, "higher_order.triton_kernel_wrapper_mutation")


@dataclass(eq=False)
class Launch:
    """One kernel on one grid, as its autotuner and heuristics have settled it. Calling it launches it."""

    kernel: Any
    given: dict[str, Any]  # the arguments by name, among options for the compiler
    given_grid: Any
    run: Callable[[], Any] | None = None
    result: Any = field(init=False, default=None)

    def __call__(self) -> None:
        assert self.run
        self.result = self.run()

    @property
    def name(self) -> str:
        return str(self.kernel.fn.__name__)

    @property
    def label(self) -> str:
        return f"triton.{self.name}"

    @property
    def source(self) -> str:
        return source_of(self.kernel)

    @cached_property
    def arguments(self) -> dict[str, Any]:
        """In the kernel's own order, however they were passed."""
        parameters = inspect.signature(self.kernel.fn).parameters
        return {name: self.given.get(name, parameter.default) for name, parameter in parameters.items()}

    @cached_property
    def grid(self) -> Grid:
        grid = self.given_grid(dict(self.arguments)) if callable(self.given_grid) else self.given_grid
        x, y, z = map(int, (*grid, 1, 1)[:3])
        return x, y, z

    @cached_property
    def tensors(self) -> dict[str, torch.Tensor]:
        """By the name that the kernel knows each by, such as "x" or "weights[1]"."""
        return {path: x for name, value in self.arguments.items() for path, x in _tensors_in(name, value)}

    @cached_property
    def written(self) -> dict[str, torch.Tensor]:
        """Those of them that the kernel can write to."""
        try:
            names = written_parameters(self.kernel)
        except Exception:  # its source cannot be read, which must not stop the program
            return self.tensors
        return {path: x for path, x in self.tensors.items() if path.partition("[")[0] in names}


def _tensors_in(path: str, value: Any) -> Iterator[tuple[str, torch.Tensor]]:
    if isinstance(value, torch.Tensor):
        yield path, value
    elif isinstance(value, tuple):
        for i, item in enumerate(value):
            yield from _tensors_in(f"{path}[{i}]", item)
    elif isinstance(getattr(value, "base", None), torch.Tensor):  # a descriptor, or a reinterpreted tensor
        yield path, value.base


def launch_in(op: Op, args: tuple[Any, ...]) -> Launch | None:
    """The launch, if that is what a watcher was told of."""
    return args[0] if args and not op.is_dispatched and isinstance(args[0], Launch) else None


@cache
def _launch_op(name: str, label: str) -> Op:
    return Op(
        lambda launch, read, written, numbers: launch(),
        name,
        label,
        _native.row_of(label, False),
        defaults=dict.fromkeys(("launch", "read", "written", "numbers")),
        overwrites=["written"],
    )


def _as_call(launch: Launch) -> tuple[Op, tuple[Any, ...]]:
    """Whole numbers are left out, since a compiler may choose other strides and block sizes."""
    read = [tensor for path, tensor in launch.tensors.items() if path not in launch.written]
    numbers = [value for value in launch.arguments.values() if isinstance(value, float)]
    return _launch_op(launch.name, launch.label), (launch, read, list(launch.written.values()), numbers)


def _launch_of(kernel: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Launch:
    while not is_jitted(kernel):
        kernel = kernel.fn
    return Launch(kernel, {**dict(zip(kernel.arg_names, args, strict=False)), **kwargs}, kwargs.get("grid"))


@contextmanager
def launches_reported(
    active_watcher: Callable[..., Any], unwatched: Callable[[], AbstractContextManager[Any]]
) -> Iterator[None]:
    """Tells the watcher, if there is one for its tensors, of each launch as an op."""

    def reporting(plain_run: Callable[..., Any]) -> Callable[..., Any]:
        def run(kernel: Any, *args: Any, **kwargs: Any) -> Any:
            launch = _launch_of(kernel, args, kwargs)
            watcher = None if kwargs.get("warmup") else active_watcher(*launch.tensors.values())
            if watcher is None:
                return plain_run(kernel, *args, **kwargs)
            launch.run = lambda: plain_run(kernel, *args, **kwargs)
            with unwatched():
                watcher.call(*_as_call(launch), {})
            return launch.result

        return run

    def harmless(plain_bench: Callable[..., Any]) -> Callable[..., Any]:
        """Only the first execution of a program tunes, so tuning must leave nothing behind."""

        def bench(tuner: Any, *args: Any, **kwargs: Any) -> Any:
            launch = _launch_of(tuner, args, kwargs)
            if active_watcher(*launch.tensors.values()) is None:
                return plain_bench(tuner, *args, **kwargs)
            with unwatched(), ExitStack() as stack:
                for storage in {tensor.untyped_storage() for tensor in launch.written.values()}:
                    stack.callback(storage.copy_, storage.clone())
                return plain_bench(tuner, *args, **kwargs)

        return bench

    hooks = [(module, name, "run", reporting) for module, name in _LAUNCHERS.items()]
    with ExitStack() as stack:
        for module, name, method, wrap in [
            *hooks,
            ("triton.runtime.autotuner", "Autotuner", "_bench", harmless),
        ]:
            if owner := getattr(sys.modules.get(module), name, None):
                hook = torch._disable_dynamo(wrap(getattr(owner, method)))
                stack.enter_context(mock.patch.object(owner, method, hook))
        yield


def is_kernel_node(op: Op) -> bool:
    """Whether it is how a compiled graph launches a hand-written kernel."""
    return op.label in _NODES


def run_functional_node(
    plain: Callable[..., Any], kwargs: dict[str, Any], is_unset: Callable[[torch.Tensor], bool]
) -> dict[str, Any]:
    """Such a node copies what its kernel writes to, and a copy of unset memory would count as set."""
    given, copied = kwargs["kwargs"], kwargs["tensors_to_clone"]
    unset = {name: x for name, x in given.items() if name in copied and is_unset(x)}
    fresh = {name: x.new_empty_strided(x.shape, x.stride()) for name, x in unset.items()}
    changes = {"kwargs": {**given, **fresh}, "tensors_to_clone": [n for n in copied if n not in fresh]}
    results = plain(**{**kwargs, **changes}) | fresh
    return {name: results[name] for name in given if name in results}


def launches_of_node(kwargs: Mapping[str, Any]) -> list[Launch]:
    """What a kernel node with these arguments may launch: one for each configuration of its autotuner."""
    from torch._higher_order_ops.triton_kernel_wrap import kernel_side_table

    kernel: Any = kernel_side_table.get_kernel(kwargs["kernel_idx"])
    given = {**kernel_side_table.get_constant_args(kwargs["constant_args_idx"]), **kwargs["kwargs"]}
    for name, (_, (block_shape,)) in (kwargs.get("tma_descriptor_metadata") or {}).items():
        from triton.tools.tensor_descriptor import TensorDescriptor

        given[name] = TensorDescriptor.from_tensor(given[name], list(block_shape))
    settings = [config.kwargs for config in getattr(kernel, "configs", ())] or [{}]
    grids = list(kwargs["grid"]) * (len(settings) if len(kwargs["grid"]) == 1 else 1)
    return [
        _launch_of(kernel, (), {**given, **setting, "grid": grid})
        for setting, grid in zip(settings, grids, strict=True)
    ]
