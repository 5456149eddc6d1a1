"""Kernels as people write them, each with a reference. The catalogue replaces the `_kernel` functions."""

import torch
import torch.nn.functional as F

import assay

IGNORED = -100


def rms_norm_kernel(x, weight, epsilon):
    wide = x.float()
    return (wide * (wide.square().mean(-1, keepdim=True) + epsilon).rsqrt() * weight).to(x.dtype)


@torch.library.custom_op("own::rms_norm", mutates_args=())
def rms_norm(x: torch.Tensor, weight: torch.Tensor, epsilon: float) -> torch.Tensor:
    return rms_norm_kernel(x, weight, epsilon)


rms_norm.register_fake(lambda x, weight, epsilon: torch.empty_like(x))


def rope_kernel(x, cos, sin, positions):
    first, second = x.float().chunk(2, -1)
    cos, sin = cos[positions][:, None], sin[positions][:, None]
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1).to(x.dtype)


def rope(x, cos, sin, positions):
    return rope_kernel(x, cos, sin, positions)


def rope_reference(x, cos, sin, positions):
    cos, sin = (table[positions][:, None].repeat(1, 1, 1, 2) for table in (cos, sin))
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat([-second, first], -1) * sin


def swiglu_backward_kernel(gradient, gate, up):
    sigmoid = gate.sigmoid()
    return gradient * up * sigmoid * (1 + gate * (1 - sigmoid)), gradient * gate * sigmoid


class SwiGLU(torch.autograd.Function):
    @staticmethod
    def forward(ctx, gate, up):
        ctx.save_for_backward(gate, up)
        return (F.silu(gate.float()) * up).to(gate.dtype)

    @staticmethod
    def backward(ctx, gradient):
        gate, up = ctx.saved_tensors
        of_gate, of_up = swiglu_backward_kernel(gradient.float(), gate.float(), up.float())
        return of_gate.to(gate.dtype), of_up.to(up.dtype)


def cross_entropy_backward_kernel(logits, labels):
    counts = labels != IGNORED
    is_label = torch.arange(logits.shape[1], device=logits.device) == labels[:, None]
    return (logits.softmax(1) - is_label.float()) * counts[:, None] / counts.sum()


class CrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(ctx, logits, labels):
        ctx.save_for_backward(logits, labels)
        wide, counts = logits.float(), labels != IGNORED
        losses = wide.logsumexp(1) - wide.gather(1, labels.clamp(min=0)[:, None])[:, 0]
        return (losses * counts).sum() / counts.sum()

    @staticmethod
    def backward(ctx, gradient):
        logits, labels = ctx.saved_tensors
        return (gradient * cross_entropy_backward_kernel(logits.float(), labels)).to(logits.dtype), None


assay.register_reference(rms_norm, lambda x, weight, epsilon: F.rms_norm(x, weight.shape, weight, epsilon))
assay.register_reference(rope, rope_reference)
assay.register_reference(SwiGLU, lambda gate, up: F.silu(gate) * up)
assay.register_reference(CrossEntropy, lambda logits, labels: F.cross_entropy(logits, labels))
