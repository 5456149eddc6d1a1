"""Judging in slabs, with slabs so small that small tensors need many."""

from contextlib import contextmanager, suppress
from unittest import mock

import pytest
import torch
from planting import DEVICES, spoiled, wrong_findings
from torch.nn import functional

import assay
from assay import _native
from assay._native import Scope
from assay.adapter.opinfo import entries
from assay.adapter.watcher import Watcher
from assay.audit.checks.eager_call import EagerCall
from assay.audit.lanes.runner import Runner
from assay.audit.lanes.slabs import Assembled, Slabs, outline_of
from assay.audit.oracle import Oracle
from assay.ir.gap import CannotJudge

SLAB = 512


@contextmanager
def in_slabs(elements=SLAB):
    """Gives the sizes of all the tensors that were made in fp64."""
    sizes, widen = [], Oracle.widen

    def measured(oracle, tensor, noise=None):
        sizes.append(tensor.numel())
        return widen(oracle, tensor, noise)

    with (
        mock.patch.multiple(_native, HOST_SLAB_ELEMENTS=elements, DEVICE_SLAB_ELEMENTS=elements),
        mock.patch.object(Oracle, "widen", measured),
    ):
        yield sizes


def drawn(*shape, dtype=torch.float32, device="cpu"):
    return torch.randn(shape, generator=torch.Generator().manual_seed(len(shape))).to(device, dtype)


def both_ways(function, inputs, **options):
    options = {"checks": ["ops"]} | options
    whole = assay.check(function, inputs, **options)
    with in_slabs() as sizes:
        slabbed = assay.check(function, inputs, **options)
    assert max(sizes) <= _native.SLABS_LEFT_WHOLE * SLAB
    assert (slabbed.status, slabbed.coverage) == (whole.status, whole.coverage), slabbed.explanation
    assert [(f.grade, f.ops) for f in slabbed.findings] == [(f.grade, f.ops) for f in whole.findings]
    return whole, slabbed


class EveryCut(Watcher):
    """Computes each op in fp64 both whole and slab by slab, along each axis that its row allows."""

    def __init__(self):
        super().__init__()
        self.oracle, self.cut, self.differing, self.seen = Oracle(torch.device("cpu")), set(), set(), set()

    def call(self, op, args, kwargs):
        call = EagerCall(op, args, kwargs)
        result = op.target(*args, **kwargs)
        if call.is_plain and not op.is_allocator and not op.row.validity:
            with suppress(CannotJudge):
                self.compare(op, call.claim(result, Scope.LIBRARY_OP))
        return result

    def compare(self, op, claim):
        outline = claim and outline_of(claim.evaluation, claim.observed)
        if not outline or (kind := (op, str(outline.shapes))) in self.seen:
            return
        self.seen.add(kind)
        largest = max(torch.Size(shape).numel() for shape in outline.shapes)
        # Its slabs are cut again while they are large, which tries the other axes.
        if slabs := Slabs.of(claim.evaluation, outline, max(1, largest // 64)):
            self.cut.add(op.row.plain_name)
            whole = claim.evaluation.run(Runner(self.oracle))
            for a, b in zip(whole, Assembled(slabs).run(Runner(self.oracle)), strict=True):
                if a is not None and not (a.shape == b.shape and torch.allclose(a, b, equal_nan=True)):
                    self.differing.add(kind)


def cut_everywhere(names, forms_each):
    watcher = EveryCut()
    for entry in (entries()[name] for name in names):
        if not entry.takes(torch.float32, "cpu", backward=False):
            continue
        learns = entry.takes(torch.float32, "cpu", backward=True)
        forms = entry.forms(torch.float32, "cpu", requires_grad=learns)
        for form in forms[:: -(-len(forms) // forms_each) or 1]:
            with watcher:
                result = entry.function(*form.args, **form.kwargs)
                if torch.is_tensor(result) and result.requires_grad and result.layout == torch.strided:
                    result.backward(
                        torch.ones_like(result).cumsum(0) if result.dim() > 1 else result.detach()
                    )
    return watcher


def test_the_table_of_axes_holds_for_opinfos_calls():
    names = """add where sum mean amax any var argmax softmax cumsum sort topk cat stack flip roll gather tril
        split_with_sizes index_select index_add index_put __getitem__ scatter_add mm addmm bmm baddbmm mv dot
        matmul"""
    layers = """conv2d max_pool2d avg_pool2d layer_norm group_norm batch_norm embedding pad.constant glu
        pad.reflect interpolate.bilinear nll_loss scaled_dot_product_attention"""
    watcher = cut_everywhere([*names.split(), *(f"nn.functional.{name}" for name in layers.split())], 12)
    assert not watcher.differing
    assert {"view", "transpose", "convolution_backward", "native_layer_norm_backward", "index"} <= watcher.cut


PROGRAMS = {
    "pointwise": lambda x: functional.gelu(x) * x[0],
    "in place": lambda x: x.clone().tanh_(),
    "rows": lambda x: functional.layer_norm(x.softmax(-1), [48]),
    "columns": lambda x: x.cumsum(0),
    "everything": lambda x: (x.sum(), x.mean(), x.amax()),
    "product": lambda x: x @ x[:48],
    "two large factors": lambda x: x[:128] @ x[128:256].T,
    "choices": lambda x: x.round().sort(),
}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("name", PROGRAMS)
def test_sound_ops_pass_alike_and_fp64_stays_small(name, dtype, device):
    whole, _ = both_ways(PROGRAMS[name], drawn(300, 48, dtype=dtype, device=device))
    assert whole.status == "pass"


def test_gradients_that_sum_over_the_slabs_are_judged():
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.ReLU(), torch.nn.LayerNorm(6))
    assert both_ways(model, drawn(64, 3, 8, 8), mode="training")[1].status == "pass"
    genuine = torch.library.get_kernel("aten::native_layer_norm_backward", "CPU")

    def faulty(keys, *args):
        for_input, for_weight, for_bias = genuine.call_boxed(keys, *args)
        return for_input, for_weight * (1.001 if for_weight.dtype == torch.float32 else 1), for_bias

    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("native_layer_norm_backward", faulty, "CPU", with_keyset=True, allow_override=True)
        _, slabbed = both_ways(model, drawn(64, 3, 8, 8), mode="training")
    assert wrong_findings(slabbed) == [("eager", "op", "aten.native_layer_norm_backward")]


def rows_times(rows, factor):
    def spoil(result):
        result[rows] *= factor
        return result

    return spoil


@pytest.mark.parametrize(
    ("dtype", "spoil", "status"),
    [
        (torch.float32, rows_times((slice(299, None), 7), 1.001), "fail_accuracy"),
        (torch.float32, rows_times(slice(150, None), torch.nan), "fail_accuracy"),
        (torch.bfloat16, lambda result: (result.float() * 1.012).bfloat16(), "fail_accuracy"),  # only a bias
        (torch.float32, rows_times(slice(21), 1 + 3e-6), "pass"),  # would fail as a tensor of its own
        (torch.float32, lambda result: result.half(), "fail_accuracy"),
    ],
)
def test_faults_get_the_verdict_of_the_whole(dtype, spoil, status):
    with spoiled("sin", spoil):
        assert both_ways(torch.sin, drawn(300, 48, dtype=dtype))[1].status == status


def test_the_floor_is_that_of_the_whole_result():
    x = drawn(300, 48)
    x[:42] *= 1e-4
    with spoiled("sin", rows_times(slice(42), 1.001)):
        assert both_ways(torch.sin, x)[1].status == "pass"
        assert assay.check(torch.sin, x[:42], checks=["ops"]).status == "fail_accuracy"


def test_a_finding_says_where_in_the_whole_the_errors_lie():
    with spoiled("sin", rows_times((slice(200, None, 99), 7), torch.nan)), in_slabs():
        explanation = assay.check(torch.sin, drawn(300, 48), checks=["ops"]).explanation
    assert "2 of 14,400 elements" in explanation and "[200, 7]" in explanation and "[300, 48]" in explanation


@pytest.mark.parametrize("gain", [1, 1.01])
def test_a_fused_kernel_is_cut_through_its_views(gain):
    from torch._inductor.codegen.cpp import CppVecOverrides

    def program(x, bias):
        return (x.view(20, 15, 48).transpose(1, 2) + bias).cos().softmax(1)

    with (
        mock.patch.object(
            CppVecOverrides, "cos", staticmethod(lambda x: f"({x}.cos() * decltype({x})({gain}))")
        ),
        in_slabs() as sizes,
    ):
        verdict = assay.check(program, (drawn(300, 48), drawn(15)), checks=["kernels"])
    assert max(sizes) <= _native.SLABS_LEFT_WHOLE * SLAB
    assert wrong_findings(verdict) == [("compiled", "kernel", "aten.cos")] * (gain != 1)
    assert verdict.coverage["kernels"] == (1, 1)


def test_an_op_that_cannot_be_cut_is_not_its_own_witness_past_the_index_limit():
    with in_slabs(), mock.patch.object(_native, "index_limits", lambda: [2**13, 2**14]):
        verdict = assay.check(lambda x: x.cumsum(0), drawn(2**13), checks=["ops"])
    assert [(item.reason, item.what) for item in verdict.unchecked] == [("own_witness", "aten.cumsum")]
