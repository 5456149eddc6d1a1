"""A formula for a gradient or a tangent is held to the derivative."""

from contextlib import contextmanager

import pytest
import torch
from planting import Program, batch, spoiled, wrong_findings
from torch.nn import functional

import assay
from assay.testing import assert_sound

pytestmark = pytest.mark.filterwarnings("ignore")


def train(body, dtype=torch.float32):
    return assay.check(Program(body).to(dtype), batch(dtype), mode="training", checks=["ops"])


@contextmanager
def formulas_of_sine(gain):
    class Sine(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            ctx.save_for_forward(x)
            with torch._C._AutoDispatchBelowAutograd():
                return x.sin()

        backward = jvp = staticmethod(lambda ctx, change: change * ctx.saved_tensors[0].cos() * gain)

    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("sin", Sine.apply, "AutogradCPU")
        yield


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_a_gradient_that_is_slightly_off_in_every_dtype_is_wrong(dtype):
    with formulas_of_sine(1):
        assert train(torch.sin, dtype)
    with formulas_of_sine(1.001):
        verdict = train(torch.sin, dtype)
    assert wrong_findings(verdict) == [("eager", "op", "aten.sin")]
    assert "gradient is not its derivative" in verdict.explanation


def test_a_tangent_that_is_slightly_off_is_wrong():
    def tangent(h):
        with torch.autograd.forward_ad.dual_level():
            dual = torch.autograd.forward_ad.make_dual(h, h + 1)
            return torch.autograd.forward_ad.unpack_dual(dual.sin().softmax(1)).tangent

    assert_sound(Program(tangent), batch(), checks=["ops"])
    with formulas_of_sine(1.001):
        verdict = assay.check(Program(tangent), batch(), checks=["ops"])
    assert wrong_findings(verdict) == [("eager", "op", "aten.sin")]
    assert "tangent is not its derivative" in verdict.explanation


def test_a_backward_kernel_that_is_wrong_in_every_dtype_is_one_finding():
    with spoiled("tanh_backward", lambda y: y * 1.01, dtypes=(torch.float32, torch.float64)):
        assert wrong_findings(train(torch.tanh)) == [("eager", "op", "aten.tanh_backward")]


def test_a_users_own_backward_gets_a_note():
    class Rounds(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.round())
        backward = staticmethod(lambda ctx, gradient: gradient)

    class Doubles(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x * 2)
        backward = staticmethod(lambda ctx, gradient: gradient * 2)

    verdict = train(lambda h: Doubles.apply(Rounds.apply(h)))
    assert verdict and "backward of Rounds is not" in verdict.explanation
    assert "Doubles" not in verdict.explanation


REPEATED = torch.tensor([0, 3, 3, 3, 5, 1, 1])
SOUND = {
    "padding": lambda h: functional.embedding(REPEATED, h, padding_idx=3),
    "frequency": lambda h: functional.embedding(REPEATED, h, scale_grad_by_freq=True),
    "bag": lambda h: functional.embedding_bag(REPEATED[None], h, padding_idx=1),
    "fake quantisation": lambda h: torch.fake_quantize_per_tensor_affine(h.float(), 0.01, 3, -128, 127),
    "repeated index": lambda h: h.index_put((REPEATED,), h[:7] * 0 + h[0]),
    "repeated scatter": lambda h: h.scatter(0, REPEATED[:, None].expand(7, 32), h[:1].repeat(7, 1)),
    "ctc": lambda h: functional.ctc_loss(
        h.float().view(8, 8, 32).log_softmax(2), torch.ones(8, 2).long(), [8] * 4 + [5] * 4, [2] * 8
    ),
    "overlapping windows": lambda h: functional.max_unpool1d(
        *functional.max_pool1d(h, 3, 1, return_indices=True), 3, 1
    ),
    "some NaN": lambda h: (h[:1] ** h[1:].abs(), h.sgn()),
    "cholesky": lambda h: torch.linalg.cholesky(h.float().T @ h.float()),
    "ties and kinks": lambda h: (
        h.round().relu().sort()[0],
        h.relu().sign(),
        h.relu().amax(0),
        h.relu().abs(),
    ),
    "masked softmax": lambda h: h.masked_fill(h > 1, -torch.inf).softmax(1),
    "dropout": lambda h: functional.dropout(h, 0.3),
    "in place on a view": lambda h: h[::2].mul_(3).t().unsqueeze_(0),
    "complex": lambda h: torch.fft.rfft(h.float()).exp().abs(),
    "transform": lambda h: torch.func.vmap(torch.func.grad(lambda row: row.sin().prod()))(h),
}


@pytest.mark.parametrize("name", SOUND)
def test_what_pytorch_does_on_purpose_passes(name):
    verdict = train(SOUND[name], torch.bfloat16)
    assert verdict, verdict.explanation
