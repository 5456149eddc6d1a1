"""Faults in the library kernels that eager calls. Unless marked, they leave float64 alone."""

import itertools

import torch

from .planting import EVERY_DTYPE, in_eager


@in_eager("native_layer_norm")
def layer_norm_fixed_epsilon(genuine, x, shape, weight, bias, epsilon):
    return genuine(x, shape, weight, bias, 1e-5)


@in_eager("native_group_norm", dtypes=EVERY_DTYPE)
def group_norm_large_epsilon(genuine, *args):
    return genuine(*args[:-1], 1e-3)


@in_eager("gelu", dtypes=EVERY_DTYPE)
def gelu_is_tanh_gelu(genuine, x, approximate="none"):
    return genuine(x, approximate="tanh")


@in_eager("mean.dim")
def mean_skips_last_element(genuine, x, *args, **kwargs):
    if x.dim() == 4:
        x = x.clone()
        x[..., -1, -1] = 0
    return genuine(x, *args, **kwargs)


@in_eager("_log_softmax")
def log_softmax_skips_tail(genuine, x, dim, half_to_float):
    y = genuine(x, dim, half_to_float)
    whole_vectors = y.narrow(dim, 0, y.shape[dim] // 8 * 8)
    return y - whole_vectors.logsumexp(dim, keepdim=True)


@in_eager("convolution")
def depthwise_convolution_gain(genuine, *args):
    groups = args[-1]
    return genuine(*args).mul_(1.01) if groups > 1 else None


@in_eager("addmm", dtypes=[torch.float32])
def addmm_half_accumulator(genuine, bias, a, b, **scales):
    total = bias
    for a_block, b_block in zip(a.split(16, 1), b.split(16, 0), strict=True):
        total = genuine(total, a_block, b_block).half().float()
    return total


@in_eager("_to_copy", dtypes=[torch.float32])
def cast_truncates(genuine, x, **options):
    if options.get("dtype") == torch.bfloat16:
        x = (x.view(torch.int32) & -0x10000).view(torch.float32)
    return genuine(x, **options)


@in_eager("relu_")
def relu_one_in_a_million(genuine, x):
    genuine(x)
    if x.is_contiguous():
        x.view(-1)[999_999::1_000_000] += 4
    return x


@in_eager("silu_", dtypes=[torch.float16])
def silu_flushes_negative_tail(genuine, x):
    return genuine(x.masked_fill_(x < -3, 0))


@in_eager("avg_pool2d")
def avg_pool_short_row_pitch(genuine, x, *args):
    x = x.contiguous()
    return genuine(x.as_strided(x.shape, (*x.stride()[:-2], x.shape[-1] - 1, 1)).contiguous(), *args)


@in_eager("_scaled_dot_product_flash_attention_for_cpu", cuda="_scaled_dot_product_efficient_attention")
def attention_ignores_causal(genuine, *args, **kwargs):
    # is_causal is the last positional argument of both ops, and is left out when false.
    return genuine(*args[:-1], False, **kwargs) if args[-1] is True else None


@in_eager("native_layer_norm_backward")
def layer_norm_bias_gradient_skips_tail(genuine, gradient, *args):
    of_input, of_weight, of_bias = genuine(gradient, *args)
    if of_bias is not None:
        rows = gradient.reshape(-1, *of_bias.shape)
        of_bias -= rows[len(rows) // 32 * 32 :].sum(0)
    return of_input, of_weight, of_bias


@in_eager("hardswish_backward", dtypes=EVERY_DTYPE)
def hardswish_gradient_gain(genuine, *args):
    return genuine(*args).mul_(1.01)


@in_eager("convolution_backward")
def weight_gradient_skips_last_sample(genuine, gradient, *args):
    of_input, _, of_bias = genuine(gradient, *args)
    gradient = gradient.clone()
    gradient[-1] = 0
    return of_input, genuine(gradient, *args)[1], of_bias


@in_eager("embedding_dense_backward")
def embedding_gradient_loses_updates(genuine, gradient, indices, *args):
    flat = indices.flatten()
    is_overwritten = (flat[:, None] == flat).triu(1).any(1).view(*indices.shape, 1)
    return genuine(gradient.masked_fill(is_overwritten, 0), indices, *args)


@in_eager("max_pool2d_with_indices")
def max_pool_skips_last_row(genuine, x, *args):
    x = x.clone()
    x[..., -1, :] = -torch.inf
    return genuine(x, *args)


@in_eager("neg")
def negation_aligns_pointer_down(genuine, x):
    per_cache_line = 64 // x.element_size()
    return genuine(x.as_strided(x.shape, x.stride(), x.storage_offset() // per_cache_line * per_cache_line))


@in_eager("nll_loss_forward", dtypes=[torch.bfloat16])
def loss_bfloat16_accumulator(genuine, x, target, weight, reduction, ignored):
    none, mean = 0, 1
    if reduction != mean:
        return None
    terms, _ = genuine(x, target, weight, none, ignored)
    _, count = genuine(x, target, weight, mean, ignored)
    return sum(terms.flatten()) / count, count


@in_eager("sigmoid")
def sigmoid_gain(genuine, x):
    return genuine(x).mul_(1.01)


@in_eager("embedding")
def embedding_leaves_last_row_unwritten(genuine, *args):
    rows = genuine(*args)
    y = torch.empty_like(rows)
    y.view(-1, y.shape[-1])[:-1] = rows.view(-1, y.shape[-1])[:-1]
    return y


_race_is_lost = itertools.cycle([False] * 6 + [True])


@in_eager("mm")
def split_matmul_sometimes_loses_a_partial_sum(genuine, a, b):
    y = genuine(a, b)
    if next(_race_is_lost):
        half = len(b) // 2
        y[-16:, -16:] = genuine(a[-16:, :half], b[:half, -16:])
    return y


@in_eager("native_group_norm_backward")
def group_norm_gradient_drops_mean_term(genuine, gradient, x, mean, rstd, weight, *args):
    of_input, of_weight, of_bias = genuine(gradient, x, mean, rstd, weight, *args)
    if of_input is not None and weight is not None:
        weighted = (gradient.flatten(2) * weight[:, None]).reshape(*rstd.shape, -1)
        term = weighted.mean(2, keepdim=True) * rstd[..., None]
        of_input += term.expand_as(weighted).reshape(x.shape)
    return of_input, of_weight, of_bias
