"""Faults in decompositions and graph passes: the kernels faithfully compute a wrong graph."""

import math

import torch

from .planting import in_decomposition, in_graph_pass

aten = torch.ops.aten


@in_decomposition(aten.native_layer_norm.default)
def decomposed_layer_norm_epsilon(genuine, x, shape, weight, bias, epsilon):
    return genuine(x, shape, weight, bias, 10 * epsilon)


@in_decomposition(aten.gelu.default)
def decomposed_gelu_is_sigmoid_gelu(genuine, x, approximate="none"):
    return x * torch.sigmoid(1.702 * x)


@in_decomposition(aten.gelu_backward.default)
def decomposed_gelu_gradient_gain(genuine, gradient, x, **options):
    return (genuine(gradient.float(), x.float(), **options) * 1.01).to(gradient.dtype)


@in_decomposition(aten._native_batch_norm_legit_functional.default)
def running_statistics_swap_momentum(genuine, x, weight, bias, mean, variance, training, momentum, epsilon):
    return genuine(x, weight, bias, mean, variance, training, 1 - momentum, epsilon)


@in_graph_pass(
    "post_grad_custom_post_pass",
    aten._scaled_dot_product_flash_attention_for_cpu.default,
    aten._scaled_dot_product_efficient_attention.default,
)
def pass_drops_attention_mask(node):
    if "attn_mask" in node.kwargs:
        node.update_kwarg("attn_mask", None)
    elif node.target is aten._scaled_dot_product_efficient_attention.default:
        node.update_arg(3, None)


@in_graph_pass("joint_custom_post_pass", aten.mul.Tensor)
def pass_folds_constants_in_bfloat16(node):
    if isinstance(node.args[1], float):
        fraction, exponent = math.frexp(node.args[1])
        node.update_arg(1, math.ldexp(round(fraction * 256), exponent - 8))


@in_graph_pass("post_grad_custom_pre_pass", aten.permute.default)
def pass_removes_square_transpose(node):
    shape = node.meta["val"].shape
    if len(shape) == 2 and shape[0] == shape[1]:
        node.update_arg(1, [0, 1])


@in_graph_pass("post_grad_custom_post_pass", aten.cat.default)
def pass_reverses_concatenation(node):
    node.update_arg(0, node.args[0][::-1])
