"""References for ops that are tied to one vendor's library, or whose defaults depend on the dtype."""

from typing import Any

import torch

from assay.audit import native_convolution
from assay.audit.references.context import Context, NoReference, Reference

aten = torch.ops.aten

_NOT_UNIQUE = "has more than one right answer"
_OPAQUE_STATE = "keeps state in a format of its library's own"
UNDEFINED = {
    **dict.fromkeys(("_linalg_svd", "_linalg_eigh", "linalg_eig", "linalg_qr", "geqrf"), _NOT_UNIQUE),
    **dict.fromkeys(("miopen_rnn", "miopen_rnn_backward"), _OPAQUE_STATE),
    **dict.fromkeys(("_cudnn_rnn_flatten_weight", "_cudnn_ctc_loss"), _OPAQUE_STATE),
    **dict.fromkeys(("rrelu_with_noise", "rrelu_with_noise_functional"), "mixes its draws into its result"),
    "nextafter": "has no meaning in another dtype",
}


def _own_kernel(named: dict[str, Any], context: Context) -> Any:
    return context.node.op.target(**named)


def _vendor_batch_norm(named: dict[str, Any], _: Context) -> Any:
    return (*aten.native_batch_norm(*list(named.values())[:8]), None)


def _vendor_batch_norm_backward(named: dict[str, Any], _: Context) -> Any:
    x, gradient, *statistics, epsilon = list(named.values())[:8]
    return aten.native_batch_norm_backward(gradient, x, *statistics, True, epsilon, [True] * 3)


def _native_batch_norm(named: dict[str, Any], context: Context) -> Any:
    # In evaluation the saved statistics are empty on one device and copies on another.
    result = _own_kernel(named, context)
    return result if named["training"] else (result[0], None, None)


def _convolution(named: dict[str, Any], context: Context) -> Any:
    args = list(named.values())
    forward = context.node.op.name == "convolution"
    native: Any = native_convolution.convolution if forward else native_convolution.convolution_backward
    result = native(*args) if args[0].is_cpu and native_convolution.is_faster(args) else None
    return _own_kernel(named, context) if result is None else result


def _native_dropout(named: dict[str, Any], context: Context) -> Any:
    if named["train"] is False:
        return named["input"].clone(), None
    if not context.draws:
        raise NoReference("the dropout mask was not kept")
    return named["input"] * context.draws[0] * (1 / (1 - named["p"]) if named["p"] < 1 else 0), None


def _nan_to_num(named: dict[str, Any], context: Context) -> Any:
    limits = torch.finfo(context.dtype)
    ends = {"posinf": limits.max, "neginf": limits.min}
    return _own_kernel(named | {end: limit for end, limit in ends.items() if named[end] is None}, context)


def _rms_norm(named: dict[str, Any], context: Context) -> Any:
    if named["eps"] is None:
        named["eps"] = torch.finfo(torch.promote_types(context.dtype, torch.float32)).eps
    x, axes = named["input"], list(range(-len(named["normalized_shape"]), 0))
    scale = (x.square().mean(axes, keepdim=True) + named["eps"]).rsqrt()
    result = x * scale if named["weight"] is None else x * scale * named["weight"]
    return result if context.node.op.name == "rms_norm" else (result, scale)


def _softmax(named: dict[str, Any], context: Context) -> Any:
    return _own_kernel(named | {"half_to_float": False}, context)


def _topk(named: dict[str, Any], context: Context) -> Any:
    if not named["sorted"]:
        raise NoReference(f"unsorted topk {_NOT_UNIQUE}")
    return _own_kernel(named, context)


def _view(named: dict[str, Any], context: Context) -> Any:
    x: torch.Tensor = named["self"]
    if "dtype" not in named:
        return x.reshape(named["size"])
    # A bit cast needs the bits, so the lane is rounded to its real dtype first.
    bits = (x.to(context.dtype) if x.is_floating_point() else x).contiguous().view(context.node.args[1])
    return bits.double() if bits.is_floating_point() else bits


def _nothing(named: dict[str, Any], context: Context) -> None:
    """An assertion about the real dtype, which a lane does not have."""


REFERENCES: dict[str, Reference] = {
    "cudnn_batch_norm": _vendor_batch_norm,
    "miopen_batch_norm": _vendor_batch_norm,
    "cudnn_batch_norm_backward": _vendor_batch_norm_backward,
    "miopen_batch_norm_backward": _vendor_batch_norm_backward,
    "native_batch_norm": _native_batch_norm,
    "convolution": _convolution,
    "convolution_backward": _convolution,
    "native_dropout": _native_dropout,
    "nan_to_num": _nan_to_num,
    "nan_to_num_": _nan_to_num,
    "rms_norm": _rms_norm,
    "_fused_rms_norm": _rms_norm,
    "_softmax": _softmax,
    "_log_softmax": _softmax,
    "topk": _topk,
    "view": _view,
    "_assert_tensor_metadata": _nothing,
}
