"""What an op's gradients or tangents should be, element by element, from fp64 differences."""

from dataclasses import replace

import torch

from assay import _native
from assay.audit.judge import Pair
from assay.audit.lanes.evaluation import Evaluation
from assay.audit.lanes.runner import Runner
from assay.audit.oracle import Oracle
from assay.ir.dtypes import is_inexact
from assay.repro.candidate import Candidate, Failure, Results
from assay.repro.listing import SEED, seed_for
from assay.repro.program import Program
from assay.repro.symptom import Symptom

_ELEMENTS = 48  # of each gradient; each takes two calls
_FLOAT32_TERMS = 16  # how much larger than itself a derivative's terms may be


def _real(tensor: torch.Tensor) -> torch.Tensor:
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def _pair(observed: torch.Tensor, up: torch.Tensor, down: torch.Tensor) -> Pair:
    """From the slopes on either side. Where one is not finite, any value is right."""
    exact, spread = ((up + down) / 2).nan_to_num(0, 0, 0), (up - down).abs().nan_to_num(torch.inf, torch.inf)
    if observed.is_complex():
        exact, spread = torch.view_as_complex(exact), torch.view_as_complex(spread)
    allowance = _native.derivative_allowance(_FLOAT32_TERMS * float(exact.abs().max()), 0)
    return Pair(observed, exact, allowance, spread=spread)


class _Gradients(Symptom):
    can_be_reduced = True

    def failure(self, oracle: Oracle, candidate: Candidate, results: Results) -> Failure | None:
        program = candidate.program
        leaves = [i for i, x in enumerate(program.inputs) if x.requires_grad]
        point = [oracle.widen(x.detach()).contiguous() for x in program.inputs]
        outputs = program.fragment.run(program.fresh_inputs())

        def total() -> float:
            values = Evaluation(program.fragment, point).run(Runner(oracle))
            roots = (value for value, y in zip(values, outputs, strict=True) if y.requires_grad)
            return sum(float((value * seed_for(value)).sum().real) for value in roots)

        here = total()
        for position, i in enumerate(leaves, len(results) - len(leaves)):
            flat = _real(point[i]).view(-1)
            slopes = flat.new_full((2, len(flat)), torch.nan)
            for place in torch.linspace(0, len(flat) - 1, min(len(flat), _ELEMENTS)).long().tolist():
                start = float(flat[place])
                step = _native.DERIVATIVE_STEP * (abs(start) or 1)
                for side, sign in enumerate((1, -1)):
                    flat[place] = start + sign * step
                    slopes[side, place] = sign * (total() - here) / step
                flat[place] = start
            pair = _pair(results[position], *slopes.view(2, *_real(point[i]).shape))
            if failure := Failure.screened(oracle, candidate, position, pair):
                return failure
        return None


class _Tangents(Symptom):
    can_be_reduced = True
    definitions = ("from torch.autograd import forward_ad", "")

    def step(self, plain: list[str]) -> list[str]:
        return [
            "with forward_ad.dual_level():",
            f"    duals = [forward_ad.make_dual(y.detach().clone(), y.detach() * ({SEED}))"
            " if y.requires_grad else y for y in inputs]",
            "    duals = [forward_ad.unpack_dual(y) for y in function(*duals)]",
            "    results = [torch.zeros_like(y) if tangent is None else tangent for y, tangent in duals]",
        ]

    def failure(self, oracle: Oracle, candidate: Candidate, results: Results) -> Failure | None:
        program, step = candidate.program, _native.DERIVATIVE_STEP

        def values(distance: float) -> list[torch.Tensor]:
            point = [oracle.widen(x.detach()) for x in program.inputs]
            for x, given in zip(point, program.inputs, strict=True):
                if given.requires_grad:
                    x += x * seed_for(x) * distance
            return Evaluation(program.fragment, point).run(Runner(oracle))

        for position, (here, up, down) in enumerate(zip(*map(values, (0, step, -step)), strict=True)):
            if is_inexact(results[position].dtype) and here.numel():
                pair = _pair(results[position], _real(up - here) / step, _real(here - down) / step)
                pair.identity = "its tangent is its derivative"
                if failure := Failure.screened(oracle, candidate, position, pair):
                    return failure
        return None


def differentiated(program: Program, backward: bool) -> Program:
    """By its inputs that require a gradient. In 16 bits, rounding would hide a slight error."""
    return replace(program.in_float32(), symptom=_Gradients() if backward else _Tangents())
