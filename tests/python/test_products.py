"""Quantised and grouped products: sound calls pass with nothing unchecked, and small faults are caught."""

import itertools
from contextlib import nullcontext

import pytest
import quantised as q
import torch
from planting import wrong_findings
from quantised import FP8, fp8, given_other_arguments, kernel
from torch import nn

import assay

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
aten, BF16 = torch.ops.aten, torch.bfloat16
needs_hopper = pytest.mark.skipif(
    not torch.cuda.is_available() or torch.cuda.get_device_capability()[0] != 9, reason="no Hopper GPU"
)
CUDA = pytest.param("cuda", marks=needs_hopper)
DEVICES = ["cpu", CUDA]


class Calling(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args):
        return self.function(*args)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def check(function, *inputs, device="cpu", checks=("ops",), **options):
    return assay.check(Calling(function), tuple(x.to(device) for x in inputs), checks=checks, **options)


def assert_passes(verdict):
    assert verdict and not verdict.unchecked, verdict.explanation


def assert_blames(verdict, op):
    assert wrong_findings(verdict) == [("eager", "op", f"aten.{op}")], verdict.explanation


def spoiling(position, spoil):
    return lambda *args: (*args[:position], spoil(args[position].clone()), *args[position + 1 :])


def one_element(change):
    def spoil(x):
        x[(1,) * x.dim()] = change(x[(1,) * x.dim()])
        return x

    return spoil


def tensor_scaled(terms=256, rows=64, **how):
    return fp8(rows, terms, **how), fp8(rows, terms, **how).t(), torch.tensor(0.003), torch.tensor(0.002)


def row_scaled(terms=256):
    return *tensor_scaled(terms)[:2], torch.rand(64, 1) / 99 + 0.001, torch.rand(1, 64) / 99 + 0.001


def scaled_mm(dtype=BF16, **options):
    return lambda *operands: torch._scaled_mm(*operands, out_dtype=dtype, **options)


def scaled_mm_v2(left, right, swizzle=0, dtype=BF16):
    return lambda a, b, sa, sb: torch._scaled_mm_v2(
        a, b, [sa], [left], [swizzle], [sb], [right], [swizzle], None, dtype
    )


FP8_CALLS = {
    "tensor": lambda: (scaled_mm(), *tensor_scaled()),
    "float32": lambda: (scaled_mm(torch.float32), *tensor_scaled()),
    "fp8 result": lambda: (scaled_mm(FP8), *tensor_scaled()),
    "row": lambda: (scaled_mm(), *row_scaled()),
    "bias": lambda: (scaled_mm(), *row_scaled(), torch.randn(64).bfloat16()),
    "e5m2": lambda: (scaled_mm(), fp8(64, 256, dtype=torch.float8_e5m2), *tensor_scaled()[1:]),
    "out": lambda: (lambda *x: scaled_mm(torch.float32, out=x[2].new_empty(64, 64))(*x), *tensor_scaled()),
    "v2 tensor": lambda: (scaled_mm_v2(q.TENSOR, q.TENSOR), *tensor_scaled()),
    "v2 row": lambda: (scaled_mm_v2(q.ROW, q.ROW), *row_scaled()),
}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("form", FP8_CALLS)
def test_a_sound_fp8_product_passes(form, device):
    if form.startswith("v2") and not torch._C._dispatch_has_kernel_for_dispatch_key(
        "aten::_scaled_mm_v2", device.upper()
    ):
        pytest.skip("this PyTorch has no such kernel")
    assert_passes(check(*FP8_CALLS[form](), device=device))


@pytest.mark.skipif(torch.__version__ < "2.13", reason="oneDNN may refuse them")
def test_fnuz_operands_pass():
    assert_passes(check(scaled_mm(), *tensor_scaled(dtype=torch.float8_e4m3fnuz)))


def test_the_scale_of_an_fp8_result_counts():
    def product(*operands):
        return torch._scaled_mm(*operands, scale_result=torch.tensor(4.0), out_dtype=FP8)

    assert_passes(check(product, *tensor_scaled()))
    with given_other_arguments("_scaled_mm", spoiling(5, torch.ones_like)):
        assert_blames(check(product, *tensor_scaled()), "_scaled_mm")


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("dtype", "fast"), [(BF16, False), (BF16, True), (torch.float32, True)])
@pytest.mark.parametrize("gain", [0.99, 1.01])
def test_a_scale_that_is_one_percent_off_is_wrong(device, dtype, fast, gain):
    with given_other_arguments("_scaled_mm", spoiling(2, lambda scale: scale * gain), device):
        verdict = check(scaled_mm(dtype, use_fast_accum=fast), *tensor_scaled(4096), device=device)
    assert_blames(verdict, "_scaled_mm")


def as_hopper(gain=1):
    def product(a, b, sa, sb, bias=None, scale_result=None, out_dtype=None, use_fast_accum=False):
        return (q.hopper_sums(a, b, len(b)) * sa * sb * gain).to(out_dtype)

    return kernel("_scaled_mm", product)


@pytest.mark.parametrize(("draw", "gain"), [(torch.randn, 0.99), (torch.rand, 0.95)])
def test_a_short_accumulator_is_imprecise_only_where_it_was_asked_for(draw, gain):
    """Positive terms lose 1.5% to it, which hides a smaller fault."""
    operands = tensor_scaled(1024, 32, draw=draw)
    with as_hopper():
        verdict = check(scaled_mm(torch.float32, use_fast_accum=True), *operands)
        assert_blames(check(scaled_mm(torch.float32), *operands), "_scaled_mm")
    assert_passes(verdict)
    assert [finding.grade for finding in verdict.findings] == ["imprecise"]
    assert "fast accumulation" in verdict.explanation
    with as_hopper(gain):
        assert_blames(check(scaled_mm(use_fast_accum=True), *operands), "_scaled_mm")


@needs_hopper
@pytest.mark.parametrize("draw", [torch.randn, torch.rand])
@pytest.mark.parametrize("terms", [32, 1024, 16384])
@pytest.mark.parametrize(("dtype", "fast"), list(itertools.product([BF16, torch.float32], [False, True])))
def test_tensor_cores_are_never_wrong(draw, terms, dtype, fast):
    operands = tensor_scaled(terms, 256, draw=draw)
    assert_passes(check(scaled_mm(dtype, use_fast_accum=fast), *operands, device="cuda"))


def standing_in(op, result, device="cpu"):
    """On the CPU, a kernel that gives a result worked out from the operands before they were packed."""
    return kernel(op, lambda *args: result.clone()) if device == "cpu" else nullcontext()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("op", ["_scaled_mm", "_scaled_mm_v2"])
@pytest.mark.parametrize("heights", [(1, 1), (1, 128), (128, 1)])
def test_scales_for_blocks_of_128(device, op, heights):
    is_new = op.endswith("v2")
    terms = 640 if is_new else 512
    data = fp8(256, terms), fp8(384, terms)
    grids = [
        torch.rand(len(x) // height, terms // 128) + 0.5 for x, height in zip(data, heights, strict=True)
    ]

    def result():
        a, b = (
            x.double() * grid.repeat_interleave(height, 0).repeat_interleave(128, 1)
            for x, grid, height in zip(data, grids, heights, strict=True)
        )
        return (a @ b.t()).bfloat16()

    def laid_out(grid, height):
        if height == 1:
            return grid.t().contiguous().t()
        return nn.functional.pad(grid, (0, 3)).t() if is_new else grid.clone()

    sa, sb = map(laid_out, grids, heights)
    recipes = [q.BLOCK_128 if height == 1 else q.SQUARE_128 for height in heights]
    call = (
        scaled_mm_v2(*recipes) if is_new else scaled_mm(),
        data[0],
        data[1].t(),
        sa,
        sb if is_new else sb.t(),
    )
    with standing_in(op, result(), device):
        assert_passes(check(*call, device=device))
    grids[0][1, 1] *= 1.2
    faulty = result().to(device)
    with kernel(op, lambda *args: faulty.clone(), device):
        assert_blames(check(*call, device=device), op)


@pytest.mark.parametrize("op", ["_scaled_mm", "_scaled_mm_v2"])
@pytest.mark.parametrize(("form", "terms"), [("mxfp8", 160), ("mxfp4", 64), ("nvfp4", 64), ("nvfp4", 160)])
def test_microscaled_operands(op, form, terms):
    (a, sa, left), (b, sb, right) = q.microscaled(form, 136, terms), q.microscaled(form, 48, terms)
    recipe = q.BLOCK_16 if form == "nvfp4" else q.BLOCK_32
    call = scaled_mm_v2(recipe, recipe, 1) if op.endswith("v2") else scaled_mm(), a, b.t(), sa, sb
    with standing_in(op, (left @ right.t()).bfloat16()):
        assert_passes(check(*call))
    left[130, :16] *= 2
    with standing_in(op, (left @ right.t()).bfloat16()):
        assert_blames(check(*call), op)


def test_nvfp4_with_a_second_scale_through_every_lane():
    (a, sa, left), (b, sb, right) = q.microscaled("nvfp4", 32, 64), q.microscaled("nvfp4", 48, 64)

    def product(a, b, sa, sb, whole):
        a = torch.cat([a[:16] ^ 0, a[16:]]).view(q.FP4).clone()
        how = [q.BLOCK_16, q.TENSOR], [1, 0]
        return torch._scaled_mm_v2(a, b.t(), [sa, whole], *how, [sb, whole], *how, None, BF16), a

    with standing_in("_scaled_mm_v2", (left @ right.t() * 9).bfloat16()):
        inputs = a.view(torch.uint8), b, sa, sb, torch.tensor(3.0)
        assert_passes(check(product, *inputs, checks=["ops", "rewrites", "program"], backend="aot_eager"))


def in_groups(ranks, make):
    """The operands of three groups together, their ends if they have any, and each group's own."""
    sizes = {(2, 3): (0,), (3, 2): (1,), (2, 2): (2,), (3, 3): ()}[ranks]
    lengths = [32, 0, 64] if sizes != (2,) else [32, 96, 64]
    groups = []
    for length in lengths:
        rows, columns, terms = (length if (axis,) == sizes else 64 for axis in range(3))
        groups.append((make(rows, terms), make(columns, terms)))
    a, b = (
        torch.stack(parts) if rank == 3 else torch.cat(parts, int(ranks == (2, 2)))
        for rank, parts in zip(ranks, ([g[side][0] for g in groups] for side in (0, 1)), strict=True)
    )
    return a, b.mT, [torch.tensor(lengths).cumsum(0).int()] * len(sizes), groups


RANKS = [(2, 3), (3, 2), (2, 2), (3, 3)]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("ranks", RANKS)
def test_a_grouped_product_and_its_backward(device, ranks):
    a, b, ends, _ = in_groups(ranks, lambda *shape: [torch.randn(shape).bfloat16()])

    class Experts(nn.Module):
        def __init__(self):
            super().__init__()
            self.a, self.b = nn.Parameter(a), nn.Parameter(b)

        def forward(self, *ends):
            return torch._grouped_mm(self.a, self.b, *ends)

    module, ends = Experts().to(device), tuple(x.to(device) for x in ends)
    assert_passes(assay.check(module, ends, checks=["ops"], mode="training"))
    spoil = spoiling(2, one_element(lambda end: end + 16)) if ends else spoiling(1, lambda b: b * 1.02)
    with given_other_arguments("_grouped_mm", spoil, device):
        assert_blames(assay.check(module, ends, checks=["ops"]), "_grouped_mm")


def with_row_scales(rows, terms):
    data, scales = (torch.randn(rows, terms) * 64).to(FP8), torch.rand(rows) + 0.5
    return data, scales, data.double() * scales[:, None]


def with_mx_scales(rows, terms):
    data, scales, values = q.microscaled("mxfp8", max(rows, 1), terms)
    return data[:rows], scales if rows else scales[:0], values[:rows]


@pytest.mark.parametrize("op", ["_scaled_grouped_mm", "_scaled_grouped_mm_v2"])
@pytest.mark.parametrize(
    ("device", "ranks", "make"),
    [
        *(("cpu", ranks, with_row_scales) for ranks in RANKS),
        *(("cpu", ranks, with_mx_scales) for ranks in [(2, 3), (2, 2)]),
        *(pytest.param("cuda", ranks, with_row_scales, marks=needs_hopper) for ranks in RANKS),
    ],
)
def test_a_scaled_grouped_product(op, device, ranks, make):
    a, b, ends, groups = in_groups(ranks, make)
    sa, sb = (
        (torch.stack if rank == 3 else torch.cat)([g[i][1] for g in groups]) for i, rank in enumerate(ranks)
    )
    products = [(left[2] @ right[2].t()).bfloat16() for left, right in groups]
    result = torch.stack(products) if ranks[0] == ranks[1] else torch.cat(products, int(ranks == (3, 2)))
    how = ([q.ROW], [0]) if make is with_row_scales else ([q.BLOCK_32], [1])

    def product(a, b, sa, sb, ends=None):
        scales = ([sa], *how, [sb], *how) if op.endswith("v2") else (sa, sb)
        return getattr(torch, op)(a, b, *scales, ends, out_dtype=BF16)

    with standing_in(op, result, device):
        assert_passes(check(product, a, b, sa, sb, *ends, device=device))
    with kernel(op, lambda *args: (result.float() * 1.01).to(device, BF16), device):
        assert_blames(check(product, a, b, sa, sb, *ends, device=device), op)


def int8(*shape):
    return torch.randint(-128, 128, shape, dtype=torch.int8)


@pytest.mark.parametrize("device", DEVICES)
def test_int8_products(device):
    whole = torch._int_mm, int8(32, 64), int8(48, 64).t()
    weighted = (
        aten._weight_int8pack_mm,
        torch.randn(32, 256).bfloat16(),
        int8(48, 256),
        torch.rand(48).bfloat16(),
    )
    for call in (whole, weighted):
        assert_passes(check(*call, device=device))
    with given_other_arguments("_int_mm", spoiling(1, one_element(lambda w: w ^ 1)), device):
        assert_blames(check(*whole, device=device), "_int_mm")
    with given_other_arguments("_weight_int8pack_mm", spoiling(2, lambda scales: scales * 1.01), device):
        assert_blames(check(*weighted, device=device), "_weight_int8pack_mm")


def int4_operands(outputs=112, dtype=BF16):
    scales_and_zeros = torch.stack([torch.rand(4, outputs) + 0.5, torch.randn(4, outputs)], -1) / 50
    weights = torch.randint(16, (outputs, 256), dtype=torch.int32)
    return torch.randn(24, 256).to(dtype), weights, scales_and_zeros.to(dtype)


def multiplying_by(op, weights):
    return kernel(op, lambda x, *rest: (x.double() @ weights.double().t()).to(x.dtype))


def int4_linear(x, weights, scales_and_zeros):
    if x.is_cpu:
        packed = aten._convert_weight_to_int4pack_for_cpu(weights, 1)
        return aten._weight_int4pack_mm_for_cpu(x, packed, 64, scales_and_zeros)
    packed = aten._convert_weight_to_int4pack((weights[:, ::2] << 4 | weights[:, 1::2]).to(torch.uint8), 8)
    return aten._weight_int4pack_mm(x, packed, 64, scales_and_zeros)


@pytest.mark.parametrize(
    ("device", "dtype"),
    [("cpu", BF16), ("cpu", torch.float32), pytest.param("cuda", BF16, marks=needs_hopper)],
)
def test_a_sound_int4_product_passes(device, dtype):
    assert_passes(check(int4_linear, *int4_operands(dtype=dtype), device=device))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("op", "spoil"),
    [
        ("_convert_weight_to_int4pack", spoiling(0, one_element(lambda w: w ^ 1))),
        ("_weight_int4pack_mm", spoiling(1, one_element(lambda w: w ^ 1))),
        ("_weight_int4pack_mm", spoiling(3, lambda x: x * x.new_tensor([1.016, 1]))),
    ],
    ids=["packer", "nibble", "scale"],
)
def test_an_int4_fault_is_blamed_on_its_op(device, op, spoil):
    op += "_for_cpu" * (device == "cpu")
    with given_other_arguments(op, spoil, device):
        assert_blames(check(int4_linear, *int4_operands(), device=device), op)


@pytest.mark.parametrize("inner", [2, 4, 8])
def test_tiled_weights_that_are_dequantised_to_bfloat16_are_not_wrong(inner):
    x, weights, scales_and_zeros = int4_operands()
    x[0] *= 1000  # so that the tensor's floor does not cover this row's errors
    values = q.int4_values(weights, scales_and_zeros).bfloat16()

    def linear(x, octets, scales_and_zeros):
        return aten._weight_int4pack_mm(
            x, aten._convert_weight_to_int4pack(octets, inner), 64, scales_and_zeros
        )

    octets = (weights[:, ::2] << 4 | weights[:, 1::2]).to(torch.uint8)
    with (
        standing_in("_convert_weight_to_int4pack", q.tiles(weights, inner)),
        multiplying_by("_weight_int4pack_mm", values),
    ):
        assert_passes(check(linear, x, octets, scales_and_zeros))


def test_int4_weights_with_whole_zeros():
    op = "_weight_int4pack_mm_with_scales_and_zeros"
    x, weights, scales_and_zeros = int4_operands()
    scales, zeros = scales_and_zeros[..., 0], torch.randint(16, (4, len(weights)), dtype=torch.int8)
    values = (weights - zeros.t().repeat_interleave(64, 1)) * scales.double().t().repeat_interleave(64, 1)
    packed = (weights[:, 1::2] << 4 | weights[:, ::2]).to(torch.uint8).view(torch.int32)
    call = lambda x, w, *rest: getattr(aten, op)(x, w, 64, *rest), x, packed, scales
    with multiplying_by(op, values):
        assert_passes(check(*call, zeros))
        assert_blames(check(*call, one_element(lambda zero: zero ^ 1)(zeros)), op)


@pytest.mark.skipif(torch.backends.kleidiai.is_available(), reason="KleidiAI has a packing of its own")
@pytest.mark.parametrize("block", [32, 128])
def test_dynamically_quantised_activations(block):
    def linear(x, octets, scales):
        packed = aten._dyn_quant_pack_4bit_weight(octets, scales, None, block, 128, 48)
        return aten._dyn_quant_matmul_4bit(x, packed, block, 128, 48)

    call = linear, torch.randn(64, 128), int8(48, 64).view(torch.uint8), torch.rand(48, 128 // block)
    assert_passes(check(*call))
    with given_other_arguments("_dyn_quant_matmul_4bit", spoiling(0, lambda x: x * 1.01)):
        assert_blames(check(*call), "_dyn_quant_matmul_4bit")


def fp8_linear(x, weight):
    sx, sw = (t.abs().amax(1, keepdim=True).float() / 448 for t in (x, weight))
    return torch._scaled_mm((x / sx).to(FP8), (weight / sw).to(FP8).t(), sx, sw.t(), out_dtype=BF16).relu()


EVERY_CHECK = ["ops", "kernels", "rewrites", "program"]


@pytest.mark.parametrize("device", DEVICES)
def test_a_program_that_quantises_is_judged_by_every_check(device):
    inputs = torch.randn(32, 128).bfloat16(), torch.randn(64, 128).bfloat16()
    assert_passes(check(fp8_linear, *inputs, device=device, checks=EVERY_CHECK))


@needs_hopper
def test_a_compiled_int4_product_passes():
    assert_passes(check(int4_linear, *int4_operands(), device="cuda", checks=EVERY_CHECK))


@pytest.mark.parametrize("device", DEVICES)
def test_a_whole_program_may_accumulate_fast(device):
    call = scaled_mm(torch.float32, use_fast_accum=True), *tensor_scaled(1024, 32, draw=torch.rand)
    with as_hopper():
        assert_passes(check(*call, device=device, checks=["program"], backend="aot_eager"))


@pytest.mark.parametrize("device", DEVICES)
def test_scales_that_are_powers_of_two(device):
    def exponents(x):
        scales = x.abs().to(q.E8M0)
        return scales, scales.view(torch.uint8).add(1).view(q.E8M0).float()

    checks = ["ops", "rewrites", "program"]
    assert_passes(check(exponents, torch.randn(999), device=device, checks=checks, backend="aot_eager"))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [FP8, torch.float8_e5m2, torch.float8_e4m3fnuz])
def test_a_cast_beyond_the_range_of_fp8_may_saturate_or_overflow(device, dtype):
    x = torch.cat([torch.randn(99) * torch.finfo(dtype).max, torch.tensor([-torch.inf])])
    assert_passes(check(lambda x: x.to(dtype), x, device=device))


def test_a_round_trip_through_fp8_may_not_be_left_out():
    def quantise(x):
        return x * 1 if torch.compiler.is_compiling() else x.to(FP8).float()

    assert (
        assay.check(quantise, torch.randn(64, 64), backend="aot_eager", checks=["rewrites"]).status
        == "fail_accuracy"
    )


def test_a_clamp_that_only_repeats_the_saturation_of_a_cast_may_be_left_out():
    def cast(x):
        return (x if torch.compiler.is_compiling() else x.clamp(-448, 448)).to(FP8)

    assert_passes(check(cast, torch.randn(99) * 400, checks=["rewrites"], backend="aot_eager"))


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="no oneDNN")
@pytest.mark.parametrize(("dtype", "scale", "zero"), [(torch.float32, 1.0, 0), (None, 0.25, 5)])
def test_the_reference_of_a_frozen_int8_linear_agrees_with_its_kernel(dtype, scale, zero):
    # Weights of 7 bits, since processors without VNNI saturate a pair of full products.
    weights, x = int8(48, 64) // 2, int8(2, 8, 64).view(torch.uint8)
    rest = torch.rand(48) / 99, torch.zeros(48, dtype=torch.long), torch.randn(48), scale, zero, dtype

    def linear(weights):
        return torch.ops.onednn.qlinear_pointwise(x, 0.02, 100, weights, *rest, "gelu", [], "tanh")

    result = linear(torch.ops.onednn.qlinear_prepack(weights, None))
    with torch.library._scoped_library("onednn", "IMPL") as library:
        library.impl("qlinear_pointwise", lambda *args: result.clone(), "CPU", allow_override=True)
        assert_passes(check(linear, weights.t()))
        assert not check(linear, weights.t() + 1)
