"""What goes wrong in Assay is never blamed on the stack under test."""

from unittest import mock

import pytest
import torch
from planting import Program, batch, gaps, spoiled, wrong_findings
from torch._inductor import lowering

import assay
from assay.adapter import dynamo_hooks, inductor_hooks, private_names, probes
from assay.audit import record

pytestmark = pytest.mark.filterwarnings("ignore")
HOOKS = [*inductor_hooks.InductorHooks().hooks(), *dynamo_hooks.DynamoHooks().hooks()]


def check_tanh(**options):
    return assay.check(Program(torch.tanh), batch(), **options)


def test_this_pytorch_has_every_private_name():
    assert not private_names.missing_among(
        [*private_names.FOR_WATCHING, *private_names.FOR_COMPILING, *HOOKS]
    )


def test_a_missing_private_name_is_named(monkeypatch):
    monkeypatch.delattr(torch._C, "_current_autograd_node")
    verdict = check_tanh(checks=["ops"])
    assert gaps(verdict) == {("hook_missing", "the program")}
    assert "_current_autograd_node" in verdict.explanation


def test_a_removed_hook_leaves_only_its_checks_undone(monkeypatch):
    monkeypatch.delattr("torch._inductor.compile_fx.cudagraphify")
    verdict = check_tanh()
    assert gaps(verdict) == {("hook_missing", "Inductor's code")}
    assert "cudagraphify" in verdict.explanation
    assert verdict.coverage["ops"] == (2, 2)


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (inductor_hooks.InductorHooks, "_run_node"),
        (inductor_hooks.InductorHooks, "_record"),
        (dynamo_hooks.DynamoHooks, "_compile"),
        (probes.ProbeWriter, "kernels_written"),
    ],
    ids=lambda value: getattr(value, "__name__", value),
)
def test_a_hook_that_raises_fails_no_compilation(monkeypatch, owner, name):
    monkeypatch.setattr(owner, name, lambda *_, **__: 1 / 0)
    verdict = check_tanh()
    assert {reason for reason, _ in gaps(verdict)} == {"audit_failed"}, verdict.explanation


def test_a_fault_that_only_a_shortcut_causes_is_not_reported(monkeypatch):
    def faulty_shortcuts():
        return mock.patch.dict(lowering.lowerings, {torch.ops.aten.tanh.default: lowering.sigmoid})

    monkeypatch.setattr("assay.adapter.compiler.shortcuts", faulty_shortcuts)
    verdict = check_tanh()
    assert verdict.status == "pass"
    assert "fewer of Assay's patches" in verdict.explanation


def test_evidence_that_cannot_be_written_costs_no_finding(monkeypatch, tmp_path):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    plain = record.Record.__init__

    def keeping_evidence(self, request, on_phase):
        request.evidence_dir = str(tmp_path)
        plain(self, request, on_phase)

    monkeypatch.setattr(record.Record, "__init__", keeping_evidence)
    monkeypatch.setattr(record, "save_claim", full_disk)
    with spoiled("tanh", lambda y: y * 1.01):
        verdict = check_tanh(checks=["ops"])
    assert wrong_findings(verdict) == [("eager", "op", "aten.tanh")]
    assert "some evidence was not kept" in verdict.explanation


def test_a_lone_surrogate_in_an_exception_is_the_programs_own_failure():
    def body(h):
        raise ValueError("no file \udcff.bin")

    verdict = assay.check(Program(body), batch(), checks=["ops"])
    assert verdict.status == "eager_fail_to_run"
    assert r"\udcff.bin" in verdict.explanation


def test_upstream_uses_its_cosine_rule_for_a_model_that_refuses_float64():
    def refusing(h):
        assert h.dtype != torch.float64
        return h.tanh()

    @torch._dynamo.register_backend
    def scaling(graph, _):
        return lambda *args: [result * 1.5 for result in graph(*args)]

    verdicts = [assay.check(Program(body), batch(), backend="scaling") for body in (refusing, torch.tanh)]
    assert [verdict.upstream_status for verdict in verdicts] == ["pass", "fail_accuracy"]
    assert [verdict.status for verdict in verdicts] == ["fail_accuracy"] * 2
