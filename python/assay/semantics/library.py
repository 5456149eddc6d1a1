"""References for ops that are tied to one vendor's library, or whose defaults depend on the dtype."""

from collections.abc import Callable
from typing import Any

import torch

from assay.ir.dtypes import in_float64, narrowed
from assay.ir.trees import with_tensors
from assay.semantics import native_convolution
from assay.semantics.context import Context, Named, Reference
from assay.semantics.departures import fake_quantisation


def _nll_loss(named: Named, context: Context) -> Any:
    # With no reduction nothing reads the total weight, and devices leave different values there.
    result = context.own_kernel(named)
    return result if named["reduction"] else (result[0], None)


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
    "convolution": _convolution(native_convolution.convolution),
    "convolution_backward": _convolution(native_convolution.convolution_backward),
    "fused_optimizer": _fused_optimizer,
    "unscale": _unscale,
    "update_scale": _update_scale,
    "nll_loss": _nll_loss,
    "nan_to_num": _nan_to_num,
    "softmax": _softmax,
    "view": _view,
    "iota": _iota,
    "nothing": _nothing,
    "fake_quantisation": lambda named, _: fake_quantisation(named),
}
