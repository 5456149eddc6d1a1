"""Faults in what people write for themselves: the kernels of own_kernels.py, and gradient formulas."""

import torch

from .planting import in_function, in_gradient


@in_function("own_kernels.rope_kernel")
def rope_uses_first_sequences_positions(genuine, x, cos, sin, positions):
    return genuine(x, cos, sin, positions[:1].expand_as(positions))


@in_function("own_kernels.rms_norm_kernel")
def rms_norm_epsilon_is_outside_the_root(genuine, x, weight, epsilon):
    wide = x.float()
    return (wide / (wide.square().mean(-1, keepdim=True).sqrt() + epsilon) * weight).to(x.dtype)


@in_function("own_kernels.swiglu_backward_kernel")
def swiglu_gradient_drops_product_term(genuine, gradient, gate, up):
    return gradient * up * gate.sigmoid(), genuine(gradient, gate, up)[1]


@in_function("own_kernels.cross_entropy_backward_kernel")
def cross_entropy_gradient_counts_padding(genuine, logits, labels):
    return genuine(logits, labels) * (labels >= 0).sum() / len(labels)


@in_gradient("softplus")
def softplus_gradient_ignores_beta(gradient, x, beta=1, threshold=20):
    return torch.ops.aten.softplus_backward(gradient, x, 1, threshold)
