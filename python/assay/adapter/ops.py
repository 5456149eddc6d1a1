"""PyTorch's dispatcher: what an op is, and how to watch every call of one."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cache, partial
from operator import attrgetter
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch._ops import HigherOrderOperator, OpOverload
from torch.utils import _pytree
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
# These return views or bookkeeping without saying so in their schema.
_UNDECLARED_VIEWS = {
    "_unsafe_view",
    "unsafe_split",
    "unsafe_split_with_sizes",
    "unsafe_chunk",
    "record_stream",
}
_ALLOCATORS = {"empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"}
_INDUCTOR_DRAWS = {"inductor_seeds", "inductor_seed", "inductor_random", "inductor_randint"}
_NO_ARGUMENTS: Sequence[Any] = ()


class Op:
    """A dispatcher op, or a plain function that a graph calls. Get one from `op_of`."""

    def __init__(self, target: Callable[..., Any]) -> None:
        self.target = target
        self.is_aten = isinstance(target, OpOverload)
        self.is_higher_order = isinstance(target, HigherOrderOperator)
        # A stand-in for several nodes, which only Inductor's lowering can call.
        self.is_lowering = hasattr(target, "_inductor_lowering_function")
        self.name: str = getattr(target, "_opname", None) or getattr(target, "__name__", str(target))
        self.namespace: str = getattr(target, "namespace", "")
        self.label = f"{self.namespace}.{self.name}" if self.namespace else self.name
        tags = target.tags if isinstance(target, OpOverload) else ()
        arguments = target._schema.arguments if isinstance(target, OpOverload) else _NO_ARGUMENTS
        self.is_pointwise = torch.Tag.pointwise in tags
        self.is_random = torch.Tag.nondeterministic_seeded in tags or self.name in _INDUCTOR_DRAWS
        # Checkpointing wraps a random op in one of these, to draw the same numbers again in the backward.
        self.wraps_draw = self.is_higher_order and "rng_state" in self.name
        self.is_allocator = self.name in _ALLOCATORS
        self.is_view = (
            getattr(target, "is_view", False)
            or torch.Tag.inplace_view in tags
            or self.name in _UNDECLARED_VIEWS
            or self.namespace == "profiler"
        )
        self.argument_names = [argument.name for argument in arguments]
        self._defaults = {argument.name: argument.default_value for argument in arguments}
        self._written = [
            a.name for a in arguments if a.alias_info and a.alias_info.is_write and not self.is_view
        ]
        # Batch norm updates its running statistics without declaring it.
        self._updates_statistics = not self._written and {"running_mean", "training"} <= self._defaults.keys()

    def __reduce__(self) -> tuple[Any, ...]:
        if self.is_aten or self.is_higher_order:
            return op_named, (str(self.target) if self.is_aten else self.label,)
        return op_of, (self.target,)

    def bind(self, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Every argument by name."""
        return {**self._defaults, **dict(zip(self.argument_names, args, strict=False)), **kwargs}

    def written(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        """The arguments that this call overwrites, with lists flattened."""
        if not self._written and not self._updates_statistics:
            return []
        named = self.bind(args, kwargs)
        names = self._written
        if self._updates_statistics and named["training"]:
            names = ["running_mean", "running_var"]
        values = [named[name] if isinstance(named[name], list | tuple) else [named[name]] for name in names]
        return [value for group in values for value in group if value is not None]

    def decomposition(self) -> Callable[..., Any] | None:
        """PyTorch's own Python definition of this op. One that somebody else registered may be the fault."""
        found = decomposition_table.get(self.target) if isinstance(self.target, OpOverload) else None
        return found if found and found.__module__.startswith("torch.") else None

    def composite_kernel(self) -> Callable[..., Any] | None:
        """For an op that is only a recipe of other ops, that recipe."""
        target = self.target
        if not isinstance(target, OpOverload) or not torch._C._dispatch_has_kernel(target.name()):
            return None
        has = partial(torch._C._dispatch_has_kernel_for_dispatch_key, target.name())
        if not has(_COMPOSITE) or has(torch._C.DispatchKey.CPU) or has(torch._C.DispatchKey.CUDA):
            return None
        return lambda *args, **kwargs: target._op_dk(_COMPOSITE, *args, **kwargs)


@cache
def op_of(target: Callable[..., Any]) -> Op:
    return Op(target)


def op_named(name: str) -> Op:
    """The op that `str(op.target)` names, as in "aten.add.Tensor"."""
    target = attrgetter(name)(torch.ops)
    if not isinstance(target, OpOverload | HigherOrderOperator):
        raise ValueError(f"'{name}' is not an op")
    return op_of(target)


class Watcher(TorchDispatchMode):
    """Sees every op below autograd, in eager code and in what compiled code dispatches."""

    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        op = op_of(func)
        # One that takes an op rather than a function inspects it, and so cannot be given a wrapper.
        takes_op = not op.wraps_draw and any(isinstance(argument, OpOverload) for argument in args[:2])
        if op.is_higher_order and not takes_op and any(callable(argument) for argument in args):
            return func(*(self._watching(a) if callable(a) else a for a in args), **(kwargs or {}))
        return self.call(op, args, kwargs or {})

    def _watching(self, branch: Callable[..., Any]) -> Callable[..., Any]:
        def watched(*args: Any, **kwargs: Any) -> Any:
            with self:
                return branch(*args, **kwargs)

        return watched

    def call(self, op: Op, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError


def unwatched() -> AbstractContextManager[Any]:
    return _disable_current_modes()


def without_autocast() -> AbstractContextManager[Any]:
    return torch._C._DisableAutocast()


def with_autograd() -> AbstractContextManager[Any]:
    """Lets a reference differentiate, although a watcher runs below autograd."""
    keys = torch._C.DispatchKey
    excluded = torch._C._dispatch_tls_local_exclude_set()
    for key in (
        keys.AutogradFunctionality,
        keys.AutogradOther,
        keys.AutogradNestedTensor,
        keys.ADInplaceOrView,
    ):
        excluded = excluded.remove(key)
    return torch._C._ForceDispatchKeyGuard(torch._C._dispatch_tls_local_include_set(), excluded)


def has_plain_storage(tensor: torch.Tensor) -> bool:
    """Whether the tensor is simply strided memory: not sparse, nested, quantised or a wrapper."""
    return (
        tensor.layout == torch.strided
        and not (tensor.is_nested or tensor.is_quantized or tensor.is_meta or tensor._is_zerotensor())
        and type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
    )


def cuda_stream(tensor: torch.Tensor) -> int:
    return torch._C._cuda_getCurrentRawStream(tensor.get_device()) if tensor.is_cuda else 0


def latest_autograd_node() -> int:
    """The number of the autograd node that the forward op now running was given."""
    return torch._C._autograd._get_sequence_nr() - 1


def running_autograd_node() -> int | None:
    """The number of the node whose backward is running, if any is."""
    node = torch._C._current_autograd_node()
    return None if node is None else node._sequence_nr()


def leaves_of(tree: Any) -> list[Any]:
    return _pytree.tree_leaves(tree)
