"""A random draw or an op with no reference leaves nothing before or after it unjudged."""

import numpy as np
import pytest
import torch
from planting import Program, batch, gaps, in_a_pass, quadruple_halves, spoiled, wrong_findings
from torch.nn import functional

import assay
from assay.testing import assert_sound

pytestmark = pytest.mark.filterwarnings("ignore")


@torch.library.custom_op("cuts::opaque", mutates_args=())
def opaque(x: torch.Tensor) -> torch.Tensor:
    return torch.from_numpy(np.tanh(x.numpy()))


@torch.library.custom_op("cuts::rms_norm", mutates_args=())
def rms_norm(x: torch.Tensor) -> torch.Tensor:
    """It shares only its name with ATen's."""
    return x.tanh() + 1


opaque.register_fake(torch.empty_like)
rms_norm.register_fake(torch.empty_like)


def drop_path(h):
    return h * h.new_empty(len(h), 1).bernoulli_(0.8) / 0.8


def sample(h):
    return h + h.gather(1, torch.multinomial(h.softmax(1), 1)) + torch.randn_like(h)


def every_draw(h):
    return sample(drop_path(functional.dropout(functional.dropout(h, 0.2).sin(), 0.2)))


def test_a_program_with_draws_is_judged_whole():
    verdict = assert_sound(Program(lambda h: every_draw(h).tanh()), batch(), mode="training")
    assert set(verdict.coverage) == {"ops", "kernels", "rewrites", "program"}


@pytest.mark.parametrize(
    "body",
    [lambda h: every_draw(h) * 0.5, lambda h: opaque(h) * 0.5, lambda h: opaque(h * 0.5)],
    ids=["behind draws", "behind an opaque op", "before an opaque op"],
)
def test_a_faulty_rewrite_is_named_beside_a_cut_point(body):
    with in_a_pass(quadruple_halves):
        verdict = assay.check(Program(body), batch())
    assert wrong_findings(verdict) == [("compiled", "graph_pass", "aten.mul")]


def test_an_opaque_op_is_all_that_is_unchecked():
    verdict = assay.check(Program(lambda h: opaque(h).sin()), batch(), backend="aot_eager")
    assert gaps(verdict) == {("opaque", "cuts.opaque")}
    assert all(judged == total for judged, total in map(verdict.coverage.get, ("rewrites", "program")))


def test_a_custom_op_in_pytorch_ops_is_judged_through_them():
    assert_sound(Program(rms_norm), batch())
    with spoiled("tanh", lambda y: y * 1.001):
        assert wrong_findings(assay.check(Program(rms_norm), batch())) == [("eager", "op", "aten.tanh")]


@torch.library.custom_op("cuts::widened", mutates_args=())
def widened(x: torch.Tensor) -> torch.Tensor:
    return x.float().t().reshape(-1).exp()


def test_casts_and_reshapes_that_copy_inside_a_custom_op_are_judged():
    with spoiled("_to_copy", lambda y: y + y, dtypes=[torch.float32]):
        verdict = assay.check(widened, batch(torch.bfloat16), checks=["ops"])
    assert wrong_findings(verdict) == [("eager", "op", "aten._to_copy")]
    assert verdict.coverage["ops"] == (3, 3)


def test_a_draw_outside_its_support_is_wrong():
    chances = torch.eye(32)[:16]
    with spoiled("multinomial", lambda y: y + 1, dtypes=[torch.int64]):
        verdict = assay.check(Program(lambda h: torch.multinomial(chances, 1)), batch(), checks=["ops"])
    assert wrong_findings(verdict) == [("eager", "op", "aten.multinomial")]
