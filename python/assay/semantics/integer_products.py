"""Products with int8 or int4 weights, and the ops that pack those."""

from typing import Any

import torch
from torch.nn import functional

from assay.semantics import int4_layouts
from assay.semantics.context import Context, Named, Reference

_INT4_MIDDLE = 8
_TERMS_OF_A_PROBE = 4
_MOST_SUMS_ON_CPU, _MOST_SUMS = 2**20, 2**24  # beyond which a probe's sums get longer instead


def _integer_product(named: Named, context: Context) -> Any:
    # Sums of 8-bit products are far too small for fp64 to round.
    product = (named["self"].double() @ named["mat2"].double()).long().int()
    return named["out"].resize_(product.shape).copy_(product) if "out" in named else product


def _int8_product(named: Named, context: Context) -> Any:
    return named["self"] @ named["mat2"].double().mT * named["scales"]


def _times_groups(
    x: torch.Tensor, weights: torch.Tensor, scales: torch.Tensor, shifts: torch.Tensor
) -> torch.Tensor:
    """Each weight stands for itself times its group's scale, plus a shift. Both are groups by outputs."""
    groups = weights.double().unflatten(1, (len(scales), -1))
    return torch.matmul(x, groups.mul_(scales.mT[..., None]).add_(shifts.mT[..., None]).flatten(1).mT)


def _centred_product(named: Named, weights: torch.Tensor) -> torch.Tensor:
    scales, middles = named["qScaleAndZeros"].unbind(-1)
    return _times_groups(named["self"], weights.to(torch.int8) - _INT4_MIDDLE, scales, middles)


def _require_nvidia_tiles(context: Context) -> None:
    if torch.version.hip or context.device.type not in ("cuda", "cpu"):
        raise context.no_reference("this device's layout of packed weights is not known")


def _tiled_product(named: Named, context: Context) -> Any:
    _require_nvidia_tiles(context)
    return _centred_product(named, int4_layouts.unpack_tiled(named["mat2"]))


def _pack_tiled(named: Named, context: Context) -> Any:
    if context.device.type == "xpu":  # its kernels read the bytes as they come
        return named["self"].contiguous().view(torch.int32).clone()
    _require_nvidia_tiles(context)
    return int4_layouts.pack_tiled(int4_layouts.halves(named["self"], high_first=True), named["innerKTiles"])


def _blocked_product(named: Named, context: Context) -> Any:
    return _centred_product(named, int4_layouts.unpack_blocked(named["mat2"]))


def _pack_blocked(named: Named, context: Context) -> Any:
    return int4_layouts.pack_blocked(named["self"].to(torch.uint8))


def _plain_product(named: Named, context: Context) -> Any:
    scales = named["qScale"]
    return _times_groups(named["self"], int4_layouts.halves(named["mat2"]), scales, -named["qZeros"] * scales)


def _require_portable_packing(dtype: torch.dtype | None, context: Context) -> None:
    if dtype != torch.float32:
        raise context.no_reference("KleidiAI packs weights in a format of its own")


def _pack_dynamic(named: Named, context: Context) -> Any:
    _require_portable_packing(context.node.dtypes[0], context)
    parts = named["weights"], named["scales_zeros"], named["bias"]
    return torch.cat([part.flatten().double() for part in parts if part is not None])


def _on_int8_grid(x: torch.Tensor) -> torch.Tensor:
    """Each row rounded to 256 levels that span it and include zero, which is part of the op's definition."""
    low, high = x.amin(-1, keepdim=True).clamp(max=0), x.amax(-1, keepdim=True).clamp(min=0)
    scale = torch.where(low == high, 1, 255 / (high - low))
    zero = (-128 - low * scale).round()
    return (((x * scale).round() + zero).clamp(-128, 127) - zero) / scale


def _dynamic_product(named: Named, context: Context) -> Any:
    _require_portable_packing(context.operand_dtypes[1], context)
    packed, outputs, terms = named["packed_weights"], named["out_features"], named["in_features"]
    sizes = outputs * terms // 2, outputs * (terms // named["block_size"])
    octets, scales, bias = packed.split([*sizes, len(packed) - sum(sizes)])
    weights = int4_layouts.halves(octets.round().to(torch.uint8)).view(outputs, terms)
    scales = scales.view(outputs, -1).mT
    result = _times_groups(_on_int8_grid(named["inp"]), weights, scales, -_INT4_MIDDLE * scales)
    return result + bias if len(bias) else result


def _onednn_linear(named: Named, context: Context) -> Any:
    """What Inductor makes of an int8 product with frozen weights, which are terms by outputs."""
    binary, unary = named.get("binary_post_op", "none"), named.get("unary_post_op", named.get("post_op_name"))
    if (
        named["qw"].is_floating_point()
        or binary not in ("none", "add")
        or unary not in ("none", "relu", "gelu")
    ):
        raise context.no_reference("only int8 weights, followed by add, relu or gelu, are known")
    zeros = 0 if named["w_zero_point"] is None else named["w_zero_point"].flatten()
    weights = (named["qw"].double() - zeros) * named["w_scale"].flatten()
    result = (named["qx"].double() - named["x_zero_point"]) * named["x_scale"] @ weights
    if named["bias"] is not None:
        result += named["bias"]
    if binary == "add":
        result += named["other"].reshape(result.shape)
    if unary == "gelu":
        algorithm = named.get("unary_post_op_algorithm", named.get("post_op_algorithm"))
        result = functional.gelu(result, approximate=algorithm or "none")
    result = result.relu() if unary == "relu" else result
    dtype = context.node.dtypes[0]
    if dtype is None or dtype.is_floating_point:
        return result
    limits = torch.iinfo(dtype)
    levels = (result / named["output_scale"]).round() + named["output_zero_point"]
    return levels.clamp(limits.min, limits.max).to(dtype)


def probing_rows(x: torch.Tensor, outputs: int) -> torch.Tensor:
    """Activations that put each weight in one short sum. In a long one, rounding hides a wrong weight."""
    terms = x.shape[-1]
    most = (_MOST_SUMS_ON_CPU if x.is_cpu else _MOST_SUMS) // max(1, outputs)
    rows = torch.arange(max(1, min(terms // _TERMS_OF_A_PROBE, most)), device=x.device)
    return (torch.arange(terms, device=x.device) % len(rows) == rows[:, None]).to(x.dtype)


# The references of products whose first argument may be replaced by those rows.
PROBED = frozenset({"int8_product", "tiled_int4_product", "blocked_int4_product", "plain_int4_product"})

REFERENCES: dict[str, Reference] = {
    "integer_product": _integer_product,
    "int8_product": _int8_product,
    "tiled_int4_product": _tiled_product,
    "pack_tiled_int4": _pack_tiled,
    "blocked_int4_product": _blocked_product,
    "pack_blocked_int4": _pack_blocked,
    "plain_int4_product": _plain_product,
    "dynamic_int4_product": _dynamic_product,
    "pack_dynamic_int4": _pack_dynamic,
    "onednn_linear": _onednn_linear,
}
