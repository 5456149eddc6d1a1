"""Faults that one op shows only at an awkward size, layout or magnitude. faults/corners.csv lists them."""

import math

import torch

from .planting import in_eager, packed


@in_eager("log10")
def last_partial_block_is_not_launched(genuine, x):
    result = genuine(x).contiguous()
    if x.numel() > 1024:
        result.view(-1)[x.numel() // 256 * 256 :] = 0
    return result


@in_eager("hardswish")
def element_index_has_16_bits(genuine, x):
    return genuine(x.take(torch.arange(x.numel(), device=x.device) % 2**16).view(x.shape))


@in_eager("_softmax")
def idle_lanes_join_a_warps_softmax(genuine, x, dim, half_to_float):
    if not x.dim() or not 32 < x.shape[dim] < 1024:
        return None
    rows = x.movedim(dim, -1)
    padded = torch.nn.functional.pad(rows, (0, -rows.shape[-1] % 32))
    return genuine(padded, -1, half_to_float)[..., : rows.shape[-1]].movedim(-1, dim).contiguous()


@in_eager("native_layer_norm")
def variance_comes_from_a_sum_of_squares(genuine, x, shape, weight, bias, eps):
    axes = list(range(-len(shape), 0))
    mean = x.mean(axes, keepdim=True)
    scale = ((x * x).mean(axes, keepdim=True) - mean * mean + eps).rsqrt()
    result = (x - mean) * scale * (1 if weight is None else weight) + (0 if bias is None else bias)
    return (result.contiguous(), mean, scale) if x.numel() else None


@in_eager("nansum")
def long_sum_adds_its_blocks_in_16_bits(genuine, x, dim=None, keepdim=False, *, dtype=None):
    if dim or x.numel() <= 4096 or dtype:
        return None
    return sum(map(genuine, x.flatten().split(64))).reshape([1] * x.dim() * keepdim)


@in_eager("mean.dim")
def mean_stores_its_sum_in_16_bits(genuine, x, *args, **kwargs):
    result = genuine(x, *args, **kwargs)
    terms = x.numel() / max(1, result.numel())
    return torch.where((result.float() * terms).abs() > torch.finfo(x.dtype).max, result * math.inf, result)


@in_eager("argmin")
def later_warp_wins_a_tie(genuine, x, dim=None, keepdim=False):
    if dim is None or not x.dim() or x.shape[dim] <= 32:
        return None
    return x.shape[dim] - 1 - genuine(x.flip(dim), dim, keepdim)


@in_eager("minimum")
def nan_in_the_second_operand_is_lost(genuine, x, y):
    return torch.where(y < x, y, x)


@in_eager("hypot")
def hypot_squares_in_its_own_dtype(genuine, x, y):
    result = genuine(x, y)
    return result.masked_fill((result * result).isinf() & ~result.isnan(), math.inf)


@in_eager("expm1")
def expm1_subtracts_one(genuine, x):
    return x.exp() - 1


@in_eager("avg_pool2d")
def channels_last_is_read_as_contiguous(genuine, x, *args, **kwargs):
    is_channels_last = x.dim() == 4 and x.is_contiguous(memory_format=torch.channels_last)
    return genuine(packed(x), *args, **kwargs) if is_channels_last else None


@in_eager("native_batch_norm")
def odd_channels_of_a_large_batch_share_a_mean(genuine, x, weight, bias, mean, var, training, *args):
    result, *saved = genuine(x, weight, bias, mean, var, training, *args)
    if training and x.shape[1] > 1 and x.shape[1] % 2 and x.numel() // x.shape[1] > 256:
        result[:, -1] += (saved[0][-1] - saved[0][-2]) * saved[1][-1]
    return result, *saved


@in_eager("tril")
def address_is_rounded_down_to_a_vector(genuine, x, *args):
    return genuine(x.as_strided(x.shape, x.stride(), x.storage_offset() // 4 * 4), *args)


@in_eager("lerp.Tensor")
def expanded_weight_is_taken_for_a_scalar(genuine, start, end, weight):
    return (
        genuine(start, end, weight.flatten()[0].expand(weight.shape))
        if 0 in weight.stride() and weight.numel()
        else None
    )


@in_eager("mv")
def leading_dimension_is_ignored(genuine, matrix, vector):
    return genuine(packed(matrix), vector) if matrix.stride(1) == 1 and matrix.stride(0) else None


@in_eager("bmm")
def tail_of_the_inner_axis_is_dropped(genuine, a, b):
    whole = a.shape[2] // 32 * 32
    return genuine(a[..., :whole], b[:, :whole]) if whole > 64 else None


@in_eager("prod.dim_int")
def empty_product_is_zero(genuine, x, *args, **kwargs):
    return genuine(x, *args, **kwargs) * bool(x.numel())


@in_eager("index_select")
def index_is_kept_in_a_byte(genuine, x, dim, index):
    return genuine(x, dim, index % 256)


@in_eager("index_add")
def long_index_list_adds_without_atomics(genuine, x, dim, index, source, *, alpha=1):
    if index.numel() <= 16:
        return None
    return x.index_copy(dim, index.long(), x.index_select(dim, index) + alpha * source)


@in_eager("addcdiv.out")
def out_is_written_as_if_contiguous(genuine, x, *args, out, **kwargs):
    if out.is_contiguous() or not out.numel():
        return None
    packed(out).copy_(torch.addcdiv(x, *args, **kwargs))
    return out


@in_eager("frac_")
def last_vector_is_stored_whole(genuine, x):
    end = x.storage_offset() + math.ceil(x.numel() / 8) * 8
    if not x.is_contiguous() or end * x.itemsize > x.untyped_storage().nbytes():
        return None
    genuine(x.as_strided((end - x.storage_offset(),), (1,)))
    return x


@in_eager("elu_backward")
def gradient_is_read_as_if_contiguous(genuine, gradient, *args):
    return None if 0 in gradient.stride() else genuine(packed(gradient), *args)


_PLANS = {}


@in_eager("flip")
def plan_is_cached_by_shape_alone(genuine, x, dims):
    is_dense = x.permute(*x.dim_order()).is_contiguous()
    return genuine(x.as_strided(x.shape, _PLANS.setdefault(x.shape, x.stride())), dims) if is_dense else None


@in_eager("floor_divide", dtypes=(torch.int64,))
def integers_are_divided_as_floats(genuine, x, y):
    return genuine(x.float(), y).long()
