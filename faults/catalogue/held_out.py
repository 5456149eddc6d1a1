"""Faults in the modern parts that were written after Assay's rules for those were fixed."""

import torch
import torch.nn.functional as F
from torch._inductor import graph, lowering
from torch._inductor.virtualized import V

from .lowerings import _bfloat16_bits
from .planting import in_eager, in_function, in_graph_pass, in_lowering

aten, prims = torch.ops.aten, torch.ops.prims


@in_eager("_scaled_mm", dtypes=[torch.float8_e4m3fn])
def fp8_scales_are_multiplied_in_float16(genuine, a, b, a_scales, b_scales, bias, result_scale, dtype, *_):
    # The product of two scales is a few millionths, where float16 is subnormal.
    return (a.float() @ b.float() * (a_scales * b_scales).half() + bias).to(dtype)


@in_function("own_kernels.zero_points_kernel")
def gptq_zero_point_does_not_wrap(genuine, words):
    zeros = genuine(words)
    return zeros.masked_fill(zeros == 0, 16)


@in_eager("_grouped_mm")
def empty_expert_shifts_later_weights(genuine, a, b, ends, *args, **kwargs):
    # The scheduler drops empty groups, and then finds the weights by a group's place in what is left.
    if b.dim() != 3:
        return None
    has_tokens = ends.diff(prepend=ends.new_zeros(1)) > 0
    places = (has_tokens.cumsum(0) - 1).clamp(min=0)
    return genuine(a, b[places], ends, *args, **kwargs)


@in_eager("_scaled_dot_product_flash_attention_for_cpu")
def query_heads_take_key_heads_in_turn(genuine, q, k, v, *args, **kwargs):
    # head % key_heads, where it should be head // group.
    group = q.shape[1] // k.shape[1]
    return genuine(q, k.repeat(1, group, 1, 1), v.repeat(1, group, 1, 1), *args, **kwargs)


@in_function("own_kernels.packed_attention_kernel")
def documents_start_on_a_tile_edge(genuine, q, k, v, starts):
    return genuine(q, k, v, starts // 16 * 16)


@in_function("own_kernels.log_probabilities_kernel")
def vocabulary_tail_loads_zeros(genuine, logits, tokens):
    # The masked load of the last block should fill with minus infinity.
    return genuine(F.pad(logits, (0, -logits.shape[1] % 128)), tokens)


@in_eager("_scaled_dot_product_flash_attention_for_cpu_backward")
def attention_saves_logsumexp_in_bfloat16(genuine, gradient, q, k, v, y, logsumexp, *args, **kwargs):
    return genuine(gradient, q, k, v, y, logsumexp.bfloat16().float(), *args, **kwargs)


@in_function("own_kernels.gain_gradient_kernel")
def gain_gradient_adds_blocks_in_bfloat16(genuine, terms):
    # Each block of rows adds its sum atomically to a buffer of the gain's dtype.
    return sum(genuine(block).bfloat16() for block in terms.split(4))


@in_lowering(aten.remainder.Scalar)
def ring_remainder_keeps_the_sign(genuine, x, divisor):
    # As % does in C and in Triton.
    return lowering.fmod(x, divisor)


@in_lowering(aten.__rshift__.Scalar)
def int4_shift_does_not_extend_the_sign(genuine, x, bits):
    return lowering.bitwise_and(genuine(x, bits), 0xFF >> bits) if x.get_dtype() == torch.int8 else None


@in_graph_pass("post_grad_custom_post_pass", prims.convert_element_type.default)
def pass_cancels_fp8_round_trip(node):
    narrow, dtype = node.args
    if narrow.target is node.target and narrow.args[1] == torch.float8_e4m3fn:
        node.args = (narrow.args[0], dtype)


@in_lowering(aten.add.Tensor)
def loop_body_keeps_sums_in_bfloat16(genuine, x, *args, **kwargs):
    if isinstance(V.graph, graph.SubgraphLowering) and x.get_dtype() == torch.float32:
        return _bfloat16_bits(genuine(x, *args, **kwargs), 0x8000)
    return None
