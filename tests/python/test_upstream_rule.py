"""Assay's version of upstream's pass rule against the original."""

import collections
import random

import pytest
import raw_kernels as raw
import torch
from torch._dynamo.utils import same

SHAPES = [(), (0,), (7,), (10,), (11,), (500,), (501,), (999,), (1000,), (40, 30, 1, 1), (4, 30, 3, 4)]
DTYPES = [torch.float64, torch.float32, torch.float16, torch.bfloat16, torch.int64, torch.bool]


def upstream(eager, compiled, fp64, folded_convolution=False, **rule):
    """Whether the tensors pass, and what is logged first."""
    lines = []
    try:
        passed = same(
            eager,
            compiled,
            fp64,
            tol=rule.get("tolerance", 1e-4),
            cos_similarity=rule.get("cosine", False),
            equal_nan=rule.get("equal_nan", True),
            use_larger_multiplier_for_smaller_tensor=rule.get("larger_multiplier", False),
            force_max_multiplier=folded_convolution,
            use_iou_for_bool=rule.get("iou_threshold", 0) > 0,
            iou_threshold=rule.get("iou_threshold", 0),
            log_error=lambda text, *values: lines.append(text % values),
        )
    except RuntimeError:
        passed = False
    return passed, "".join(lines[:1])


def draw_tensors(rng):
    shape, dtype = rng.choice(SHAPES), rng.choice(DTYPES)
    fp64, eager_noise, compiled_noise = (raw.normal(shape, rng.getrandbits(32)) for _ in range(3))
    level = rng.choice([0, 1e-4, 1e-2, 0.1])
    eager = fp64 + level * eager_noise
    compiled = fp64 + level * rng.choice([0, 1, 1.9, 2.2, 2.9, 3.3, 7, 9, 12]) * compiled_noise
    if not dtype.is_floating_point:
        return (eager * 3).long().to(dtype), (compiled * 3).long().to(dtype), None
    for tensor in (eager, compiled, fp64):
        if rng.random() < 0.15:
            tensor.view(-1)[:1] = rng.choice([torch.nan, torch.nan, torch.inf, -torch.inf])
    return eager.to(dtype), compiled.to(dtype), rng.choice([fp64] * 6 + [None])


def test_agrees_on_random_tensors_and_rules():
    rng = random.Random(0)
    outcomes = collections.Counter()
    for trial in range(3000):
        eager, compiled, fp64 = draw_tensors(rng)
        rule = {
            "tolerance": rng.choice([0, 1e-4, 1e-3, 1e-2, 2e-2, 8e-2]),
            "cosine": rng.random() < 0.2,
            "equal_nan": rng.random() < 0.7,
            "larger_multiplier": rng.random() < 0.3,
            "folded_convolution": rng.random() < 0.1,
            "iou_threshold": rng.choice([0, 0.95, 0.99]),
        }
        passed, line = upstream(eager, compiled, fp64, **rule)
        status, detail = raw.upstream_status([eager], [compiled], [fp64], **rule)
        assert status == ("pass" if passed else "fail_accuracy"), (trial, rule, line, detail)
        if line.startswith(("RMSE", "Accuracy failed")):
            assert detail == f"output0: {line}", trial
        outcomes[status] += 1
    assert min(outcomes["pass"], outcomes["fail_accuracy"]) > 500


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_rounds_the_tolerance_as_pytorch_does(dtype):
    values = raw.normal((1500,), 0)
    tolerance = 2**-4
    near_the_limit = values + tolerance * (1 + values.abs()) * (1 + 0.01 * raw.normal((1500,), 1))
    for eager, compiled in zip(near_the_limit.to(dtype), values.to(dtype), strict=True):
        status, _ = raw.upstream_status([eager], [compiled], [None], tolerance=tolerance)
        assert (status == "pass") == upstream(eager, compiled, None, tolerance=tolerance)[0]


@pytest.mark.parametrize(
    "compiled",
    [torch.ones(3), torch.ones(4, 1, 3), torch.ones(2, 2), torch.ones(2, 3).half(), torch.zeros(1)],
)
def test_agrees_on_other_shapes_and_dtypes(compiled):
    eager = torch.ones(2, 3)
    status, _ = raw.upstream_status([eager], [compiled], [eager.double()])
    assert (status == "pass") == upstream(eager, compiled, eager.double())[0]


def test_names_the_first_failure():
    good, bad = torch.ones(4), torch.zeros(4)
    status, detail = raw.upstream_status([good] * 3, [good, bad, bad.half()], [good.double()] * 3)
    assert status == "fail_accuracy"
    assert detail.startswith("output1: RMSE (res-fp64): 1.00000, (ref-fp64): 0.00000")
