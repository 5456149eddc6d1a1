"""Ops that round a value and then step to a whole number. A lane rounds that value as a kernel would."""

from typing import Any

import torch

from assay.semantics.context import Context, Named, Reference


def _as_a_kernel_holds(value: torch.Tensor, context: Context) -> torch.Tensor:
    """On its way to a whole number. That rounding may carry it over a step."""
    in_own_dtype = context.lane.rounded or context.dtype == torch.float64
    held = value.to(context.dtype if in_own_dtype else torch.float32).double()
    return torch.where(held.isfinite(), held, value)


def _stored(result: torch.Tensor, named: Named, context: Context) -> Any:
    return next((named[name].copy_(result) for name in context.node.op.overwrites), result)


def _round(named: Named, context: Context) -> Any:
    if context.lane.exact or not named.get("decimals"):
        return context.own_kernel(named)
    scale = 10.0 ** named["decimals"]
    return _stored(_as_a_kernel_holds(named["self"] * scale, context).round() / scale, named, context)


def _divide(named: Named, context: Context) -> Any:
    """PyTorch defines `trunc` on the rounded quotient, and `floor` on the exact one."""
    is_of_floats = any(dtype.is_floating_point for dtype in context.operand_dtypes)
    if context.lane.exact or named.get("rounding_mode") != "trunc" or not is_of_floats:
        return context.own_kernel(named)
    return _stored(_as_a_kernel_holds(named["self"] / named["other"], context).trunc(), named, context)


def _histc(named: Named, context: Context) -> Any:
    """A value's bin follows from its distance to the lowest edge."""
    x = named["self"]
    if context.lane.exact or not x.is_floating_point() or not x.numel():
        return context.own_kernel(named)
    low, high = (named["min"], named["max"]) if named["min"] != named["max"] else x.aminmax()
    held = (_as_a_kernel_holds(x - low, context) + low).clamp(low, high)
    return context.own_kernel(named | {"self": torch.where((low <= x) & (x <= high), held, x)})


REFERENCES: dict[str, Reference] = {"round": _round, "divide": _divide, "histc": _histc}
