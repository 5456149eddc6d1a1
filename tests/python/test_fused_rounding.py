"""Roundings that fused kernels really make, replayed against the Kernels check's envelope."""

import operator

import pytest
import torch

from assay import _native
from assay.adapter.ops import op_of
from assay.audit.claim import Claim
from assay.audit.lanes.evaluation import Evaluation
from assay.audit.oracle import Oracle
from assay.ir.fragment import Fragment, Node, Ref

aten, BF16, F32 = torch.ops.aten, torch.bfloat16, torch.float32
X, BIAS, BIASED, WIDE, STATISTICS, MEAN, CENTRED, RESULT = map(Ref, range(8))


def node(ref, target, args, *dtypes, **kwargs):
    return Node(ref.id, op_of(target), args, kwargs, dtypes)


def mean_after_centring():
    return Fragment(
        [X.id, BIAS.id],
        [
            node(BIASED, aten.add.Tensor, (X, BIAS), BF16),
            node(WIDE, torch.ops.prims.convert_element_type.default, (BIASED, F32), F32),
            node(STATISTICS, aten.var_mean.correction, (WIDE, [0]), F32, F32, correction=0),
            node(MEAN, operator.getitem, (STATISTICS, 1), F32),
            node(CENTRED, aten.sub.Tensor, (BIASED, MEAN), F32),
            node(RESULT, aten.mean.dim, (CENTRED, [0]), F32),
        ],
        [RESULT],
    )


@pytest.mark.parametrize(("fault", "outcome"), [(0, "sound"), (0.05, "wrong")])
def test_statistics_taken_before_a_value_is_rounded_for_its_store(fault, outcome):
    # Values on one grid plus one bias all round the same way, so the error does not average out.
    generator = torch.Generator().manual_seed(0)
    x, bias = (
        torch.randn(8000, 192, generator=generator).to(BF16),
        (torch.randn(192, generator=generator) / 20).to(BF16),
    )
    unrounded = x.float() + bias.float()
    observed = (unrounded.to(BF16).float() - unrounded.mean(0)).mean(0) + fault
    evaluation = Evaluation(mean_after_centring(), [x, bias], frozenset())
    claim = Claim(evaluation, [observed], _native.Scope.GENERATED_KERNEL)
    assert claim.judge(Oracle(torch.device("cpu"))).verdict.outcome.name.lower() == outcome


def exponentials_below_the_maximum():
    scores, mask, rounded, masked, largest, shifted, result = map(Ref, range(7))
    return Fragment(
        [scores.id, mask.id],
        [
            node(rounded, torch.ops.prims.convert_element_type.default, (scores, BF16), BF16),
            node(masked, aten.add.Tensor, (rounded, mask), F32),
            node(largest, aten.amax.default, (masked, [-1], True), F32),
            node(shifted, aten.sub.Tensor, (masked, largest), F32),
            node(result, aten.exp.default, (shifted,), F32),
        ],
        [result],
    )


@pytest.mark.parametrize(("gain", "outcome"), [(1, "sound"), (1.2, "wrong")])
def test_a_maximum_taken_before_a_value_is_rounded_for_its_store(gain, outcome):
    # Where one score stands far above the rest, no other rounding reaches its exponential.
    scores = torch.randn(500, 24, generator=torch.Generator().manual_seed(0))
    scores[:, 0] += 12
    mask = torch.zeros(24).index_fill(0, torch.arange(20, 24), torch.finfo(F32).min)
    observed = (scores.to(BF16) + mask - (scores + mask).amax(-1, True)).exp() * gain
    evaluation = Evaluation(exponentials_below_the_maximum(), [scores, mask], frozenset())
    claim = Claim(evaluation, [observed], _native.Scope.GENERATED_KERNEL)
    assert claim.judge(Oracle(torch.device("cpu"))).verdict.outcome.name.lower() == outcome
