"""Faults in decompositions and graph passes: the kernels faithfully compute a wrong graph."""

import math

import torch

from .planting import in_decomposition, in_graph_pass

aten, prims = torch.ops.aten, torch.ops.prims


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


@in_decomposition(aten.native_group_norm.default)
def decomposed_group_norm_interleaves_groups(
    genuine, x, weight, bias, batch, channels, area, groups, epsilon
):
    def regrouped(tensor, axis, rows):
        return tensor.unflatten(axis, (rows, -1)).transpose(axis, axis + 1).flatten(axis, axis + 1)

    width = channels // groups
    weight, bias = (None if vector is None else regrouped(vector, 0, width) for vector in (weight, bias))
    y, *statistics = genuine(regrouped(x, 1, width), weight, bias, batch, channels, area, groups, epsilon)
    return regrouped(y, 1, groups), *statistics


@in_decomposition(aten.silu.default)
def decomposed_silu_truncates(genuine, x):
    if x.dtype != torch.bfloat16:
        return None
    return (genuine(x.float()).view(torch.int32) & -0x10000).view(torch.float32).to(x.dtype)


@in_decomposition(aten.hardsigmoid.default)
def decomposed_hardsigmoid_has_onnx_slope(genuine, x):
    return (0.2 * x + 0.5).clamp(0, 1)


@in_graph_pass(
    "post_grad_custom_post_pass",
    aten._scaled_dot_product_flash_attention_for_cpu.default,
    aten._scaled_dot_product_efficient_attention.default,
)
def pass_drops_attention_scale(node):
    node.kwargs = {name: value for name, value in node.kwargs.items() if name != "scale"}


@in_graph_pass("post_grad_custom_pre_pass", aten.mm.default)
def pass_runs_matmuls_in_bfloat16(node):
    def call(op, *args):
        added = node.graph.call_function(op, args)
        added.meta["val"] = op(*torch.fx.map_arg(args, lambda argument: argument.meta["val"]))
        return added

    cast = prims.convert_element_type.default
    if node.meta["val"].dtype == torch.float32:
        with node.graph.inserting_before(node):
            product = call(node.target, *(call(cast, operand, torch.bfloat16) for operand in node.args))
        node.target, node.args = cast, (product, torch.float32)
