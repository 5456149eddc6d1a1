"""Ways in which a fault, or the lack of a check, could slip through as a pass."""

import dataclasses
import itertools
from types import SimpleNamespace

import pytest
import torch
from planting import Program, backend_that, batch, gaps, quadruple_halves, spoiled, wrong_findings
from torch import nn

import assay
from assay.testing import assert_sound

pytestmark = pytest.mark.filterwarnings("ignore")
FAULTY = backend_that(quadruple_halves)


class Box:
    def __init__(self, value):
        self.value = value


@dataclasses.dataclass
class Record:
    value: torch.Tensor


def lazily(value):
    yield value


@pytest.mark.parametrize(
    "wrap",
    [
        Box,
        Record,
        lazily,
        lambda y: {"deep": [SimpleNamespace(inner=Box(y))]},
        lambda y: torch.distributions.Normal(y, 1.0),
        lambda y: y.sum().item(),
        lambda y: y.tolist(),
        lambda y: y.numpy(),
    ],
    ids=["object", "dataclass", "generator", "nested", "distribution", "float", "list", "array"],
)
def test_a_result_counts_whatever_holds_it(wrap):
    program = Program(lambda h: wrap(h * 0.5))
    assert_sound(program, batch(), backend="aot_eager")
    assert assay.check(program, batch(), backend=FAULTY, checks=["program"]).status == "fail_accuracy"


def test_training_differentiates_what_an_object_holds():
    program = Program(lambda h: (h.sum(), Box(h.tanh())))
    with spoiled("tanh_backward", lambda y: y * 1.01):
        verdict = assay.check(program, batch(), mode="training", checks=["ops"])
    assert wrong_findings(verdict) == [("eager", "op", "aten.tanh_backward")]


class Remembering(nn.Module):
    def __init__(self, remember):
        super().__init__()
        self.remember, self.kept = remember, torch.zeros(64, 32)

    def forward(self, x, cache):
        self.remember(self, cache, x * 0.5)
        return x + 1


@pytest.mark.parametrize(
    "remember",
    [
        lambda module, cache, y: cache.value.copy_(y),
        lambda module, cache, y: setattr(cache, "value", y),
        lambda module, cache, y: module.kept.add_(y),
        lambda module, cache, y: setattr(module, "fresh", y),
    ],
    ids=["written in an argument", "set on an argument", "written on the module", "set on the module"],
)
def test_state_that_the_step_changes_is_a_result(remember):
    module, inputs = Remembering(remember), (batch(), Box(torch.zeros(64, 32)))
    assert_sound(module, inputs, backend="aot_eager")
    assert assay.check(module, inputs, backend=FAULTY, checks=["program"]).status == "fail_accuracy"


def test_a_program_that_is_never_compiled_does_not_pass():
    verdict = assay.check(Program(torch.tanh).apply(_never_compile), batch(), backend="aot_eager")
    assert ("not_compiled", "the compiler") in gaps(verdict)


def _never_compile(module):
    module.forward = torch.compiler.disable(module.forward)


def test_a_graph_break_passes_and_the_compiled_share_is_reported():
    left_eager = torch.compiler.disable(lambda h: h.sin().cos())
    verdict = assert_sound(Program(lambda h: left_eager(h).tanh()), batch(), backend="aot_eager")
    assert "50% of" in verdict.explanation


def test_a_suppressed_compiler_error_does_not_pass():
    def fail_on_tanh(node):
        assert node.target != "tanh", "no kernel for tanh"

    def body(h):
        torch._dynamo.graph_break()
        return h.tanh()

    with torch._dynamo.config.patch(suppress_errors=True):
        verdict = assay.check(Program(body), batch(), backend=backend_that(fail_on_tanh))
    assert ("compiler_error", "code that fell back to eager") in gaps(verdict)
    assert "no kernel for tanh" in verdict.explanation


def test_hitting_the_recompile_limit_does_not_pass(monkeypatch):
    monkeypatch.setattr("assay.adapter.compiler._RECOMPILE_LIMIT", 2)

    def scale(h, name):
        return h * len(name)

    @torch.compiler.disable(recursive=False)
    def body(h):
        for length in range(4):
            h = h + scale(h, "x" * length)
        return h

    verdict = assay.check(Program(body), batch(), backend="aot_eager")
    assert ("recompile_limit", "code that fell back to eager") in gaps(verdict)


def test_training_with_no_backward_pass_does_not_pass():
    verdict = assay.check(Program(torch.Tensor.detach), batch(), mode="training", checks=["ops"])
    assert gaps(verdict) == {("no_backward", "the backward pass")}


def test_results_that_are_all_nan_do_not_pass():
    verdict = assay.check(Program(torch.tanh), batch() * torch.nan, backend="aot_eager")
    assert ("all_nan", "the program") in gaps(verdict)


@pytest.mark.parametrize("spoil", [lambda y: y[:-1], torch.Tensor.half], ids=["shape", "dtype"])
def test_a_result_of_the_wrong_shape_or_dtype_is_wrong(spoil):
    with spoiled("tanh", spoil, dtypes=[torch.float32]):
        verdict = assay.check(Program(torch.tanh), batch(), checks=["ops"])
    assert wrong_findings(verdict) == [("eager", "op", "aten.tanh")]

    @torch._dynamo.register_backend(name=f"misfit_{id(spoil)}")
    def backend(graph, _):
        return lambda *args: [spoil(result) for result in graph(*args)]

    verdict = assay.check(Program(torch.tanh), batch(), backend=f"misfit_{id(spoil)}")
    assert {finding[0] for finding in wrong_findings(verdict)} == {"compiled"}


def test_a_suspect_whose_trial_raises_is_unchecked(monkeypatch):
    monkeypatch.setattr("assay.audit.judge._run_lanes", lambda *_: 1 / 0)
    with spoiled("tanh", lambda y: y * 1.01):
        verdict = assay.check(Program(torch.tanh), batch(), checks=["ops"])
    assert ("audit_failed", "aten.tanh") in gaps(verdict)


@pytest.mark.parametrize("op", ["_int_mm", "bitwise_xor.Tensor", "gather"])
def test_an_integer_kernel_is_not_its_own_witness(op):
    def body(codes):
        mixed = torch._int_mm(codes, codes.T.contiguous()) ^ codes[:, :1].int()
        return mixed.gather(1, codes.long().abs())

    codes = torch.randint(-31, 32, (32, 32), dtype=torch.int8, generator=torch.Generator().manual_seed(0))
    calls = itertools.count()
    for spoil in (lambda y: y + 1, lambda y: y + 1 + next(calls)):
        with spoiled(op, spoil, dtypes=[torch.int32]):
            verdict = assay.check(body, codes, checks=["ops"])
        assert wrong_findings(verdict) == [("eager", "op", f"aten.{op.partition('.')[0]}")]


def test_a_kernel_that_gives_garbage_in_every_dtype_is_wrong():
    garbage = torch.Generator().manual_seed(0)
    every_dtype = (torch.float32, torch.float64)
    with spoiled("erfinv", lambda y: torch.randn(y.shape, generator=garbage).to(y.dtype), every_dtype):
        verdict = assay.check(Program(lambda h: h.tanh().erfinv()), batch(), checks=["ops"])
    assert wrong_findings(verdict) == [("eager", "op", "aten.erfinv")]


def test_rounding_is_not_blamed_for_what_was_not_judged():
    verdict = assay.check(Program(lambda h: h * 0.5), batch(), backend=FAULTY, checks=["ops", "rewrites"])
    assert verdict.upstream_status == "fail_accuracy"
    assert gaps(verdict) == {("out_of_reach", "the backend's rewriting")}
    assert "is rounding" not in verdict.explanation
