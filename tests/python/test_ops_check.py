"""The eager side, through the Python API."""

import itertools
import random

import numpy as np
import pytest
import torch
from planting import Program, batch, spoiled, wrong_findings
from torch import nn
from torch.nn import functional

import assay
from assay.testing import assert_sound

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def check_ops(module, inputs, **options):
    return assay.check(module, inputs, checks=["ops"], **options)


def truncate(result):
    return result.view(torch.int16).sub(result.view(torch.int16) % 2).view(result.dtype)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda y: (y.float() * 1.01).to(y.dtype),
        truncate,
        lambda y: y.index_put((torch.tensor(3), torch.tensor(5)), y.new_tensor(2)),
        lambda y: y.index_put((torch.tensor(3), torch.tensor(5)), y.new_tensor(torch.nan)),
    ],
    ids=["gain", "truncation", "one element", "nan"],
)
def test_a_small_fault_in_bfloat16_is_blamed_on_its_op(spoil):
    with spoiled("tanh", spoil):
        verdict = check_ops(Program(lambda h: h.tanh().sum(1)).bfloat16(), batch(torch.bfloat16, 512))
    assert wrong_findings(verdict) == [("eager", "op", "aten.tanh")]


def test_a_backward_fault_has_the_module_of_its_forward():
    module = nn.Sequential(nn.Linear(32, 32), nn.GELU(), nn.Linear(32, 4))
    with spoiled("gelu_backward", lambda y: y * 1.001):
        assert check_ops(module, batch())
        (finding,) = check_ops(module, batch(), mode="training").findings
    assert (finding.ops, finding.module) == (("aten.gelu_backward",), "1")


@pytest.mark.parametrize(("op", "body"), [("gelu", functional.gelu), ("tanh", torch.tanh)])
def test_a_kernel_that_is_wrong_in_float64_too_gets_a_second_opinion(op, body):
    with spoiled(op, lambda y: y * 1.001, dtypes=(torch.float32, torch.float64)):
        assert wrong_findings(check_ops(Program(body), batch())) == [("eager", "op", f"aten.{op}")]


def test_a_wrong_integer_is_caught():
    with spoiled("argmax", lambda y: y.roll(1), dtypes=(torch.int64,)):
        verdict = check_ops(Program(lambda h: h.argmax(1)), batch())
    assert wrong_findings(verdict) == [("eager", "op", "aten.argmax")]


def test_an_intermittent_fault_says_how_often():
    calls = itertools.count()
    with spoiled("tanh", lambda y: y + next(calls) % 2):
        verdict = check_ops(Program(torch.tanh), batch())
    assert wrong_findings(verdict) == [("eager", "op", "aten.tanh")]
    assert " of 5 " in verdict.explanation


def test_a_result_that_varies_within_rounding_passes_with_a_note():
    calls = itertools.count()
    with spoiled("tanh", lambda y: y * (1 + 2**-23 * (next(calls) % 5))):
        verdict = assert_sound(Program(torch.tanh), batch(), checks=["ops"])
    assert "vary from run to run" in verdict.explanation


@pytest.mark.parametrize(
    "body",
    [
        lambda h: torch.mul(h, h + 1, out=h),
        lambda h: h.add_(h),
        lambda h: torch.fft.fft(h).conj().abs(),
        lambda h: functional.ctc_loss(
            h.view(8, 8, 32).log_softmax(2), torch.ones(8, 2).long(), [8] * 8, [2] * 8
        ),
        lambda h: torch.nan_to_num(h / 0),
        lambda h: functional.pad(h[None], (2, 2), mode="circular"),
        lambda h: (h > 0).long() / 3,
    ],
    ids=["out", "self", "complex", "scratch", "limits", "empty", "integers"],
)
def test_unusual_calls_are_judged_sound(body):
    judged, total = assert_sound(Program(body), batch(), checks=["ops"]).coverage["ops"]
    assert judged == total


def test_what_has_no_reference_is_not_passed():
    verdict = check_ops(Program(lambda h: h.nextafter(h)), batch())
    assert (verdict.status, verdict.coverage["ops"]) == ("inconclusive", (1, 2))


def test_assert_sound_fails_with_the_explanation():
    with (
        spoiled("tanh", lambda y: y + 1),
        pytest.raises(AssertionError, match=r"tanh[\s\S]*test_ops_check.py:\d+"),
    ):
        assert_sound(Program(lambda h: h.tanh()), batch(), checks=["ops"])


def test_an_unknown_option_names_the_nearest():
    with pytest.raises(ValueError, match="unknown backend 'inducter'; did you mean 'inductor'"):
        assay.check(Program(torch.tanh), batch(), backend="inducter")


def test_the_module_and_global_state_are_left_as_found():
    module = nn.Sequential(nn.Linear(32, 8), nn.BatchNorm1d(8), nn.Dropout())

    def state():
        return (
            [tensor.tolist() for tensor in module.state_dict().values()],
            [parameter.grad for parameter in module.parameters()],
            (torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1].tolist()),
            (torch.get_default_dtype(), torch.is_grad_enabled(), torch.backends.cudnn.allow_tf32),
            [config.get_config_copy() for config in (torch._inductor.config, torch._functorch.config)],
            (torch._inductor.graph.GraphLowering.run_node, torch._dynamo.config.recompile_limit),
        )

    assert_sound(module, batch(), backend="eager")  # PyTorch imports much of itself on first use
    before = state()
    assert_sound(module, batch(), mode="training", backend="aot_eager")
    assert state() == before
