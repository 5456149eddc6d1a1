"""`assay.watch`, which shares all but its start with `assay exec`."""

import ctypes

import pytest
import torch
from torch import nn

import assay as api


def train(compile=lambda module: module, steps=3):
    torch.manual_seed(0)
    module = nn.Sequential(nn.Linear(8, 16), nn.GELU())
    forward, optimizer = compile(module), torch.optim.SGD(module.parameters(), 0.1)
    for _ in range(steps):
        forward(torch.randn(4, 8)).sum().backward()
        optimizer.step()
    return module[0].weight.tolist(), torch.rand(1).item()


def test_a_finding_names_its_place_and_test_in_a_run_folder(assay, tmp_path, request):
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("gelu", lambda x, approximate="none": x * (1.702 * x).sigmoid(), "CPU")
        with api.watch(checks=["ops"], out=tmp_path / "run") as watched:
            train()
    finding = watched.verdict.findings[0]
    assert (finding.ops, finding.module, finding.call) == (("aten.gelu",), "1", 1)
    assert finding.source.startswith("test_watch.py:")
    assert assay.report("run")["cases"][0]["findings"][0]["test"] == request.node.nodeid
    with pytest.raises(ValueError, match="not empty"), api.watch(out=tmp_path / "run"):
        pass


def test_every_call_skips_none():
    judged = {}
    for every_call in False, True:
        with api.watch(checks=["ops"], every_call=every_call) as watched:
            for _ in range(100):
                torch.ones(3)
        judged[every_call] = watched.verdict.coverage["ops"][0]
    assert judged[False] < 10
    assert judged[True] == 100


def test_the_programs_error_passes_through():
    with pytest.raises(RuntimeError, match="must match"), api.watch(checks=["ops"]) as watched:
        torch.ones(2) + torch.ones(3)
    assert watched.verdict.status == "fail_to_run"


def test_a_kernel_that_is_no_op_needs_a_reference():
    def fill(x):
        result = torch.empty_like(x)
        ctypes.memset(result.data_ptr(), 0x3F, x.nbytes)  # which freed memory does not hold already
        return result

    with api.watch(checks=["ops"]) as without:
        fill(torch.rand(9, 9)).sum()
    assert [item.reason for item in without.verdict.unchecked] == ["opaque"]
    with pytest.MonkeyPatch.context() as patch, api.watch(checks=["ops"]) as wrong:
        patch.setattr("assay.adapter.user_calls._references", {})
        api.register_reference(fill, lambda x: x * 3)
        fill(torch.rand(9, 9)).sum()
    assert (wrong.verdict.findings[0].ops, wrong.verdict.unchecked) == (("fill",), ())


def test_compiled_training_is_judged_and_unchanged():
    plain = train(torch.compile)
    with api.watch() as watched:
        assert train(torch.compile) == plain
    assert watched.verdict, watched.verdict.explanation
    assert all(judged for judged, _ in watched.verdict.coverage.values())


def test_a_wrong_rewrite_is_named():
    def erf_as_tanh(graph):
        for node in graph.find_nodes(op="call_function", target=torch.ops.aten.erf.default):
            node.target = torch.ops.aten.tanh.default

    options = {"joint_custom_post_pass": erf_as_tanh}
    with api.watch() as watched:
        train(lambda module: torch.compile(module, options=options), steps=1)
    (finding,) = watched.verdict.findings
    assert (finding.side, finding.stage) == ("compiled", "graph_pass")


def test_a_custom_op_in_a_graph_is_called_once():
    calls = []

    @torch.library.custom_op("watched::counted", mutates_args=())
    def counted(x: torch.Tensor) -> torch.Tensor:
        calls.append(x)
        return x.cosh()

    counted.register_fake(torch.empty_like)
    with api.watch() as watched:
        torch.compile(lambda x: counted(x))(torch.linspace(0, 1, 5))
    assert len(calls) == 1
    assert [(item.check, item.reason) for item in watched.verdict.unchecked] == [("rewrites", "side_effects")]
    assert watched.verdict.coverage["kernels"] == (1, 1)
