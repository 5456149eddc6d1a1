"""Flex attention, with its score and mask functions."""

import pytest
import torch
from planting import needs_cuda, wrong_findings
from torch import nn
from torch._inductor import lowering
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

import assay
from assay.testing import assert_sound

pytestmark = pytest.mark.filterwarnings("ignore")
# PyTorch has no backward for it on the CPU.
SCENARIOS = [
    ("cpu", "inference"),
    *(pytest.param("cuda", mode, marks=needs_cuda) for mode in ("inference", "training")),
]
LENGTH = 200


class Attention(nn.Module):
    def __init__(self, device, learns_slopes=False):
        super().__init__()
        self.mask = create_block_mask(
            lambda b, h, q, k: (q >= k) & (q - k < 150), None, None, LENGTH, LENGTH, device=device
        )
        self.slopes = nn.Parameter(torch.linspace(0.01, 0.04, 4, device=device), requires_grad=learns_slopes)

    def forward(self, query, key, value):
        def score(x, b, h, q, k):
            return (x / 20).tanh() * 20 + self.slopes[h] * (k - q)

        return flex_attention(query, key, value, score_mod=score, block_mask=self.mask, enable_gqa=True)


def inputs(device, dtype=torch.bfloat16):
    generator = torch.Generator().manual_seed(0)
    return tuple(
        torch.randn(1, heads, LENGTH, 32, generator=generator).to(device, dtype) for heads in (4, 2, 2)
    )


@pytest.mark.parametrize(("device", "mode"), SCENARIOS)
@pytest.mark.parametrize("dtype", [torch.bfloat16, pytest.param(torch.float32, marks=needs_cuda)], ids=str)
def test_a_window_with_a_soft_cap_and_slopes_passes(device, mode, dtype):
    assert_sound(Attention(device), inputs(device, dtype), mode=mode)


@needs_cuda
def test_the_gradient_of_what_a_score_function_captures_is_judged():
    assert_sound(Attention("cuda", learns_slopes=True), inputs("cuda"), mode="training")


@pytest.mark.parametrize(("device", "mode"), SCENARIOS)
def test_a_kernel_with_a_slightly_wrong_scale_is_named(monkeypatch, device, mode):
    is_backward = mode == "training"
    op = getattr(torch.ops.higher_order, "flex_attention_backward" if is_backward else "flex_attention")
    genuine, at = lowering.lowerings[op], 10 if is_backward else 5
    monkeypatch.setitem(
        lowering.lowerings, op, lambda *args: genuine(*args[:at], args[at] * 1.03, *args[at + 1 :])
    )
    verdict = assay.check(Attention(device), inputs(device), mode=mode)
    assert wrong_findings(verdict) == [("compiled", "kernel", f"higher_order.{op.name()}")], (
        verdict.explanation
    )
