"""The bodies of control flow are judged kernel by kernel, on each turn."""

from unittest import mock

import pytest
import torch
from planting import DEVICES, wrong_findings
from torch import nn
from torch._higher_order_ops.map import map as map_rows
from torch._higher_order_ops.scan import scan
from torch._inductor import lowering

import assay

aten = torch.ops.aten
pytestmark = pytest.mark.parametrize("device", DEVICES)


def branching(layer, x):
    return torch.cond(x.abs().sum() > 0, lambda x: layer(x).erf() + x, lambda x: x.cos(), (x,))


def looping(layer, x, turns=3):
    start = torch.zeros((), dtype=torch.int64, device=x.device)
    return torch.while_loop(lambda i, x: i < turns, lambda i, x: (i + 1, layer(x).erf() + x), (start, x))[1]


def scanning(layer, x):
    def step(carry, row):
        carry = (layer(carry) + row).erf()
        return carry, carry * 2

    return scan(step, torch.zeros_like(x[0]), x)


def mapping(layer, x):
    return map_rows(lambda row: layer(row).erf(), x)


@torch.compiler.nested_compile_region
def region(layer, x):
    return layer(x).erf() + x


def nesting(layer, x):
    return region(layer, region(layer, x))


def branching_in_a_loop(layer, x):
    start = torch.zeros((), dtype=torch.int64, device=x.device)
    return torch.while_loop(lambda i, x: i < 2, lambda i, x: (i + 1, branching(layer, x)), (start, x))[1]


class Flow(nn.Module):
    def __init__(self, body):
        super().__init__()
        self.layer, self.body = nn.Linear(16, 16), body

    def forward(self, x):
        return self.body(self.layer, x)


def check(body, device, **options):
    torch.manual_seed(0)
    # Inductor makes a loop of a scan or a map only where it may read the counter back.
    with torch._dynamo.config.patch(capture_scalar_outputs=True):
        return assay.check(Flow(body).to(device), torch.randn(3, 4, 16, device=device), **options)


def gain_on(op):
    genuine = lowering.lowerings[op]
    return mock.patch.dict(lowering.lowerings, {op: lambda x: lowering.mul(genuine(x), 1.001)})


@pytest.mark.parametrize("body", [branching, looping, scanning, nesting])
def test_sound_control_flow_passes_forward_and_backward(body, device):
    verdict = check(body, device, mode="training")
    assert verdict.status == "pass", verdict.explanation


@pytest.mark.parametrize("body", [scanning, mapping, nesting, branching_in_a_loop])
def test_a_fault_in_a_body_is_blamed_on_its_op_alone(body, device):
    with gain_on(aten.erf.default):
        verdict = check(body, device, checks=["kernels"])
    assert set(wrong_findings(verdict)) == {("compiled", "kernel", "aten.erf")}, verdict.explanation
    assert not verdict.unchecked, verdict.explanation


def test_a_fault_in_the_backward_of_a_body_is_named(device):
    with gain_on(aten.exp.default):  # only the derivative of erf has one
        verdict = check(branching, device, mode="training", checks=["kernels"])
    assert [finding.stage for finding in verdict.findings] == ["kernel"], verdict.explanation
    assert "aten.exp" in verdict.findings[0].ops, verdict.explanation


def test_each_turn_adds_its_kernels_to_the_coverage(device):
    def launches(turns):
        verdict = check(lambda layer, x: looping(layer, x, turns), device, checks=["kernels"])
        assert verdict.status == "pass", verdict.explanation
        return verdict.coverage["kernels"][0]

    # The condition, the product, and at least one generated kernel.
    assert launches(3) - launches(1) >= 2 * 3


def test_a_body_inside_a_cpp_wrapper_is_judged(device):
    if device == "cuda" and torch.__version__ < "2.12":
        pytest.skip("Inductor declares its stream twice")
    with gain_on(aten.erf.default):
        verdict = check(
            branching_in_a_loop, device, checks=["kernels"], inductor_options={"cpp_wrapper": True}
        )
    assert set(wrong_findings(verdict)) == {("compiled", "kernel", "aten.erf")}, verdict.explanation
    assert not verdict.unchecked, verdict.explanation
