"""Freezing, the C++ wrapper and AOTInductor's packages get the Kernels and Rewrites checks."""

import re
from unittest import mock

import pytest
import torch
from planting import DEVICES, in_a_pass, needs_cuda, quadruple_halves, wrong_findings
from torch import nn
from torch._inductor import config, constant_folding, freezing, lowering
from torch._inductor.codegen.cpp_wrapper_cpu import CppWrapperCpu
from torch._inductor.codegen.wrapper import PythonWrapperCodegen
from torch._inductor.fx_passes import freezing_patterns

import assay
from assay import _native, api
from assay.adapter.compiler import Compiler, Patches
from assay.subject import Instance

aten = torch.ops.aten
on_each_device = pytest.mark.parametrize("device", DEVICES)
needs_onednn = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
FROZEN, CPP = {"freezing": True}, {"cpp_wrapper": True}


if torch.cuda.is_available():
    import triton
    import triton.language as tl

    @triton.jit
    def add_twice(x, total, n, BLOCK: tl.constexpr):
        i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(total + i, tl.load(total + i, mask=i < n) + 2 * tl.load(x + i, mask=i < n), mask=i < n)


class Block(nn.Module):
    def __init__(self, breaks=False):
        super().__init__()
        self.norm, self.project, self.breaks = nn.LayerNorm(32), nn.Linear(32, 96), breaks
        self.up, self.down = nn.Linear(32, 64), nn.Linear(64, 32, bias=False)
        self.register_buffer("seen", torch.ones(32))

    def forward(self, x):
        q, k, v = self.project(self.norm(x)).unflatten(-1, (3, 4, 8)).permute(2, 0, 3, 1, 4)
        x = x + nn.functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        if self.breaks:
            torch._dynamo.graph_break()
        self.seen.add_(x.detach().mean((0, 1)))
        return x + self.down(nn.functional.gelu(self.up(x))) * 0.5


def block(device, dtype=torch.float32, breaks=False):
    torch.manual_seed(0)
    return Block(breaks).to(device, dtype).eval(), torch.randn(4, 6, 32).to(device, dtype)


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(
            nn.Sequential(nn.Conv2d(8, 8, 3, padding=1, bias=bias), nn.BatchNorm2d(8))
            for bias in (False, True, False)
        )
        self.up, self.head = nn.ConvTranspose2d(8, 4, 2, 2), nn.Linear(4, 10)
        for _, norm in self.layers:
            for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
                tensor.data.uniform_(0.5, 2)

    def forward(self, x):
        x = self.layers[0](x).relu()
        x = (self.layers[2](self.layers[1](x).relu()) + x).relu()
        return self.head(self.up(x).mean((2, 3)))


def residual(device, dtype=torch.float32):
    torch.manual_seed(0)
    return Residual().to(device, dtype).eval(), torch.randn(4, 8, 10, 10).to(device, dtype)


def check_package(module, inputs, **options):
    """As `--export aot_inductor`."""
    plain = api.audit

    def audit(subject, request):
        request.settings.export_mode = "aot_inductor"
        return plain(subject, request)

    with mock.patch.object(api, "audit", audit):
        return assay.check(module, inputs, **options)


def assert_passes(verdict):
    assert verdict.status == "pass", verdict.explanation
    assert verdict.coverage["kernels"][0] > 3, verdict.explanation


def erf_gain():
    genuine = lowering.lowerings[aten.erf.default]
    return mock.patch.dict(lowering.lowerings, {aten.erf.default: lambda x: lowering.mul(genuine(x), 1.03)})


@on_each_device
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_folded_batch_norms_pass(device, dtype):
    assert_passes(assay.check(*residual(device, dtype), inductor_options=FROZEN))


@on_each_device
def test_a_number_may_be_rounded_as_it_is_folded(device):
    class Scaled(nn.Conv2d):
        def forward(self, x):
            return super().forward(x) * 0.3 + 0.7

    torch.manual_seed(0)
    x = torch.randn(4, 8, 10, 10).to(device, torch.bfloat16)
    verdict = assay.check(Scaled(8, 8, 3).to(x), x, inductor_options=FROZEN)
    assert verdict.status == "pass", verdict.explanation


@on_each_device
def test_a_frozen_block_is_compiled_once_and_passes(device):
    with mock.patch.object(freezing, "_freeze", wraps=freezing._freeze) as freeze:
        assert_passes(assay.check(*block(device, breaks=True), inductor_options=FROZEN))
    assert freeze.call_count == 2


@needs_onednn
def test_a_frozen_lstm_passes():
    torch.manual_seed(0)
    with torch._dynamo.config.patch(allow_rnn=True):
        lstm = nn.LSTM(16, 24, 2, bidirectional=True).eval()
        assert_passes(assay.check(lstm, torch.randn(5, 3, 16), inductor_options=FROZEN))


@on_each_device
def test_a_constant_folded_in_too_few_bits_is_caught(device):
    genuine = constant_folding.ConstantFolder.add_node_replacement

    def coarsely(folder, node, tensor):
        genuine(folder, node, tensor.half().float() if node.target is aten.mul.Tensor else tensor)

    with mock.patch.object(constant_folding.ConstantFolder, "add_node_replacement", coarsely):
        verdict = assay.check(*residual(device), inductor_options=FROZEN)
    assert set(wrong_findings(verdict)) == {("compiled", "graph_pass", "aten.mul")}, verdict.explanation
    assert "constant folding" in verdict.explanation


@on_each_device
def test_a_fold_of_batch_norm_that_is_off_by_less_than_bfloat16_rounds_is_caught(device):
    def scale_weights(graph):
        count = type(freezing_patterns.binary_folding_pass).apply(
            freezing_patterns.binary_folding_pass, graph
        )
        for node in graph.find_nodes(op="call_function", target=aten.convolution.default):
            if node.args[1].target is aten.mul.Tensor:
                with graph.inserting_before(node):
                    node.update_arg(1, graph.call_function(aten.mul.Tensor, (node.args[1], 1.001)))
        return count

    with mock.patch.object(freezing_patterns.binary_folding_pass, "apply", scale_weights):
        verdict = assay.check(*residual(device, torch.bfloat16), inductor_options=FROZEN)
    assert [finding[:2] for finding in wrong_findings(verdict)] == [("compiled", "graph_pass")], (
        verdict.explanation
    )
    assert "freezing" in verdict.explanation


@needs_onednn
def test_a_wrongly_packed_weight_is_blamed_on_its_convolution():
    genuine = constant_folding.ConstantFolder.call_function

    def flipping(folder, target, args, kwargs):
        is_packing = target is torch.ops.mkldnn._reorder_convolution_weight
        return genuine(folder, target, (args[0].flip(3), *args[1:]) if is_packing else args, kwargs)

    with mock.patch.object(constant_folding.ConstantFolder, "call_function", flipping):
        verdict = assay.check(*residual("cpu"), inductor_options=FROZEN)
    assert set(wrong_findings(verdict)) == {("compiled", "kernel", "aten.convolution")}, verdict.explanation


@on_each_device
def test_training_through_a_cpp_wrapper_passes(device):
    assert_passes(assay.check(*block(device), mode="training", inductor_options=CPP))


@on_each_device
def test_a_wrong_stride_in_a_cpp_wrapper_is_blamed_on_the_call_that_reads_it(device):
    genuine = CppWrapperCpu.codegen_reinterpret_view

    def untransposed(wrapper, data, size, stride, *rest, **options):
        return genuine(wrapper, data, size, [32, 1] if list(stride) == [1, 32] else stride, *rest, **options)

    torch.manual_seed(0)
    with mock.patch.object(CppWrapperCpu, "codegen_reinterpret_view", untransposed):
        layer = nn.Linear(32, 32, bias=False).to(device)
        verdict = assay.check(layer, torch.randn(8, 32, device=device), inductor_options=CPP)
    assert wrong_findings(verdict) == [("compiled", "kernel", "aten.mm")], verdict.explanation


@on_each_device
def test_a_dynamic_package_with_a_mutated_buffer_passes(device):
    with mock.patch.object(
        torch._inductor, "aoti_load_package", wraps=torch._inductor.aoti_load_package
    ) as load:
        assert_passes(check_package(*block(device, torch.bfloat16), dynamic=True))
    assert load.call_count == 1


@on_each_device
def test_a_packages_wrong_kernel_and_wrong_pass_are_each_named(device):
    class Halved(nn.Module):
        def forward(self, x):
            return x.erf(), x * 0.5

    with erf_gain(), in_a_pass(quadruple_halves):
        verdict = check_package(Halved(), torch.randn(8, 32, device=device))
    assert set(wrong_findings(verdict)) == {
        ("compiled", "kernel", "aten.erf"),
        ("compiled", "graph_pass", "aten.mul"),
    }, verdict.explanation


@on_each_device
@pytest.mark.parametrize("option", ["freezing", "cpp_wrapper"])
def test_probes_change_no_kernel(device, option):
    class Written(Exception):
        pass

    def kernels_with(patches):
        kernels = []

        def stop(wrapper, *_):
            kernels.extend(re.sub(r"(#|//) .*", "", source) for source in wrapper.src_to_kernel)
            raise Written

        settings = _native.Settings()
        settings.backend, settings.inductor_options = "inductor", [f"{option}=True"]
        compiler, (module, x) = Compiler(settings, patches), block(device)
        with (
            compiler.installed(),
            torch.no_grad(),
            config.patch(graph_partition=False),
            mock.patch.object(PythonWrapperCodegen, "generate", stop),
            pytest.raises(Exception, match="Written"),
        ):
            compiler(module, Instance(module, (x,), {}))(x)
        return kernels

    probed = kernels_with(Patches.ALL)
    assert probed
    assert probed == kernels_with(Patches.NONE)


@needs_cuda
@pytest.mark.parametrize("options", [{}, CPP], ids=["python", "cpp"])
def test_a_hand_written_kernel_leaves_its_neighbours_judged(options):
    class Accumulating(nn.Module):
        def forward(self, x):
            total = x.erf().view(-1)
            add_twice[(4,)](x.sin(), total, x.numel(), BLOCK=16)
            return total.tanh()

    x = torch.randn(6, 10, device="cuda")
    sound = assay.check(Accumulating(), x, checks=["kernels"], inductor_options=options)
    assert sound.status == "pass", sound.explanation
    with erf_gain():
        faulty = assay.check(Accumulating(), x, checks=["kernels"], inductor_options=options)
    assert set(wrong_findings(faulty)) == {("compiled", "kernel", "aten.erf")}, faulty.explanation


@needs_cuda
def test_a_hand_written_kernel_may_write_through_a_transposed_view():
    def program(x):
        total = x.erf().t()
        add_twice[(4,)](x.t().sin(), total, x.numel(), BLOCK=16)
        return total.t()

    verdict = assay.check(program, torch.randn(6, 10, device="cuda").t())
    assert verdict.status == "pass", verdict.explanation
