"""The compiled side, through the Python API."""

import re

import pytest
import torch
from planting import Program, batch, wrong_findings
from torch import nn
from torch._inductor import config, lowering
from torch._inductor.utils import run_and_get_code
from torch.nn import functional

import assay
from assay.testing import assert_sound

aten = torch.ops.aten


def small_network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.AdaptiveAvgPool2d(1)).bfloat16()


def images():
    return torch.randn(64, 3, 9, 9, generator=torch.Generator().manual_seed(1)).bfloat16()


def test_probes_change_no_kernel():
    def kernels(run):
        _, wrappers = run_and_get_code(run)
        return [re.findall(r"async_compile\.cpp_pybinding.*?'''\)", code, re.DOTALL) for code in wrappers]

    with config.patch(fx_graph_cache=False), torch._functorch.config.patch(enable_autograd_cache=False):
        plain = kernels(
            lambda: torch.compile(small_network())(images().requires_grad_()).backward(
                images()[:, :1, :1, :1].repeat(1, 8, 1, 1)
            )
        )
    torch._dynamo.reset()
    probed = kernels(lambda: assert_sound(small_network(), images(), mode="training"))
    assert len(plain) == 2 and all(plain)
    assert probed == plain


def test_no_graph_has_its_kernels_chosen_by_timing():
    settings = []
    with config.patch(post_grad_custom_post_pass=lambda graph: settings.append(config.deterministic)):
        assert_sound(Program(torch.tanh), batch(), mode="training", checks=["kernels"])
    assert settings == [True, True]
    assert not config.deterministic


def test_a_gain_in_a_lowering_is_named_among_the_fused_ops(monkeypatch):
    genuine = lowering.lowerings[aten.mean.dim]
    monkeypatch.setitem(
        lowering.lowerings, aten.mean.dim, lambda *a, **k: lowering.mul(genuine(*a, **k), 49 / 48)
    )
    verdict = assay.check(small_network().eval(), images())
    assert wrong_findings(verdict) == [("compiled", "kernel", "aten.mean")]
    assert verdict.findings[0].module == "3"


def test_a_result_that_no_kernel_writes_is_caught(monkeypatch):
    def unwritten(x):
        return lowering.empty_strided(x.get_size(), None, dtype=x.get_dtype(), device=x.get_device())

    monkeypatch.setitem(lowering.lowerings, aten.sin.default, unwritten)
    verdict = assay.check(Program(lambda h: h.sin() + h), batch(), checks=["kernels"])
    assert wrong_findings(verdict) == [("compiled", "kernel", "aten.sin")]
    assert "memory that it has not yet written" in verdict.explanation
    assert verdict.upstream_status == "fail_accuracy"


def after_tanh(target):
    def rewrite(graph):
        for node in graph.find_nodes(op="call_function", target=aten.tanh.default):
            with graph.inserting_after(node):
                spoiled = target(graph, node)
            node.replace_all_uses_with(spoiled, lambda user: not user.meta.get("planted"))

    return config.patch(post_grad_custom_post_pass=rewrite)


def planted(graph, source, op, argument):
    with graph.inserting_after(source):
        node = graph.call_function(op, (source, argument))
    node.meta.update(planted=True, val=op(source.meta["val"], argument))
    return node


def test_a_pass_that_changes_the_meaning_slightly_is_named():
    with after_tanh(lambda graph, node: planted(graph, node, aten.mul.Tensor, 1.0001)):
        verdict = assay.check(Program(lambda h: h.tanh().cos()).bfloat16(), batch(torch.bfloat16))
    assert wrong_findings(verdict) == [("compiled", "graph_pass", "aten.mul")]
    assert "post_grad_custom_post_pass" in verdict.explanation


def test_a_pass_that_only_lowers_precision_is_named():
    cast = torch.ops.prims.convert_element_type.default

    def narrowed(graph, node):
        return planted(graph, planted(graph, node, cast, torch.float8_e4m3fn), cast, torch.float32)

    with after_tanh(narrowed):
        verdict = assay.check(Program(lambda h: h.tanh().cos()), batch())
    assert [finding[:2] for finding in wrong_findings(verdict)] == [("compiled", "graph_pass")]


def test_dynamic_shapes_are_run_at_a_second_batch_size():
    static = assert_sound(Program(lambda h: h.softmax(0)), batch())
    dynamic = assert_sound(Program(lambda h: h.softmax(0)), batch(), dynamic=True)
    assert dynamic.coverage["ops"] == tuple(2 * count for count in static.coverage["ops"])
    assert dynamic.coverage["kernels"][0] == dynamic.coverage["kernels"][1] > static.coverage["kernels"][1]


def test_fused_attention_is_judged_both_ways():
    def attend(h):
        heads = h.view(2, 2, 16, 32)
        return functional.scaled_dot_product_attention(heads, heads, heads, is_causal=True)

    verdict = assert_sound(Program(attend), batch(), mode="training", autocast=torch.bfloat16)
    assert all(judged == total for judged, total in verdict.coverage.values())


def opaque_backend(name, spoil):
    @torch._dynamo.register_backend(name=name)
    def backend(graph, _):
        return lambda *args: [torch.from_numpy(spoil(result.numpy())) for result in graph(*args)]

    return name


def test_an_opaque_backend_is_judged_graph_by_graph():
    def body(h):
        h = h.tanh()
        torch._dynamo.graph_break()
        return h.cos()

    assert (
        assert_sound(Program(body), batch(), backend=opaque_backend("faithful", lambda y: y)).coverage[
            "kernels"
        ][0]
        > 1
    )
    verdict = assay.check(Program(body), batch(), backend=opaque_backend("skewed", lambda y: y * 1.001))
    assert {finding[:2] for finding in wrong_findings(verdict)} == {("compiled", "program")}


def test_an_opaque_backend_that_is_wrong_only_once_fails():
    gains = iter([1.5])
    backend = opaque_backend("flaky", lambda y: y * next(gains, 1))
    verdict = assay.check(Program(torch.tanh), batch(), backend=backend)
    assert verdict.status == "fail_accuracy"
    assert "1 of 5" in verdict.explanation


@pytest.mark.filterwarnings("ignore")
def test_a_backend_that_raises_is_not_a_verdict_on_numbers():
    verdict = assay.check(Program(torch.tanh), batch(), backend=opaque_backend("broken", lambda y: 1 / 0))
    assert (verdict.status, verdict.coverage["ops"]) == ("fail_to_run", (2, 2))
