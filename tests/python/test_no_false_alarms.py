"""Sound programs of kinds that a naive judge fails, each beside the fault that it must still catch."""

from contextlib import contextmanager

import pytest
import torch
from planting import Program, batch, spoiled, wrong_findings
from torch import nn

import assay
from assay.testing import assert_sound

pytestmark = pytest.mark.filterwarnings("ignore")
loops_may_mutate = pytest.mark.skipif(torch.__version__ < "2.13", reason="PyTorch refuses such a loop")


@contextmanager
def replaced(op, kernel):
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl(op, kernel, "CPU", allow_override=True)
        yield


def sorting_ties_backwards(spoil):
    def sort(x, dim=-1, descending=False):
        values, indices = x.flip(dim).sort(dim=dim, descending=descending, stable=True)
        return values, spoil(x.shape[dim] - 1 - indices)

    return replaced("sort", sort)


def route(h):
    experts, order = h.argmax(1).remainder(4).sort()
    return (h[order] * experts[:, None])[order.argsort()]


def test_any_order_of_ties_in_an_integer_sort_is_right():
    with sorting_ties_backwards(lambda indices: indices):
        assert_sound(Program(route), batch(), backend="aot_eager")


def test_indices_that_are_no_permutation_are_wrong():
    with sorting_ties_backwards(lambda indices: torch.cat([indices[1:2], indices[1:]])):
        verdict = assay.check(Program(route), batch(), checks=["ops"])
    assert wrong_findings(verdict) == [("eager", "op", "aten.sort")]


def test_a_branch_in_training_passes():
    def branch(h):
        return torch.cond(h.sum() > 0, lambda h: h.sin(), lambda h: (h * h.sum(0)).cos(), (h,))

    assert_sound(Program(branch), batch(rows=4), mode="training")


class CountingLoop(nn.Module):
    def __init__(self, before):
        super().__init__()
        self.before = before
        self.register_buffer("tests", torch.zeros(32))

    def forward(self, x):
        def go_on(turn, value):
            self.tests.add_(1.0)
            return turn < 3

        self.before(self.tests)
        start = (torch.zeros((), dtype=torch.int64), x)
        return torch.while_loop(go_on, lambda turn, value: (turn + 1, value * 0.5), start)[1] + self.tests


@loops_may_mutate
def test_a_loop_that_mutates_passes():
    assert_sound(CountingLoop(lambda tests: None), batch())


@loops_may_mutate
def test_a_write_that_a_compiled_loop_loses_is_blamed_on_the_loop():
    verdict = assay.check(CountingLoop(lambda tests: tests.add_(0.5)), batch())
    assert wrong_findings(verdict) == [("compiled", "kernel", "higher_order.while_loop")]


class Trains(nn.Module):
    def forward(self, x):
        torch.manual_seed(0)
        model = Program(torch.tanh)
        compiled, optimizer = torch.compile(model), torch.optim.AdamW(model.parameters(), fused=True)
        for _ in range(2):
            with torch.enable_grad():
                loss = compiled(x).square().mean()
                loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 0.5)
            optimizer.step()
            optimizer.zero_grad()
        return loss.detach()


def test_a_program_with_its_own_compilation_and_optimizer_passes():
    assert_sound(Trains(), batch())


def test_an_eager_fault_in_code_that_dynamo_leaves_alone_is_blamed_once():
    left_eager = torch.compiler.disable(torch.tanh)
    with spoiled("tanh", lambda y: y * 1.01):
        verdict = assay.check(Program(lambda h: left_eager(h).sin()), batch(), backend="aot_eager")
    assert wrong_findings(verdict) == [("eager", "op", "aten.tanh")]


@pytest.mark.parametrize("mode", ["inference", "training"])
def test_a_value_rounded_to_16_bits_and_stored_wider_passes(mode):
    def quantise(h):
        scale = (h.abs().amax(1, keepdim=True) / 127.5).float()
        into = torch.mul(h.detach(), 0.3, out=torch.empty(h.shape))
        return scale, into, h / scale

    assert_sound(Program(quantise).bfloat16(), batch(torch.bfloat16), mode=mode)


def test_a_formula_in_rounded_steps_is_imprecise_and_no_race():
    def in_steps(gradient, y):
        return gradient * (1 - y) * y

    def gate(h):
        """Many elements are alike, and so round alike."""
        return (h[:1, :1] * 0 - 0.57).expand(512, 512).sigmoid().sum()

    with replaced("sigmoid_backward", in_steps):
        program = Program(gate).bfloat16()
        verdict = assert_sound(program, batch(torch.bfloat16), mode="training", checks=["ops"])
    assert [(f.grade, f.ops) for f in verdict.findings] == [("imprecise", ("aten.sigmoid_backward",))]
    assert " of 5 " not in verdict.explanation
