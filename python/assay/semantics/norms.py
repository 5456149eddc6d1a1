"""References for layer, group, batch and RMS norms."""

from typing import Any

import torch

from assay.ir.dtypes import code_of
from assay.semantics.context import Context, Named, Reference

aten = torch.ops.aten


def _with_rounded_mean(results: Any, named: Named, context: Context) -> Any:
    """A mean's own error shifts its whole group. Noise on a group of one or two elements cannot show that."""
    error = context.lane.on_mean(code_of(context.dtype))
    y, mean, inverse_deviation = results[:3]
    if not (error and y.numel() and named.get("training", True)):
        return results
    shift = (mean * inverse_deviation).abs_().nan_to_num_(0, 0).mul_(error)
    if "group" in named:
        shift = shift.repeat_interleave(y.shape[1] // named["group"], 1)
    if named["weight"] is not None:
        shift = shift * named["weight"].nan_to_num(0, 0, 0)
    y.add_(shift if "normalized_shape" in named else shift.view(*shift.shape, *[1] * (y.dim() - 2)))
    return results


def _norm(named: Named, context: Context) -> Any:
    return _with_rounded_mean(context.own_kernel(named), named, context)


def _vendor_batch_norm(named: Named, context: Context) -> Any:
    return (*_with_rounded_mean(aten.native_batch_norm(*list(named.values())[:8]), named, context), None)


def _vendor_batch_norm_backward(named: Named, _: Context) -> Any:
    x, gradient, *statistics, epsilon = list(named.values())[:8]
    return aten.native_batch_norm_backward(gradient, x, *statistics, True, epsilon, [True] * 3)


def _native_batch_norm(named: Named, context: Context) -> Any:
    # In evaluation the saved statistics are empty on one device and copies on another.
    result = _norm(named, context)
    return result if named["training"] else (result[0], None, None)


def _rms_norm(named: Named, context: Context) -> Any:
    if named["eps"] is None:
        named["eps"] = torch.finfo(torch.promote_types(context.dtype, torch.float32)).eps
    x, axes = named["input"], list(range(-len(named["normalized_shape"]), 0))
    scale = (x.square().mean(axes, keepdim=True) + named["eps"]).rsqrt()
    result = x * scale if named["weight"] is None else x * scale * named["weight"]
    return result if len(context.node.dtypes) == 1 else (result, scale)


REFERENCES: dict[str, Reference] = {
    "norm": _norm,
    "batch_norm": _native_batch_norm,
    "vendor_batch_norm": _vendor_batch_norm,
    "vendor_batch_norm_backward": _vendor_batch_norm_backward,
    "rms_norm": _rms_norm,
}
