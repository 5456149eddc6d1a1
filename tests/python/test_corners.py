"""Single ops on awkward values: what is sound there, each beside a fault that must still be caught."""

import pytest
import torch
import torch.nn.functional as F
from planting import spoiled, wrong_findings

import assay

pytestmark = pytest.mark.filterwarnings("ignore")
INF, NAN = torch.inf, torch.nan


def noise(*shape, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(dtype)


def check(function, *inputs, **options):
    return assay.check(function, inputs, checks=["ops"], **options)


def transform(x):
    return torch.view_as_real(torch.fft.rfftn(x))


def nearest(image, grid):
    return F.grid_sample(image, grid, mode="nearest", align_corners=False)


def truncated(x, y):
    return torch.div(x, y, rounding_mode="trunc")


def mean_of_bytes(x):
    return x.scatter_reduce(0, torch.zeros(len(x), dtype=torch.int64), x, "mean", include_self=False)


def normalised(x, weight):
    return F.layer_norm(x, x.shape[-1:], weight)


# A program, its inputs, and an op in it that a fault can spoil.
CORNERS = {
    "one large frequency": (transform, [noise(1024, 6, 7) / 4 + 8], "_fft_r2c"),
    "coordinates near a pixel's edge": (
        nearest,
        [noise(2, 3, 4, 20), noise(2, 9, 9, 2) * 1e-9],
        None,
    ),
    "a tie after scaling": (lambda x: x.round(decimals=3), [noise(65536) * 5], "round.decimals"),
    "a quotient that rounds up": (
        truncated,
        [torch.tensor([1, 1, INF, 7000]), torch.tensor([0.1, 0, 2, 3])],
        "div.Tensor_mode",
    ),
    "an infinite weight": (
        normalised,
        [torch.tensor([[1, INF, 2], [1, 5, 3]]), torch.tensor([1, 2, -INF])],
        None,
    ),
    "a norm of two elements": (normalised, [noise(32768, 2) * 5, torch.ones(2)], None),
    "whole numbers that float32 rounds": (
        torch.cos,
        [torch.tensor([2**30 + 1, 3, -5], dtype=torch.int32)],
        None,
    ),
    "a complex product that cancels": (
        torch.mul,
        [*noise(2, 4096, dtype=torch.complex64) + (1000 + 1000j)],
        None,
    ),
    "a determinant's own factors": (
        lambda x, out: torch.linalg.det(x[::2, ::2], out=out),
        [noise(10, 10), torch.empty(())],
        None,
    ),
    "a floored mean": (mean_of_bytes, [torch.tensor([-4, -5], dtype=torch.int8)], None),
    "statistics of nothing": (lambda x: (F.group_norm(x, 2), x.sum()), [torch.empty(2, 0, 3)], None),
    "a long running product": (lambda x: x.cumprod(0), [1 + noise(2**17) / 1000], "cumprod"),
}


@pytest.mark.parametrize("corner", CORNERS)
def test_a_sound_op_passes(corner):
    function, inputs, _ = CORNERS[corner]
    verdict = check(function, *inputs)
    assert verdict.status == "pass", verdict.explanation


@pytest.mark.parametrize("corner", [name for name, (*_, op) in CORNERS.items() if op])
def test_a_fault_in_the_same_corner_is_wrong(corner):
    function, inputs, op = CORNERS[corner]
    with spoiled(op, lambda result: result * 1.03, (torch.float32, torch.complex64)):
        assert ("eager", "op", f"aten.{op.partition('.')[0]}") in wrong_findings(check(function, *inputs))


def test_an_answer_that_is_a_python_number_is_judged():
    x = noise(40)
    y = torch.cat([x[:-1], x[:1]])
    assert check(lambda x, y: (torch.equal(x, y), torch.allclose(x, y), x[3].item()), x, y).status == "pass"
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("equal", lambda a, b: bool((a[:32] == b[:32]).all()), "CPU", allow_override=True)
        assert wrong_findings(check(torch.equal, x, y)) == [("eager", "op", "aten.equal")]


def test_a_gradient_that_overflows_beside_an_expanded_operand_is_still_checked():
    weight = torch.tensor([0.5]).expand(4)
    verdict = check(torch.lerp, torch.tensor([1, 2, INF, 3]), noise(4), weight, mode="training")
    assert verdict.status == "pass", verdict.explanation


def test_the_derivative_of_a_formula_that_cancels_is_held_to_its_absolute_accuracy():
    x = torch.tensor([-7.37, -6.93], dtype=torch.float64)
    verdict = check(lambda x: F.gelu(x, approximate="tanh"), x, mode="training")
    assert verdict.status == "pass", verdict.explanation


def test_a_second_opinion_that_cancels_blames_nothing():
    x, y = torch.full((3,), 7.5), torch.full((3,), 7.5)
    verdict = check(lambda x: F.soft_margin_loss(x, y, reduction="none"), x, mode="training")
    assert verdict.status == "pass", verdict.explanation


def test_a_stored_number_may_be_folded_in_the_dtype_that_stores_it():
    x = noise(7, 7, dtype=torch.bfloat16)
    verdict = assay.check(lambda x, mask: x.masked_fill(mask, 0.1), (x, x > 0))
    assert verdict.status == "pass", verdict.explanation
