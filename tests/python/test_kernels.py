"""The CPU kernels against PyTorch's own conversions, through DLPack."""

import pytest
import raw_kernels as raw
import torch


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, *raw.FLOAT8])
def test_widens_every_bit_pattern(dtype):
    values = raw.every_value(dtype)
    raw.assert_same_values(raw.widen(values, torch.empty_like(values, dtype=torch.float64)), values.double())


@pytest.mark.parametrize("source_layout", raw.LAYOUTS)
@pytest.mark.parametrize("target_layout", raw.LAYOUTS)
def test_widens_between_layouts(source_layout, target_layout):
    values = raw.normal((3, 37, 19, 21), 0, specials=True).bfloat16()
    target = raw.LAYOUTS[target_layout](torch.zeros(values.shape, dtype=torch.float64))
    raw.assert_same_values(raw.widen(raw.LAYOUTS[source_layout](values), target), values.double())


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.float8_e5m2])
def test_true_rounding_is_pytorchs(dtype):
    # PyTorch narrows through float32, so only float32 values are rounded once.
    values = (raw.normal((20000,), 1, specials=True) * 10 ** (3 * raw.normal((20000,), 2))).float()
    values[:1000] = torch.arange(2000, 3000)  # many ties
    rounded = raw.perturb(values, torch.empty_like(values, dtype=torch.float64), dtype, round=True)
    raw.assert_same_values(rounded, values.to(dtype).double())


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16, torch.float8_e5m2])
@pytest.mark.parametrize("exact_layout", ["contiguous", "channels_last"])
def test_scores_do_not_depend_on_the_observed_layout(dtype, exact_layout):
    exact = raw.LAYOUTS[exact_layout](raw.normal((3, 37, 19, 21), 0))
    observed = (exact * 1.01).to(dtype)
    first, *others = (raw.score(lay_out(observed), exact, None) for lay_out in raw.LAYOUTS.values())
    assert first["squares"] > 0
    assert others == [first] * len(others)


@pytest.mark.parametrize("dtype", raw.INTEGERS)
def test_counts_integer_mismatches(dtype):
    exact = (torch.arange(1000) % 2).to(dtype)
    observed = exact.clone()
    observed[[1, 501, 999]] = 0
    sums = raw.score(observed, exact, None)
    assert (sums["judged"], sums["mismatches"]) == (1000, 3)


def test_takes_scalars_and_empty_tensors():
    one = torch.tensor(1.5, dtype=torch.float64)
    assert raw.score(one.float(), one, None)["judged"] == 1
    assert raw.score(one.float().expand(0, 3), one.expand(0, 3), None)["judged"] == 0


def test_refuses_what_it_cannot_read():
    target = torch.zeros(2, dtype=torch.float64)
    with pytest.raises(ValueError, match="one shape"):
        raw.widen(torch.zeros(3), target)
    with pytest.raises(ValueError, match="unsupported DLPack dtype"):
        raw.widen(torch.zeros(2, dtype=torch.complex64), target)
