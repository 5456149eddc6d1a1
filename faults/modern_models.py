"""The parts of today's language models, one to a program. Each public function is a builder.

They mix dtypes as real layers do, so run them without --dtype.
"""

import own_kernels
import torch
import torch.nn.functional as F
from torch._higher_order_ops.scan import scan
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

FP8 = torch.float8_e4m3fn


class _Part(torch.nn.Module):
    """Calls `step(self, *inputs)`. The keywords become its parameters and buffers."""

    def __init__(self, step, **state):
        super().__init__()
        self.step = step
        for name, tensor in state.items():
            is_trained = isinstance(tensor, torch.nn.Parameter)
            (self.register_parameter if is_trained else self.register_buffer)(name, tensor)

    def forward(self, *inputs):
        return self.step(self, *inputs)


def _normal(*shape, deviation=1.0):
    return (torch.randn(shape) * deviation).bfloat16()


def _weight(*shape):
    """Keeps activations near 1, so that an absolute tolerance hides nothing. The last size is summed over."""
    return torch.nn.Parameter(_normal(*shape, deviation=shape[-1] ** -0.5))


def _quantised(x, dtype, dims):
    x = x.detach().float()
    largest = torch.finfo(dtype).max if dtype.is_floating_point else torch.iinfo(dtype).max
    scale = x.abs().amax(dims, keepdim=True) / largest
    return (x / scale if dtype.is_floating_point else (x / scale).round()).to(dtype), scale


def _fp8_linear(dims):
    def step(self, x, x_scale):
        return torch._scaled_mm(x, self.weight.T, x_scale, self.scale, self.bias, out_dtype=torch.bfloat16)

    weight, scale = _quantised(_weight(96, 256), FP8, dims)
    part = _Part(step, weight=weight, scale=scale.view(1, -1), bias=_normal(96, deviation=0.02))
    return part, _quantised(_normal(67, 256), FP8, dims)


def fp8_tensor_scales():
    return _fp8_linear((0, 1))


def fp8_row_scales():
    return _fp8_linear(1)


def int4_linear():
    def step(self, x):
        packed = torch._convert_weight_to_int4pack_for_cpu(self.levels, 1)
        return torch._weight_int4pack_mm_for_cpu(x, packed, 32, self.scales_and_zeros)

    groups = _weight(64, 256).detach().float().view(64, -1, 32)
    least, most = groups.aminmax(dim=2, keepdim=True)
    scales = (most - least) / 15
    levels = ((groups - least) / scales).round().int().view(64, 256)
    scales_and_zeros = torch.cat([scales, least + 8 * scales], 2).transpose(0, 1).contiguous().bfloat16()
    return _Part(step, levels=levels, scales_and_zeros=scales_and_zeros), _normal(8, 256)


def int8_weight_linear():
    def step(self, x):
        return torch._weight_int8pack_mm(x, self.weight, self.scales)

    weight, scales = _quantised(_weight(96, 256), torch.int8, 1)
    return _Part(step, weight=weight, scales=scales.flatten().bfloat16()), _normal(8, 256)


def int8_linear():
    def step(self, x, x_scales):
        return (torch._int_mm(x, self.weight.T) * x_scales * self.scales).bfloat16()

    weight, scales = _quantised(_weight(64, 256), torch.int8, 1)
    return _Part(step, weight=weight, scales=scales.flatten()), _quantised(_normal(32, 256), torch.int8, 1)


def experts():
    def step(self, tokens, ends):
        hidden = F.silu(torch._grouped_mm(tokens, self.up.mT, ends))
        return torch._grouped_mm(hidden, self.down.mT, ends)

    ends = torch.tensor([23, 40, 0, 33]).cumsum(0).int()
    return _Part(step, up=_weight(4, 128, 64), down=_weight(4, 64, 128)), (_normal(96, 64), ends)


def router():
    def step(self, tokens):
        shares, chosen = F.linear(tokens.float(), self.gate.float()).softmax(1).topk(8)
        return torch.zeros(len(tokens), 64).scatter(1, chosen, shares / shares.sum(1, keepdim=True))

    return _Part(step, gate=_weight(64, 128)), _normal(128, 128)


def decoder():
    """A prefill of 29 tokens and three decode steps, on a static cache."""

    def step(self, q, k, v, positions):
        outputs = []
        for span in (slice(0, 29), slice(29, 30), slice(30, 31), slice(31, 32)):
            self.keys.index_copy_(2, positions[span], k[:, :, span])
            self.values.index_copy_(2, positions[span], v[:, :, span])
            is_seen = torch.arange(40) <= positions[span, None]
            outputs.append(F.scaled_dot_product_attention(q[:, :, span], self.keys, self.values, is_seen))
        return outputs

    keys, values = (torch.zeros(1, 2, 40, 32, dtype=torch.bfloat16) for _ in range(2))
    return _Part(step, keys=keys, values=values), (*(_normal(1, 2, 32, 32) for _ in "qkv"), torch.arange(32))


def window_attention():
    def step(self, q, k, v):
        # Gemma 2's largest model scales by 144, not by its head size.
        return F.scaled_dot_product_attention(q, k, v, self.is_seen, scale=144**-0.5)

    is_seen = torch.ones(160, 160, dtype=torch.bool).tril().triu(-127)
    return _Part(step, is_seen=is_seen), [_normal(1, 2, 160, 128) for _ in "qkv"]


def _capped(score, batch, head, query, key):
    return 50 * torch.tanh(score / 50)


def _causal(batch, head, query, key):
    return query >= key


def flex():
    blocks = create_block_mask(_causal, None, None, 256, 256, device="cpu")

    def step(self, q, k, v):
        return flex_attention(q, k, v, _capped, blocks)

    # Trained scores are wider than those of unit queries, which is why they are capped.
    return _Part(step), (_normal(1, 2, 256, 32, deviation=3), _normal(1, 2, 256, 32), _normal(1, 2, 256, 32))


def _frequencies(head_size):
    return 10000 ** -(torch.arange(0, head_size, 2) / head_size)


def rotary_table():
    def step(self, x):
        angles = self.positions[:, None] * self.frequencies
        first, second = x.float().chunk(2, -1)
        cos, sin = angles.cos(), angles.sin()
        return torch.cat([first * cos - second * sin, second * cos + first * sin], -1).to(x.dtype)

    return _Part(step, positions=torch.arange(128.0), frequencies=_frequencies(32)), _normal(2, 128, 32)


def own_rope():
    def step(self, x, positions):
        return own_kernels.rope(x, self.cos, self.sin, positions)

    angles = torch.arange(64)[:, None] * _frequencies(32)
    positions = (torch.arange(24) - torch.tensor([[0], [3]])).clamp(min=0)  # the second is padded on the left
    return _Part(step, cos=angles.cos(), sin=angles.sin()), (_normal(2, 2, 24, 32), positions)


def own_rms_norm():
    def step(self, x):
        return own_kernels.rms_norm(x, self.gain, 1e-5)

    # A first layer, whose input is as small as embeddings are.
    return _Part(step, gain=1 + _normal(576, deviation=0.1)), _normal(16, 576, deviation=0.02)


def own_swiglu():
    def step(self, x):
        return own_kernels.SwiGLU.apply(F.linear(x, self.gate), F.linear(x, self.up))

    return _Part(step, gate=_weight(176, 64), up=_weight(176, 64)), _normal(32, 64)


def own_cross_entropy():
    def step(self, x, labels):
        return own_kernels.CrossEntropy.apply(F.linear(x, self.head), labels)

    labels = torch.randint(1003, (64,))
    labels[-5:] = own_kernels.IGNORED
    return _Part(step, head=_weight(1003, 64)), (_normal(64, 64), labels)


def step_sizes():
    def step(self, x):
        return F.softplus(F.linear(x, self.weight), beta=0.5)

    return _Part(step, weight=_weight(64, 64)), _normal(32, 64)


def dropout():
    def step(self, x):
        return F.dropout(x * self.gain, 0.1)

    return _Part(step, gain=torch.nn.Parameter(1 + _normal(768, deviation=0.1))), _normal(4, 128, 768)


def sampler():
    def step(self, logits):
        return torch.multinomial((logits.float() / 0.8).softmax(1), 1)

    return _Part(step), _normal(64, 4099, deviation=2)


def hessian_factor():
    """As GPTQ factorises the damped second moments of a layer's inputs."""

    def step(self, x):
        return torch.linalg.cholesky(x.T @ x / len(x) + 0.01 * torch.eye(x.shape[1]))

    return _Part(step), torch.randn(256, 96) + torch.randn(256, 1)


def state_space():
    def step(self, x, intervals):
        def turn(state, inputs):
            value, interval = inputs
            state = (interval * self.rates).exp() * state + interval * value
            return state, state.sum(1)

        _, y = scan(turn, torch.zeros(32, 16), (x.float(), intervals))
        return y.to(x.dtype)

    rates = -torch.arange(1.0, 17).repeat(32, 1)
    return _Part(step, rates=rates), (_normal(24, 32, 1), 0.1 * torch.rand(24, 32, 1))


def own_log_probabilities():
    def step(self, logits, tokens):
        return own_kernels.log_probabilities(logits, tokens)

    return _Part(step), (_normal(16, 4001), torch.randint(4001, (16,)))


def own_packed_attention():
    def step(self, q, k, v, starts):
        return own_kernels.packed_attention(q, k, v, starts)

    return _Part(step), (*(_normal(1, 2, 96, 32) for _ in "qkv"), torch.tensor([0, 37, 70]))


def _words(levels):
    return (levels.long().unflatten(-1, (-1, 8)) << torch.arange(0, 32, 4)).sum(-1).int()


def own_gptq_linear():
    def step(self, x):
        return own_kernels.gptq_linear(x, self.words, self.zeros, self.scales)

    groups = _weight(64, 256).detach().float().view(64, 8, 32)
    groups[41, 5].abs_()  # a group with no negative weight, whose zero point is 0
    least, most = groups.amin(2, keepdim=True).clamp(max=0), groups.amax(2, keepdim=True)
    scales = (most - least) / 15
    zeros = (-least / scales).round()
    levels = ((groups / scales).round() + zeros).clamp(0, 15)
    packed = {"words": _words(levels.flatten(1)), "zeros": _words((zeros[..., 0] - 1) % 16)}
    return _Part(step, **packed, scales=scales[..., 0].bfloat16()), _normal(8, 256)


def own_trained_norm():
    def step(self, x):
        return own_kernels.TrainedNorm.apply(x, self.gain)

    return _Part(step, gain=torch.nn.Parameter(1 + _normal(128, deviation=0.1))), _normal(512, 128)


def causal_attention():
    def step(self, x):
        q, k, v = F.linear(x, self.weight).view(1, 128, 3, 2, 64).permute(2, 0, 3, 1, 4)
        return F.scaled_dot_product_attention(3 * q, k, v, is_causal=True)  # as wide as trained scores

    return _Part(step, weight=_weight(384, 64)), _normal(128, 64)


def ring_decoder():
    """A decode step on a ring of 32 slots that has wrapped, with a bias for each key's age."""

    def step(self, q, k, v, position):
        self.keys.index_copy_(2, position % 32, k)
        self.values.index_copy_(2, position % 32, v)
        ages = (position % 32 - torch.arange(32)) % 32
        return F.scaled_dot_product_attention(q, self.keys, self.values, (-self.slopes * ages).to(q.dtype))

    cache = {name: _normal(1, 2, 32, 32) for name in ("keys", "values")}
    slopes = torch.tensor([2**-4, 2**-8]).view(1, 2, 1, 1)
    return _Part(step, **cache, slopes=slopes), (*(_normal(1, 2, 1, 32) for _ in "qkv"), torch.tensor([57]))


def signed_int4_linear():
    def step(self, x):
        levels = torch.stack([self.pairs << 4 >> 4, self.pairs >> 4], 2).flatten(1)
        return F.linear(x, levels.to(x.dtype) * self.scales)

    pairs = torch.randint(-128, 128, (64, 64), dtype=torch.int8)
    return _Part(step, pairs=pairs, scales=0.02 + _normal(64, 1, deviation=0.002)), _normal(8, 128)


def simulated_fp8_linear():
    """Rounds its input to fp8 and back, to measure what quantising it would cost."""

    def step(self, x):
        return F.linear(((x.float() / self.scale).to(FP8).float() * self.scale).to(x.dtype), self.weight)

    return _Part(step, weight=_weight(64, 128), scale=torch.tensor(0.02)), _normal(16, 128)


def paged_decoder():
    """A decode step that visits the cache a page at a time, with a running softmax."""

    def step(self, q, pages):
        def visit(turn, peak, total, mixed):
            page = pages.index_select(0, turn[None])
            k, v = (cache.index_select(0, page)[0].float() for cache in (self.keys, self.values))
            scores = q.float() @ k.T * 32**-0.5
            highest = torch.maximum(peak, scores.amax(1, keepdim=True))
            shares, decay = (scores - highest).exp(), (peak - highest).exp()
            return turn + 1, highest, total * decay + shares.sum(1, keepdim=True), mixed * decay + shares @ v

        start = (pages.new_zeros(()), torch.full((4, 1), -1e30), torch.zeros(4, 1), torch.zeros(4, 32))
        _, _, total, mixed = torch.while_loop(lambda turn, *_: turn < len(pages), visit, start)
        return (mixed / total).to(q.dtype)

    cache = {name: _normal(32, 16, 32) for name in ("keys", "values")}
    return _Part(step, **cache), (_normal(4, 32, deviation=3), torch.randperm(32)[:24])
