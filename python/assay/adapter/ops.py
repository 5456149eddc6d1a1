"""PyTorch's dispatcher: what an op is, and how to reach behind it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache, partial
from operator import attrgetter
from typing import Any

import torch
import torch._decomp
from torch.utils import _pytree

from assay import _native
from assay.ir.op import Op, Role


def _is_composite(target: Any) -> bool:
    name, key = target.name(), torch._C.DispatchKey.CompositeImplicitAutograd
    return torch._C._dispatch_has_kernel(name) and torch._C._dispatch_has_kernel_for_dispatch_key(name, key)


@cache
def op_of(target: Callable[..., Any]) -> Op:
    name: str = getattr(target, "_opname", None) or getattr(target, "__name__", str(target))
    namespace = getattr(target, "namespace", "")
    label = f"{namespace}.{name}" if namespace else name
    if not isinstance(target, torch._ops.OpOverload):
        is_higher_order = isinstance(target, torch._ops.HigherOrderOperator)
        return Op(
            target,
            name,
            label,
            _native.row_of(label if is_higher_order else "", False),
            is_higher_order=is_higher_order,
            is_lowering=hasattr(target, "_inductor_lowering_function"),
        )
    tags, arguments = target.tags, target._schema.arguments
    row = _native.row_of(label, torch.Tag.pointwise in tags)
    # A custom op that returns a view may compute as well.
    is_view = (target.is_view and row.role is not Role.COMPOSED) or torch.Tag.inplace_view in tags
    written = [a for a in arguments if a.alias_info and a.alias_info.is_write and not is_view]
    decomposition = torch._decomp.decomposition_table.get(target)
    return Op(
        target,
        name,
        label,
        row,
        is_dispatched=True,
        is_pointwise=torch.Tag.pointwise in tags,
        is_random=torch.Tag.nondeterministic_seeded in tags or row.role is Role.DRAWS,
        is_view=is_view or row.role is Role.VIEW,
        may_copy=is_view and _is_composite(target),
        shapes_by_value=torch.Tag.dynamic_output_shape in tags,
        defaults={argument.name: argument.default_value for argument in arguments},
        overwrites=[argument.name for argument in written],
        outs=[argument.name for argument in written if argument.kwarg_only],
        # One that somebody else registered may be the fault.
        decomposition=decomposition
        if decomposition and decomposition.__module__.startswith("torch.")
        else None,
    )


def op_named(name: str) -> Op:
    """The op that `str(op.target)` names, as in "aten.add.Tensor"."""
    target = attrgetter(name)(torch.ops)
    if not isinstance(target, torch._ops.OpOverload | torch._ops.HigherOrderOperator):
        raise ValueError(f"'{name}' is not an op")
    return op_of(target)


def name_in_torch_ops(function: Callable[..., Any]) -> str:
    """As in "mine.scale", however the op was defined. Empty for a plain function."""
    op = getattr(function, "_opoverload", function)
    is_op = isinstance(op, torch._ops.OpOverload | torch._ops.OpOverloadPacket)
    return str(op).removesuffix(".default") if is_op else ""


def composite_kernel(op: Op) -> Callable[..., Any] | None:
    """For an op that is only a recipe of other ops, that recipe."""
    target: Any = op.target
    if not op.is_dispatched or not _is_composite(target):
        return None
    keys = torch._C.DispatchKey
    has = partial(torch._C._dispatch_has_kernel_for_dispatch_key, target.name())
    if has(keys.CPU) or has(keys.CUDA):
        return None
    return partial(target._op_dk, keys.CompositeImplicitAutograd)


def without_autocast() -> AbstractContextManager[Any]:
    return torch._C._DisableAutocast()


def _with_keys(*names: str) -> AbstractContextManager[Any]:
    """A watcher runs with every dispatch key above its own switched off."""
    excluded = torch._C._dispatch_tls_local_exclude_set()
    for name in names:
        excluded = excluded.remove(getattr(torch._C.DispatchKey, name))
    return torch._C._ForceDispatchKeyGuard(torch._C._dispatch_tls_local_include_set(), excluded)


def with_autograd() -> AbstractContextManager[Any]:
    return _with_keys("AutogradFunctionality", "AutogradOther", "AutogradNestedTensor", "ADInplaceOrView")


def with_conjugation() -> AbstractContextManager[Any]:
    """Without it, most ops ignore that a view is conjugated."""
    return _with_keys("Conjugate", "Negative")


def has_plain_storage(tensor: torch.Tensor) -> bool:
    """Whether the tensor is simply strided memory: not sparse, nested, quantised or a wrapper."""
    return (
        tensor.layout == torch.strided
        and not (tensor.is_nested or tensor.is_quantized or tensor.is_meta or tensor._is_zerotensor())
        and type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
    )


def with_memory(tensor: torch.Tensor) -> torch.Tensor:
    """Autograd gives some gradients as zeros that have none."""
    return (
        torch.zeros(tensor.shape, dtype=tensor.dtype, device=tensor.device)
        if tensor._is_zerotensor()
        else tensor
    )


def version_of(tensor: torch.Tensor) -> int:
    """Goes up with most writes to it."""
    return 0 if tensor.is_inference() else tensor._version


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
