"""A program and its test, run from the very text that their script will have."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

from assay import _native
from assay.audit.oracle import is_inexact, lend
from assay.audit.trial import Defendant
from assay.repro.program import Program
from assay.repro.source import listing_of
from assay.subject import Instance

Results = list[torch.Tensor]


def _plain(tensor: torch.Tensor) -> torch.Tensor:
    tensor = tensor.detach().cpu()
    return (torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor).contiguous()


class Candidate(torch.nn.Module):
    def __init__(self, program: Program, differentiates: bool, compile_arguments: dict[str, Any]) -> None:
        super().__init__()
        self.program = program
        self.compile_arguments = compile_arguments  # none for a fault of eager
        self.listing = listing_of(program, differentiates=differentiates)
        self.code: dict[str, Any] = {"__name__": "__main__"}
        exec(compile(_native.module_text(json.dumps(self.listing)), "repro.py", "exec"), self.code)

    def instance(self, seed: int = 0) -> Instance:
        if self.program.build_model:
            self.code["module"] = self.program.build_model()
        return Instance(self, tuple(self.program.fresh_inputs()), {})

    def forward(self, *inputs: torch.Tensor, function: Callable[..., Any] | None = None) -> Results:
        with torch.enable_grad():
            return [
                result.detach()
                for result in self.code["step"](function or self.code["program"], list(inputs))
            ]

    def execute(self, function: Callable[..., Any] | None = None) -> Results:
        return self.forward(*self.instance().args, function=function)


@dataclass(eq=False)
class Failure:
    """A candidate, and the test by which its script tells that one of its results is wrong."""

    candidate: Candidate
    result: int
    dtype: torch.dtype
    expected: torch.Tensor
    rounding: torch.Tensor
    gate: _native.Gate | None = None  # None when the shape or dtype is what is wrong
    calls: int = 1
    set_up: list[str] = field(default_factory=list)  # lines without which the fault may not show
    hotspot: _native.Hotspot = field(default_factory=lambda: _native.Hotspot([], []))

    @classmethod
    def of_shape(cls, candidate: Candidate, result: int, right: torch.Tensor) -> "Failure":
        return cls(candidate, result, right.dtype, _plain(right).double(), _plain(right).double().abs())

    @classmethod
    def of_values(
        cls, candidate: Candidate, result: int, defendant: Defendant, verdict: _native.Verdict, *, loose: bool
    ) -> "Failure | None":
        """None if no test that fits in a script separates the result from the exact one, rounded."""
        dtype, exact, spread = defendant.observed.dtype, _plain(defendant.exact), _plain(defendant.spread)
        if is_inexact(dtype):
            # An element's standard deviation is a known error over the score that this error gets.
            error, scores = exact.abs().clamp(min=1e-60), torch.empty_like(spread)
            defendant.allowance.score_elements(lend(exact + error), lend(exact), lend(spread), lend(scores))
            rounding = (error / scores).nan_to_num(0, 0).masked_fill(spread.isinf(), torch.inf)
            exact = torch.where(exact.to(dtype.to_real()).double().isinf(), exact * torch.inf, exact)
        else:
            rounding = spread.masked_fill(spread != 0, torch.inf)
        failure = cls(candidate, result, dtype, exact.double(), rounding)
        z = failure.errors(defendant.observed)
        failure.gate = _native.choose_gate(
            exact.numel(), verdict.gate == "bias", loose, lambda text: failure._measure(z, text)
        )
        return failure if failure.gate and not failure.shows_in(defendant.exact.to(dtype)) else None

    def errors(self, got: torch.Tensor) -> torch.Tensor | None:
        is_alike = (got.dtype, _plain(got).shape) == (self.dtype, self.expected.shape)
        return self.candidate.code["errors"](_plain(got), self.expected, self.rounding) if is_alike else None

    def _measure(self, z: torch.Tensor | None, statistic: str) -> float:
        return float(eval(statistic, {"z": z, "expected": self.expected}))

    def shows_in(self, got: torch.Tensor) -> bool:
        z = self.errors(got)
        return z is None or bool(self.gate and self._measure(z, self.gate.statistic) > self.gate.limit)

    def locate(self, got: torch.Tensor) -> None:
        z = self.errors(got)
        if z is not None and z.dim():
            worst = [int(i) for i in torch.unravel_index(z.abs().argmax(), z.shape)]
            self.hotspot = _native.Hotspot(z.shape, worst)
