"""Properties of the native generator of sizes, layouts and values."""

import math
import random

import numpy as np
import pytest

from assay import _native
from assay._native import Arrangement, CallForm, CallOperand, Destination, Domain, Filling, SampleId

DESTINATIONS = list(Destination)


def calls(*operands, count=400, attempt=0, seed=7, refuses_misfits=False):
    form = CallForm(list(operands), DESTINATIONS, False, refuses_misfits)
    return [_native.vary(form, SampleId(seed, number, attempt)) for number in range(count) if number % 16]


def free(*shape):
    return CallOperand(shape, Domain(), False)


def shapes(call):
    return [operand.placement.shape for operand in call.operands]


def addresses(placement):
    found = np.array(placement.offset)
    for size, stride in zip(placement.shape, placement.strides, strict=True):
        found = found[..., None] + np.arange(size) * stride
    return found.ravel()


def values(filling, count=200, seed=0, **limits):
    domain = Domain()
    for name, limit in limits.items():
        setattr(domain, name, limit)
    return np.frombuffer(_native.draw_values(domain, filling, count, seed))


def test_every_tensor_lies_inside_its_storage_and_only_an_expanded_one_overlaps():
    dice, seen = random.Random(0), set()
    for seed in range(30):
        shape = [dice.randint(0, 6) for _ in range(dice.randint(0, 5))]
        for call in calls(free(*shape), count=24, seed=seed):
            placement = call.operands[0].placement
            used = addresses(placement)
            seen.add(placement.arrangement)
            assert all(used < placement.storage)
            if used.size:
                assert (np.unique(used).size < used.size) == (placement.arrangement is Arrangement.EXPANDED)
            if used.size and call.destination is Destination.IN_PLACE:
                assert placement.arrangement is not Arrangement.EXPANDED
                assert used.min() >= 64 and placement.storage - used.max() > 64
    assert seen == set(Arrangement)


def test_sizes_reach_the_edges_and_operands_still_agree():
    varied = calls(free(5), free(5), count=1000)
    assert all(first == second for first, second in map(shapes, varied))
    assert {call.extent for call in varied} >= {0, 1, 15, 16, 17, 33, 1025, 65537}


def test_an_index_keeps_its_shape_and_values_and_its_target_only_grows():
    varied = calls(free(20, 10), CallOperand([3], None, True))
    assert all(shapes(call)[1] == [3] and call.operands[1].filling is None for call in varied)
    assert all(rows >= 20 and columns >= 10 for (rows, columns), _ in map(shapes, varied))
    assert any(call.extent > 20 for call in varied)


def test_a_structured_operand_fixes_the_sizes_that_it_shares():
    assert all(shapes(call) == [[5, 5]] * 2 for call in calls(CallOperand([5, 5], None, False), free(5, 5)))


def test_the_last_attempt_is_the_form_as_given():
    for call in calls(free(5, 5), attempt=_native.VARIATION_ATTEMPTS - 1, count=20):
        operand = call.operands[0]
        assert (operand.placement, operand.filling, call.destination) == (None, None, Destination.FRESH)


def test_every_form_comes_before_any_repeats():
    assert sorted(_native.form_of_sample(SampleId(3, n, 0), [2] * 11) for n in range(11, 22)) == list(
        range(11)
    )


@pytest.mark.parametrize("filling", Filling)
def test_values_stay_in_their_domain(filling):
    dice = random.Random(1)
    for seed in range(50):
        low = dice.randint(-20, 20)
        high = low + dice.randint(2, 30)
        real = values(filling, seed=seed, low=low, high=high)
        assert all((low <= real) & (real <= high))
        whole = values(
            filling, seed=seed, is_whole=True, excludes_zero=True, lowest=-128, largest=127, smallest_normal=1
        )
        assert all((whole != 0) & (whole == np.floor(whole)) & (abs(whole) <= 127))


def test_each_filling_is_what_it_says():
    assert abs(values(Filling.TINY)).max() < 0.01 < 100 < abs(values(Filling.HUGE)).max() < math.inf
    assert np.unique(values(Filling.TIED)).size <= 4
    assert values(Filling.ONE_SIGN).min() > 0
    assert 1 <= (~np.isfinite(values(Filling.NON_FINITE))).sum() <= 3


def test_a_scalar_form_comes_only_once():
    forms = [_native.form_of_sample(SampleId(3, n, 0), [1, 20, 0, 400]) for n in range(40)]
    assert (forms.count(0), forms.count(2)) == (1, 1)


def test_a_products_inner_axis_grows_in_both_factors_alone():
    varied = map(shapes, calls(free(10, 5, 10), free(10, 10, 5), refuses_misfits=True))
    assert any(a == [10, 5, b[1]] and b == [10, a[2], 5] and a[2] > 100 for a, b in varied)


def test_an_axis_never_becomes_one_in_only_some_operands():
    varied = calls(free(7, 5), free(5), count=2000, attempt=2, refuses_misfits=True)
    assert all((x[1] == 1) == (w == [1]) for x, w in map(shapes, varied))


def test_an_index_that_may_repeat_grows_and_reaches_far():
    varied = calls(free(20, 10), CallOperand([3], None, True, repeats=True))
    assert any(shapes(call)[1][0] > 1000 for call in varied)
    assert any(call.operands[1].index_bound > 1000 for call in varied)


def test_what_an_op_overwrites_is_never_expanded():
    varied = calls(free(6, 5), CallOperand([5], Domain(), False, is_written=True))
    assert all(call.operands[1].placement.arrangement is not Arrangement.EXPANDED for call in varied)
