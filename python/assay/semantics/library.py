"""References for ops that are tied to one vendor's library, or whose defaults depend on the dtype."""

from collections.abc import Callable
from typing import Any

import torch

from assay.ir.dtypes import in_float64, narrowed
from assay.ir.trees import with_tensors
from assay.semantics import native_convolution
from assay.semantics.context import Context, Named, Reference
from assay.semantics.departures import fake_quantisation

aten = torch.ops.aten


def _vendor_batch_norm(named: Named, _: Context) -> Any:
    return (*aten.native_batch_norm(*list(named.values())[:8]), None)


def _vendor_batch_norm_backward(named: Named, _: Context) -> Any:
    x, gradient, *statistics, epsilon = list(named.values())[:8]
    return aten.native_batch_norm_backward(gradient, x, *statistics, True, epsilon, [True] * 3)


def _native_batch_norm(named: Named, context: Context) -> Any:
    # In evaluation the saved statistics are empty on one device and copies on another.
    result = context.own_kernel(named)
    return result if named["training"] else (result[0], None, None)


def _convolution(native: Callable[..., Any]) -> Reference:
    def reference(named: Named, context: Context) -> Any:
        args = list(named.values())
        result = native(*args) if args[0].is_cpu and native_convolution.is_faster(args) else None
        return context.own_kernel(named) if result is None else result

    return reference


def _fused_optimizer(named: Named, context: Context) -> Any:
    """Its counters and scalars are float32 whatever the parameters are, and it changes none of them."""
    scalars = {"state_steps", "lr", "grad_scale", "found_inf"} & named.keys()
    return context.own_kernel(
        named | {name: with_tensors(named[name], torch.Tensor.float) for name in scalars}
    )


def _unscale(named: Named, _: Context) -> None:
    """Gradient scaling's own kernels take their scalars only in float32."""
    for gradient in named["self"]:
        named["found_inf"].masked_fill_(~gradient.isfinite().all(), 1)
        gradient.mul_(named["inv_scale"].reshape(()))


def _update_scale(named: Named, _: Context) -> Any:
    scale, good_steps = named["self"], named["growth_tracker"]
    if named["found_inf"].any():
        good_steps.zero_()
        return scale.mul_(named["scale_backoff_factor"])
    if good_steps.add_(1) == named["growth_interval"]:
        good_steps.zero_()
        if (scale * named["scale_growth_factor"]).float().isfinite():
            scale.mul_(named["scale_growth_factor"])
    return scale


def _nan_to_num(named: Named, context: Context) -> Any:
    limits = torch.finfo(context.dtype)
    ends = {"posinf": limits.max, "neginf": limits.min}
    return context.own_kernel(named | {end: limit for end, limit in ends.items() if named[end] is None})


def _rms_norm(named: Named, context: Context) -> Any:
    if named["eps"] is None:
        named["eps"] = torch.finfo(torch.promote_types(context.dtype, torch.float32)).eps
    x, axes = named["input"], list(range(-len(named["normalized_shape"]), 0))
    scale = (x.square().mean(axes, keepdim=True) + named["eps"]).rsqrt()
    result = x * scale if named["weight"] is None else x * scale * named["weight"]
    return result if len(context.node.dtypes) == 1 else (result, scale)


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


def _softmax(named: Named, context: Context) -> Any:
    return context.own_kernel(named | {"half_to_float": False})


def _view(named: Named, context: Context) -> Any:
    x: torch.Tensor = named["self"]
    if "dtype" not in named:
        return x.reshape(named["size"])
    # A bit cast needs the bits, so the lane is rounded to its real dtype first.
    bits = (
        (narrowed(x, context.dtype) if x.is_floating_point() else x).contiguous().view(context.node.args[1])
    )
    return in_float64(bits) if bits.is_floating_point() else bits


def _iota(named: Named, context: Context) -> Any:
    """Whole numbers are witnessed in fp64, which its own kernel refuses."""
    places = torch.arange(named["length"], dtype=named["dtype"], device=named["device"])
    return places * named["step"] + named["start"]


def _nothing(named: Named, context: Context) -> None:
    """An assertion about the real dtype, which a lane does not have."""


REFERENCES: dict[str, Reference] = {
    "vendor_batch_norm": _vendor_batch_norm,
    "vendor_batch_norm_backward": _vendor_batch_norm_backward,
    "batch_norm": _native_batch_norm,
    "convolution": _convolution(native_convolution.convolution),
    "convolution_backward": _convolution(native_convolution.convolution_backward),
    "fused_optimizer": _fused_optimizer,
    "unscale": _unscale,
    "update_scale": _update_scale,
    "nan_to_num": _nan_to_num,
    "rms_norm": _rms_norm,
    "round": _round,
    "divide": _divide,
    "histc": _histc,
    "softmax": _softmax,
    "view": _view,
    "iota": _iota,
    "nothing": _nothing,
    "fake_quantisation": lambda named, _: fake_quantisation(named),
}
