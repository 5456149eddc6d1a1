"""The functions of libdevice, in fp64."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch

from assay.adapter.triton_memory import Array, Unsupported
from assay.adapter.triton_rounding import CANCELLING, FUNCTION, MOVE, ROUNDED

Function = Callable[..., Any]


def _special(name: str) -> Function:
    return lambda x: getattr(torch.special, name)(torch.from_numpy(x.copy())).numpy()


def _round_away(x: Array) -> Any:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def _numpy(names: str) -> dict[str, Function]:
    return {name: getattr(np, name) for name in names.split()}


_BY_ROW: dict[str, dict[str, Any]] = {
    MOVE: {
        **_numpy("abs fabs floor ceil trunc rint copysign isnan isinf isfinite signbit"),
        **dict.fromkeys(("nearbyint", "llrint", "float2int", "float2ll", "double2int", "double2ll"), np.rint),
        **dict.fromkeys(("round", "llround"), _round_away),
        "llabs": np.abs,
        "finite": np.isfinite,
        "saturate": lambda x: np.fmin(np.fmax(x, 0), 1),
        "popc": lambda x: np.bitwise_count(x.astype(np.uint32)),
        "popcll": lambda x: np.bitwise_count(x.astype(np.uint64)),
    },
    ROUNDED: {
        **_numpy("fmod ldexp"),
        **dict.fromkeys(("fadd", "dadd"), np.add),
        **dict.fromkeys(("fsub", "dsub"), np.subtract),
        **dict.fromkeys(("fmul", "dmul"), np.multiply),
        **dict.fromkeys(("fdiv", "ddiv"), np.divide),
        **dict.fromkeys(("frcp", "drcp"), np.reciprocal),
        **dict.fromkeys(("fsqrt", "dsqrt"), np.sqrt),
        "scalbn": np.ldexp,
        "fma": lambda x, y, z: x * y + z,
        "fdim": lambda x, y: np.maximum(x - y, 0),
    },
    FUNCTION: {
        **_numpy("exp exp2 expm1 log log2 log10 log1p sqrt cbrt hypot sin cos tan sinh cosh tanh"),
        **{
            f"a{name}": getattr(np, f"arc{name}")
            for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")
        },
        **{name: _special(name) for name in ("erf", "erfc", "erfcx", "erfinv")},
        **dict.fromkeys(("rsqrt", "frsqrt"), lambda x: 1 / np.sqrt(x)),
        **dict.fromkeys(("pow", "powi", "fast_pow"), np.power),
        **dict.fromkeys(("exp10", "fast_exp10"), lambda x: 10**x),
        "fast_exp": np.exp,
        "fast_fdivide": np.divide,
        "rcbrt": lambda x: 1 / np.cbrt(x),
        "normcdf": lambda x: _special("erfc")(-x / np.sqrt(2)) / 2,
        "normcdfinv": _special("ndtri"),
        "cyl_bessel_i0": _special("i0"),
        "cyl_bessel_i1": _special("i1"),
    },
    CANCELLING: {
        **{f"fast_{name}": function for name, function in _numpy("sin cos tan log log2 log10").items()},
        "lgamma": _special("gammaln"),
        "sinpi": lambda x: np.sin(np.pi * np.fmod(x, 2)),
        "cospi": lambda x: np.cos(np.pi * np.fmod(x, 2)),
    },
}


@cache
def function_for(symbol: str) -> tuple[str, Function]:
    """The row that says how it rounds, and the function. A last letter may name the dtype."""
    name = re.sub("^__nv_|_rn$", "", symbol)
    for candidate in (name, re.sub("[fd]$", "", name)):
        for row, functions in _BY_ROW.items():
            if candidate in functions:
                return row, functions[candidate]
    raise Unsupported(f"calls the external function {symbol}")
