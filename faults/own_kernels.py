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


def log_probabilities_kernel(logits, tokens):
    wide = logits.float()
    return wide.gather(1, tokens[:, None])[:, 0] - wide.logsumexp(1)


@torch.library.custom_op("own::log_probabilities", mutates_args=())
def log_probabilities(logits: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
    return log_probabilities_kernel(logits, tokens)


log_probabilities.register_fake(lambda logits, tokens: torch.empty_like(tokens, dtype=torch.float32))


def log_probabilities_reference(logits, tokens):
    return -F.cross_entropy(logits, tokens, reduction="none")


def packed_attention_kernel(q, k, v, starts):
    documents = torch.bucketize(torch.arange(q.shape[-2]), starts, right=True)
    scores = q.float() @ k.float().mT * q.shape[-1] ** -0.5
    is_seen = (documents[:, None] == documents).tril()
    return (scores.masked_fill(~is_seen, -torch.inf).softmax(-1) @ v.float()).to(q.dtype)


def packed_attention(q, k, v, starts):
    return packed_attention_kernel(q, k, v, starts)


def packed_attention_reference(q, k, v, starts):
    documents = (torch.arange(q.shape[-2])[:, None] >= starts).sum(1)
    return F.scaled_dot_product_attention(q, k, v, (documents[:, None] == documents).tril())


def unpack_kernel(words):
    """Eight 4-bit levels to a word, lowest first."""
    return (words[..., None] >> torch.arange(0, 32, 4, dtype=words.dtype) & 15).flatten(-2)


def zero_points_kernel(words):
    """GPTQ's first format stores each zero point less one, modulo 16."""
    return (unpack_kernel(words) + 1) & 15


@torch.library.custom_op("own::gptq_linear", mutates_args=())
def gptq_linear(
    x: torch.Tensor, words: torch.Tensor, zeros: torch.Tensor, scales: torch.Tensor
) -> torch.Tensor:
    levels = unpack_kernel(words).view(*scales.shape, -1) - zero_points_kernel(zeros)[..., None]
    return F.linear(x.float(), (levels * scales.float()[..., None]).flatten(1)).to(x.dtype)


gptq_linear.register_fake(lambda x, words, zeros, scales: x.new_empty(len(x), len(words)))


def gptq_linear_reference(x, words, zeros, scales):
    levels = unpack_kernel(words).view(*scales.shape, -1) - (unpack_kernel(zeros)[..., None] + 1) % 16
    return F.linear(x, (levels * scales[..., None]).flatten(1))


def gain_gradient_kernel(terms):
    return terms.sum(0)


class TrainedNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, gain):
        inverse = (x.float().square().mean(1, keepdim=True) + 1e-6).rsqrt()
        ctx.save_for_backward(x, gain, inverse)
        return (x * inverse * gain).to(x.dtype)

    @staticmethod
    def backward(ctx, gradient):
        x, gain, inverse = ctx.saved_tensors
        unit, of_unit = x * inverse, gradient.float() * gain
        of_x = inverse * (of_unit - unit * (of_unit * unit).mean(1, keepdim=True))
        return of_x.to(x.dtype), gain_gradient_kernel(gradient * unit).to(gain.dtype)


assay.register_reference(rms_norm, lambda x, weight, epsilon: F.rms_norm(x, weight.shape, weight, epsilon))
assay.register_reference(rope, rope_reference)
assay.register_reference(SwiGLU, lambda gate, up: F.silu(gate) * up)
assay.register_reference(CrossEntropy, lambda logits, labels: F.cross_entropy(logits, labels))
assay.register_reference(log_probabilities, log_probabilities_reference)
assay.register_reference(packed_attention, packed_attention_reference)
assay.register_reference(gptq_linear, gptq_linear_reference)
assay.register_reference(TrainedNorm, lambda x, gain: F.rms_norm(x, gain.shape, gain, 1e-6))
