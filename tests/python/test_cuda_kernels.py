"""Each CUDA kernel against its CPU twin."""

import pytest
import raw_kernels as raw
import torch

from assay import _native

pytestmark = pytest.mark.skipif(
    not (_native.built_with_cuda() and torch.cuda.is_available()), reason="needs a GPU and a build with CUDA"
)

# Less than a warp, less than the floor's sample, and several tiles for each block.
SHAPES = [(1, 1, 1, 1), (2, 3, 5, 7), (5, 67, 61, 59)]
ENVELOPE = {"relative": 1e-6, "sentinel": 1e4, "slack": 2.0, "clip": 3.0, "outlier": 4.0}
NOISES = [
    {"ulps": 1.0, "seed": 7},
    {"ulps": 2.0, "relative": 1e-3, "amplitude": -1.0, "keep_exact": True, "seed": 2**63 + 1},
    {"absolute": 1e-3},
    {"round": True},
]

every_layout = pytest.mark.parametrize("layout", raw.LAYOUTS.values(), ids=raw.LAYOUTS)
every_shape = pytest.mark.parametrize("shape", SHAPES, ids=str)


def on_both(function, *tensors):
    return function(*(t.cuda() for t in tensors)), function(*tensors)


def spread_of(shape):
    return (raw.normal(shape, 3, specials=True) * 1e-3).abs().nan_to_num(0, posinf=torch.inf)


def integers(shape, seed, dtype):
    return (raw.normal(shape, seed) * 0.4).round().long().to(dtype)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, *raw.FLOAT8])
def test_widens_every_bit_pattern(dtype):
    values = raw.every_value(dtype)
    target = torch.empty(values.shape, dtype=torch.float64, device="cuda")
    raw.assert_same_values(raw.widen(values.cuda(), target), values.double())


@every_layout
@every_shape
@pytest.mark.parametrize("dtype", raw.FLOATS)
def test_widen(layout, shape, dtype):
    values = raw.normal(shape, 0, specials=True).to(dtype)
    target = torch.zeros(shape, dtype=torch.float64, device="cuda")
    raw.assert_same_values(raw.widen(layout(values.cuda()), target), values.double())
    raw.assert_same_values(raw.widen(values.cuda(), layout(target.zero_())), values.double())


@every_layout
@every_shape
@pytest.mark.parametrize("dtype", raw.FLOATS[:5])
@pytest.mark.parametrize("noise", NOISES)
def test_perturb(layout, shape, dtype, noise):
    def in_place(values):
        lane = layout(values)
        return raw.perturb(lane, lane, dtype, **noise)

    def widening(values):
        return raw.perturb(layout(values.to(dtype)), torch.empty_like(values), dtype, **noise)

    values = raw.normal(shape, 0, specials=True)
    raw.assert_same_values(*on_both(in_place, values), rtol=1e-12)
    raw.assert_same_values(*on_both(widening, values.clamp(-100, 100).to(dtype).double()), rtol=1e-12)


@every_layout
@every_shape
@pytest.mark.parametrize("dtype", [torch.float64, *raw.INTEGERS])
def test_widen_spread(layout, shape, dtype):
    def widened(lane, exact, spread):
        return raw.widen_spread(layout(lane), exact, 0.5, spread.clone())

    floats = dtype == torch.float64
    lane, exact = (
        raw.normal(shape, s, specials=True) if floats else integers(shape, s, dtype) for s in (0, 1)
    )
    raw.assert_same_values(*on_both(widened, lane, exact, spread_of(shape)))


@every_layout
@every_shape
@pytest.mark.parametrize("dtype", raw.FLOATS + raw.INTEGERS)
@pytest.mark.parametrize("with_spread", [False, True])
def test_score(layout, shape, dtype, with_spread):
    def scored(observed, exact, spread):
        spread = spread if with_spread else None
        return [raw.score(layout(observed), e, spread, **ENVELOPE) for e in (exact, layout(exact))]

    if dtype.is_floating_point:
        exact = raw.normal(shape, 0, specials=True)
        observed = torch.where(raw.normal(shape, 1) > 3, exact.roll(1).clamp(-9, 9), exact * 1.01).to(dtype)
    else:
        observed, exact = integers(shape, 0, dtype), integers(shape, 1, dtype)
    for on_gpu, on_cpu in zip(*on_both(scored, observed, exact, spread_of(shape)), strict=True):
        assert on_gpu == pytest.approx(on_cpu, rel=1e-9, abs=1e-6)


def test_score_of_a_broadcast_tensor_of_sentinels_adds_to_the_sums():
    def twice(exact):
        sums = exact.new_zeros(len(raw.SUMS))
        for _ in range(2):
            raw.score_into(sums, exact.float().expand(300, -1), exact.expand(300, -1), None, **ENVELOPE)
        return sums

    raw.assert_same_values(*on_both(twice, 1e6 + raw.normal((1, 77), 0)), rtol=1e-9)


def test_runs_on_the_given_stream_without_waiting():
    values = torch.zeros(1 << 20, device="cuda")
    lane = raw.widen(values, torch.empty_like(values, dtype=torch.float64))
    sums = raw.score_into(lane.new_zeros(len(raw.SUMS)), values, lane, None)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()), torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        # Capture fails on a wait, an allocation or a launch on the default stream.
        raw.score_into(sums.zero_(), values, raw.widen(values, lane), None)
    values.fill_(3)
    graph.replay()
    assert sums[raw.SUMS.index("nonzero")].item() == values.numel()


def test_counts_past_four_billion_elements():
    exact = torch.ones(3, 1, dtype=torch.float64, device="cuda").expand(3, 1_500_000_001)
    observed = torch.tensor([[1.0], [1.0], [torch.nan]], device="cuda").expand_as(exact)
    sums = raw.score(observed, exact, None)
    assert (sums["judged"], sums["mismatches"]) == (exact.numel(), exact.shape[1])


@every_layout
@pytest.mark.parametrize("dtype", [*raw.FLOATS[:4], torch.int64, torch.bool])
@pytest.mark.parametrize("rule", [{}, {"tolerance": 0.01}, {"iou_threshold": 0.9}])
@pytest.mark.parametrize("error", [0.0, 1e-3, 0.5])
def test_upstream_rule(layout, dtype, rule, error):
    def status(eager, compiled, fp64):
        return raw.upstream_status([eager] * 2, [eager, layout(compiled)], [fp64] * 2, **rule)

    fp64 = raw.normal(SHAPES[-1], 0).relu()
    compiled = (fp64 + error * raw.normal(SHAPES[-1], 1)).to(dtype)
    on_gpu, on_cpu = on_both(status, fp64.to(dtype), compiled, fp64)
    assert on_gpu == on_cpu
