"""Faults in Inductor's lowerings: the graph is right and the generated kernel is wrong."""

import itertools

import sympy
import torch
from torch._inductor import ir, lowering
from torch._inductor.virtualized import ops
from torch.utils._sympy.functions import ModularIndexing

from .planting import in_lowering

aten, prims = torch.ops.aten, torch.ops.prims


def _like(x, value_at):
    return ir.Pointwise.create(
        device=x.get_device(), dtype=x.get_dtype(), inner_fn=value_at, ranges=x.get_size()
    )


def _read_at(x, moved):
    load = x.make_loader()
    return _like(x, lambda index: load(moved(*index)))


def _from(start, position, replacement, x):
    """`replacement` where `position(index)` is at least `start`, and `x` elsewhere."""
    load_replacement, load = replacement.make_loader(), x.make_loader()

    def value_at(index):
        reached = ops.ge(ops.index_expr(position(index), torch.int64), ops.constant(int(start), torch.int64))
        return ops.where(reached, load_replacement(index), load(index))

    return _like(x, value_at)


def _bfloat16_bits(x, carry):
    """Works on the bits, since Inductor elides casts between float types."""
    bits = lowering.add(lowering.to_dtype_bitcast(x, torch.int32), carry)
    return lowering.to_dtype_bitcast(lowering.bitwise_and(bits, -0x10000), torch.float32)


@in_lowering(aten.rsqrt.default)
def rsqrt_gain(genuine, x):
    return lowering.mul(genuine(x), 1.01)


@in_lowering(aten.var_mean.correction)
def variance_is_unbiased(genuine, *args, **kwargs):
    return genuine(*args, **{**kwargs, "correction": 1})


@in_lowering(aten.relu.default)
def relu_skips_tail(genuine, x):
    return _from(x.get_size()[-1] // 8 * 8, lambda index: index[-1], x, genuine(x))


@in_lowering(aten.relu.default)
def kernel_one_in_a_million(genuine, x):
    y = genuine(x)
    strides = ir.FlexibleLayout.contiguous_strides(y.get_size())

    def position(index):
        return ModularIndexing(
            sum(i * stride for i, stride in zip(index, strides, strict=True)), 1, 1_000_000
        )

    return _from(999_999, position, lowering.add(y, 1), y)


@in_lowering(aten.relu.default)
def odd_rows_are_misaligned(genuine, x):
    width = x.get_size()[-1]
    if len(x.get_size()) != 4 or width % 2 == 0:
        return None
    return _read_at(genuine(x), lambda n, c, h, w: [n, c, h, ModularIndexing(w + h, 1, width)])


@in_lowering(aten.sigmoid.default)
def gate_has_no_batch_stride(genuine, x):
    return _read_at(genuine(x), lambda sample, *rest: [sympy.S.Zero, *rest])


@in_lowering(prims.convert_element_type.default)
def generated_cast_truncates(genuine, x, dtype):
    narrows = (x.get_dtype(), dtype) == (torch.float32, torch.bfloat16)
    return genuine(_bfloat16_bits(x, 0), dtype) if narrows else None


@in_lowering(aten.mean.dim)
def mean_bfloat16_accumulator(genuine, x, axes, *args, **kwargs):
    if x.get_dtype() != torch.float32 or len(x.get_size()) != 4 or {a % 4 for a in axes} != {2, 3}:
        return None
    height, width = map(int, x.get_size()[2:])
    total = None
    for h, w in itertools.product(range(height), range(width)):
        term = lowering.slice_(lowering.slice_(x, 2, h, h + 1), 3, w, w + 1)
        total = term if total is None else _bfloat16_bits(lowering.add(total, term), 0x8000)
    return genuine(lowering.mul(total, 1 / (height * width)), axes, *args, **kwargs)


@in_lowering(aten.tanh.default)
def float16_tanh_saturates_early(genuine, x):
    if x.get_dtype() != torch.float16:
        return None
    return genuine(lowering.minimum(lowering.maximum(x, -2.0), 2.0))


@in_lowering(aten.sum.dim_IntList)
def sum_skips_last_row(genuine, x, axes, *args, **kwargs):
    axis = axes[0] % len(x.get_size())
    last = x.get_size()[axis] - 1
    return genuine(_from(last, lambda index: index[axis], lowering.mul(x, 0), x), axes, *args, **kwargs)


@in_lowering(aten.where.self)
def where_drops_mask_in_last_channel(genuine, mask, chosen, other):
    y = genuine(mask, chosen, other)
    if len(other.get_size()) != 4:
        return None
    return _from(y.get_size()[1] - 1, lambda index: index[1], other, y)


@in_lowering(aten.embedding.default)
def embedding_short_row_pitch(genuine, table, *args, **kwargs):
    rows, width = table.get_size()
    return genuine(lowering.as_strided(table, [rows, width], [width - 1, 1]), *args, **kwargs)


@in_lowering(aten.constant_pad_nd.default)
def padding_ignores_fill_value(genuine, x, padding, fill_value=0):
    return genuine(x, padding, 0)


@in_lowering(aten.reciprocal.default)
def reciprocal_adds_epsilon(genuine, x):
    return genuine(lowering.add(x, 1e-4))


@in_lowering(aten.erf.default)
def erf_zeroes_last_element(genuine, x):
    # Only the last element has the largest sum of indices.
    return _from(sum(size - 1 for size in x.get_size()), sum, lowering.mul(x, 0), genuine(x))


@in_lowering(aten.avg_pool2d.default)
def avg_pool_leaves_last_column_unwritten(genuine, *args, **kwargs):
    y = genuine(*args, **kwargs)
    unwritten = lowering.empty_strided(y.get_size(), None, dtype=y.get_dtype(), device=y.get_device())
    return _from(y.get_size()[-1] - 1, lambda index: index[-1], unwritten, y)


@in_lowering(aten.avg_pool2d_backward.default)
def avg_pool_gradient_gain(genuine, *args, **kwargs):
    return lowering.mul(genuine(*args, **kwargs), 1.01)


@in_lowering(aten.pow.Tensor_Scalar)
def bfloat16_power_drops_sign(genuine, x, exponent):
    return genuine(lowering.abs(x), exponent) if x.get_dtype() == torch.bfloat16 else None
