"""An fp64 value for an op that does not come from the op's own kernel, which may be wrong in every dtype."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch

from assay.adapter.ops import Op
from assay.audit.fragment import flatten, substitute
from assay.audit.native_convolution import convolution, convolution_backward
from assay.audit.references.context import NoReference


def _reduction(reduce: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, dim=None, keepdim=False, dtype=None: reduce(
        x, tuple(dim) if dim else None, keepdims=keepdim
    )


# PyTorch's decompositions bottom out in these, so NumPy speaks for them. In-place forms go by the same entry.
_NUMPY: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("exp", "expm1", "log", "log1p", "log2", "sin", "cos", "tan")},
    **{name: getattr(np, name) for name in ("tanh", "sinh", "cosh", "sqrt", "abs", "maximum", "minimum")},
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "relu": lambda x: np.maximum(x, 0),
    "add": lambda a, b, alpha=1: a + alpha * b,
    "sub": lambda a, b, alpha=1: a - alpha * b,
    "mul": np.multiply,
    "div": lambda a, b: a / b,
    "mm": np.matmul,
    "bmm": np.matmul,
    "addmm": lambda bias, a, b, beta=1, alpha=1: (beta * bias if beta else 0) + alpha * (a @ b),
    "sum": _reduction(np.sum),
    "mean": _reduction(np.mean),
    "amax": _reduction(np.amax),
    "amin": _reduction(np.amin),
    "argmax": lambda x, dim=None, keepdim=False: np.argmax(x, dim, keepdims=keepdim),
    "argmin": lambda x, dim=None, keepdim=False: np.argmin(x, dim, keepdims=keepdim),
    "cumsum": lambda x, dim, dtype=None: np.cumsum(x, dim),
}
# For these the kernel is the definition, and the decomposition is known to round coordinates differently.
_DEFINED_BY_KERNEL = ("upsample", "grid_sampler", "attention")
_CONVOLUTIONS: dict[str, Callable[..., Any]] = {
    "convolution": convolution,
    "convolution_backward": convolution_backward,
}
_FEW_TENSORS = 4
_SMALL_ROWS = 64
_SMALL_ELEMENTS = 2**16


def _elsewhere(
    op: Op, function: Callable[..., Any], to_operand: Callable[[torch.Tensor], Any]
) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        device = next(leaf.device for leaf in flatten(args) if isinstance(leaf, torch.Tensor))
        moved, moved_kwargs = substitute(
            (args, kwargs), lambda leaf: to_operand(leaf.cpu()) if isinstance(leaf, torch.Tensor) else leaf
        )
        with np.errstate(all="ignore"):
            result = function(*moved, **moved_kwargs)
        if result is None:
            raise NoReference("no second opinion")
        result = substitute(
            result, lambda value: None if value is None else torch.as_tensor(value).to(device)
        )
        return args[0].copy_(result) if op.name.endswith("_") else result

    return call


@cache
def second_opinion_for(op: Op, on_gpu: bool) -> Callable[..., Any] | None:
    if op.namespace != "aten" or op.is_random or any(part in op.name for part in _DEFINED_BY_KERNEL):
        return None
    if formula := _NUMPY.get(op.name.removesuffix("_")):
        return _elsewhere(op, formula, torch.Tensor.numpy)
    if op.name in _CONVOLUTIONS:
        return _elsewhere(op, _CONVOLUTIONS[op.name], torch.Tensor.detach)
    return op.decomposition() or (_elsewhere(op, op.target, torch.Tensor.detach) if on_gpu else None)


def small_version(op: Op, args: tuple[Any, ...]) -> tuple[Any, ...]:
    """A corner of the call, for the ops whose second opinion would cost more than the rest of the audit."""
    if op.name in _CONVOLUTIONS:
        batched = 2 if op.name == "convolution_backward" else 1
        return (*(tensor[:1] for tensor in args[:batched]), *args[batched:])
    if op.name in ("mm", "bmm", "addmm"):
        *bias, left, right = args
        rows = slice(_SMALL_ROWS)
        return (*(b[rows] if b.dim() == 2 else b for b in bias), left[..., rows, :], right)
    if op.name.startswith("_foreach"):
        if any(isinstance(arg, torch.Tensor) and arg.dim() for arg in args):
            return args  # it holds one scalar for each tensor
        return tuple([*map(_corner, arg[:_FEW_TENSORS])] if isinstance(arg, list) else arg for arg in args)
    if not op.is_pointwise:
        return args
    shape = torch.broadcast_shapes(*(arg.shape for arg in args if isinstance(arg, torch.Tensor)))
    return tuple(_corner(arg, shape) for arg in args)


def _corner(operand: Any, shape: torch.Size | None = None) -> Any:
    """The part of an operand that the first few elements of a result of this shape depend on."""
    if not isinstance(operand, torch.Tensor):
        return operand
    shape = operand.shape if shape is None else shape
    lengths = [max(1, _SMALL_ELEMENTS // max(1, math.prod(shape[axis + 1 :]))) for axis in range(len(shape))]
    return operand[tuple(map(slice, lengths[len(shape) - operand.dim() :]))]
