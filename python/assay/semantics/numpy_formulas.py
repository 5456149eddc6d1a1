"""Ops as NumPy computes them, by their plain names. PyTorch's decompositions bottom out in these."""

from collections.abc import Callable
from typing import Any

import numpy as np

Formulas = dict[str, Callable[..., Any]]


def _same(*names: str) -> Formulas:
    return {name: getattr(np, name) for name in names}


def _reduction(reduce: Callable[..., Any]) -> Callable[..., Any]:
    def formula(x: Any, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Any:
        axes = tuple(np.atleast_1d(dim)) if dim is not None and np.size(dim) and x.ndim else None
        return reduce(x, axes, keepdims=keepdim)

    return formula


def _divide(a: Any, b: Any, rounding_mode: str | None = None) -> Any:
    if rounding_mode == "trunc":
        return np.trunc(a / b) if np.result_type(a, b).kind == "f" else (a - np.fmod(a, b)) // b
    return a // b if rounding_mode else a / b


def _triangle(indices: Callable[..., Any]) -> Callable[..., Any]:
    return lambda rows, columns, offset=0, **_: np.stack(indices(rows, offset, columns))


def _clamp(x: Any, min: Any = None, max: Any = None) -> Any:
    return np.minimum(
        x if min is None else np.maximum(x, min), np.iinfo(np.int64).max if max is None else max
    )


FOR_ALL_DTYPES: Formulas = {
    **_same("exp", "expm1", "log", "log1p", "log2", "sin", "cos", "tan", "tanh", "sinh", "cosh", "sqrt"),
    **_same("abs", "maximum", "minimum"),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "relu": lambda x: np.maximum(x, 0),
    "add": lambda a, b, alpha=1: a + alpha * b,
    "sub": lambda a, b, alpha=1: a - alpha * b,
    "mul": np.multiply,
    "div": _divide,
    "mm": np.matmul,
    "bmm": np.matmul,
    "addmm": lambda bias, a, b, beta=1, alpha=1: (beta * bias if beta else 0) + alpha * (a @ b),
    "sum": _reduction(np.sum),
    "mean": _reduction(np.mean),
    "amax": _reduction(np.amax),
    "amin": _reduction(np.amin),
    "argmax": lambda x, dim=None, keepdim=False: np.argmax(x, dim, keepdims=keepdim),
    "argmin": lambda x, dim=None, keepdim=False: np.argmin(x, dim, keepdims=keepdim),
    "prod": _reduction(np.prod),
    "cumprod": lambda x, dim, dtype=None: np.cumprod(x, dim).reshape(x.shape),
    "equal": np.array_equal,
    "allclose": np.allclose,
    "_local_scalar_dense": lambda x: np.array(x.flat[0]),
    "cumsum": lambda x, dim, dtype=None: np.cumsum(x, dim).reshape(x.shape),
}

# On floats the two libraries differ at NaN and the like, or the op's fp64 kernel is witness enough.
FOR_WHOLE_NUMBERS: Formulas = {
    **FOR_ALL_DTYPES,
    **_same("bitwise_and", "bitwise_or", "bitwise_xor", "logical_and", "logical_or", "logical_xor"),
    **_same("logical_not", "floor_divide", "remainder", "fmod", "gcd", "lcm", "where", "sign"),
    **dict.fromkeys(("bitwise_left_shift", "__lshift__", "__ilshift__"), np.left_shift),
    **dict.fromkeys(("bitwise_right_shift", "__rshift__", "__irshift__"), np.right_shift),
    **dict.fromkeys(("clone", "contiguous", "_to_copy"), lambda x, **_: x.copy()),
    "copy": lambda target, x, non_blocking=False: np.broadcast_to(x, target.shape).copy(),
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "bitwise_not": np.invert,
    "neg": np.negative,
    "pow": lambda a, b: np.where((b < 0) & (np.abs(a) != 1), 0, np.power(a, np.abs(b))),
    "rsub": lambda a, b, alpha=1: b - alpha * a,
    "clamp": _clamp,
    "clamp_min": np.maximum,
    "clamp_max": np.minimum,
    "any": _reduction(np.any),
    "all": _reduction(np.all),
    "_is_any_true": np.any,
    "_is_all_true": np.all,
    "bincount": lambda x, weights=None, minlength=0: np.bincount(x, weights, minlength),
    "repeat_interleave": lambda repeats, output_size=None: np.repeat(np.arange(len(repeats)), repeats),
    "tril_indices": _triangle(np.tril_indices),
    "triu_indices": _triangle(np.triu_indices),
}
