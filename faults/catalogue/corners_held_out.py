"""Corner faults that were written after the generator of samples was fixed."""

import torch

from .planting import in_eager, packed


@in_eager("cumsum")
def scan_loses_its_carry_between_blocks(genuine, x, dim, **kwargs):
    if not x.dim() or x.shape[dim] <= 512:
        return None
    return torch.cat([genuine(block, dim, **kwargs) for block in x.split(512, dim)], dim)


@in_eager("topk")
def radix_select_orders_negative_floats_as_integers(genuine, x, k, dim=-1, *args):
    if not x.dim() or x.shape[dim] <= 128:
        return None
    indices = genuine(x.view(torch.int32), k, dim, *args)[1]
    return x.gather(dim, indices), indices


@in_eager("max_pool2d_with_indices")
def vector_max_pool_skips_nan(genuine, x, *args):
    return genuine(x.nan_to_num(-torch.inf, torch.inf, -torch.inf), *args)


@in_eager("logaddexp")
def logaddexp_does_not_subtract_the_maximum(genuine, x, y):
    return (x.exp() + y.exp()).log()


@in_eager("cat")
def cat_assumes_one_layout_for_all(genuine, tensors, dim=0):
    return genuine(
        [packed(x) if tensors[0].is_contiguous() and 0 not in x.stride() else x for x in tensors], dim
    )


@in_eager("upsample_nearest2d")
def planes_beyond_the_grid_limit_repeat_the_first(genuine, x, *args):
    return genuine(x[:, torch.arange(x.shape[1], device=x.device) % 1024], *args)


@in_eager("embedding_dense_backward")
def sorted_path_forgets_the_padding_index(genuine, gradient, indices, rows, padding, scales):
    return genuine(gradient, indices, rows, -1 if indices.numel() > 3072 else padding, scales)


@in_eager("addmm")
def misaligned_bias_loses_its_first_element(genuine, bias, *args, **kwargs):
    if not bias.storage_offset() % 4 or not bias.dim() or not bias.numel():
        return None
    return genuine(bias.index_fill(-1, bias.new_zeros(1, dtype=torch.int64), 0), *args, **kwargs)


@in_eager("native_group_norm_backward")
def weight_gradient_sums_only_one_warp_of_rows(genuine, gradient, x, mean, scale, weight, rows, *args):
    if rows <= 32 or weight is None:
        return None
    whole = genuine(gradient, x, mean, scale, weight, rows, *args)
    return whole[0], genuine(gradient[:32], x[:32], mean[:32], scale[:32], weight, 32, *args)[1], whole[2]


@in_eager("atanh")
def atanh_takes_the_log_of_a_ratio(genuine, x):
    return ((1 + x) / (1 - x)).log() / 2


@in_eager("heaviside")
def negative_zero_is_below_zero(genuine, x, values):
    return genuine(x, values).masked_fill((x == 0) & x.signbit(), 0)


@in_eager("count_nonzero.dim_IntList", dtypes=(torch.int8,))
def count_is_kept_in_its_operands_dtype(genuine, x, dims):
    return genuine(x, dims).to(x.dtype).long()
