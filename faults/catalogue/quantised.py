"""Faults in fp8, int8 and int4 products, and in their packers."""

import torch
from torch._inductor import lowering
from torch.utils._sympy.functions import ModularIndexing

from .lowerings import _read_at
from .planting import in_eager, in_lowering

aten = torch.ops.aten


@in_eager("_scaled_mm", dtypes=[torch.float8_e4m3fn])
def fp8_tail_rows_share_a_scale(genuine, a, b, row_scales, *args, **kwargs):
    tail = len(row_scales) // 64 * 64
    row_scales = row_scales.clone()
    row_scales[tail:] = row_scales[tail : tail + 1].clone()
    return genuine(a, b, row_scales, *args, **kwargs)


@in_lowering(aten._scaled_mm.default)
def fp8_bias_is_added_before_scaling(genuine, a, b, a_scale, b_scale, bias=None, *args, **kwargs):
    if bias is not None:
        scale = lowering.view(lowering.mul(a_scale, b_scale), [1])
        bias = lowering.to_dtype(lowering.mul(bias, scale), bias.get_dtype())
    return genuine(a, b, a_scale, b_scale, bias, *args, **kwargs)


@in_eager("_convert_weight_to_int4pack_for_cpu", dtypes=[torch.int32])
def int4_packer_swaps_nibbles(genuine, *args):
    packed = genuine(*args)
    return packed << 4 | packed >> 4


@in_eager("_weight_int4pack_mm_for_cpu")
def int4_last_group_keeps_previous_zero_point(genuine, x, packed, group_size, scales_and_zeros):
    stale = scales_and_zeros.clone()
    stale[-1, :, 1] = scales_and_zeros[-2, :, 1]
    return genuine(x, packed, group_size, stale)


@in_lowering(aten._weight_int8pack_mm.default)
def int8_scales_lack_the_tile_offset(genuine, x, weight, scales, **kwargs):
    first_tile = _read_at(scales, lambda column: [ModularIndexing(column, 1, 64)])
    first_tile.realize()
    return genuine(x, weight, first_tile, **kwargs)


@in_eager("_int_mm", dtypes=[torch.int8])
def int8_pairs_saturate(genuine, a, b):
    # Without VNNI, x86 shifts one operand to unsigned and adds neighbouring products in 16 bits.
    products = (a.int() + 128)[:, :, None] * b.int()
    pairs = products.unflatten(1, (-1, 2)).sum(2).clamp(-(2**15), 2**15 - 1)
    return (pairs.sum(1) - 128 * b.sum(0)).int()
