"""A program and its test, run from the very text that their script will have."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

from assay import _native
from assay._native import Outcome, Scope
from assay.audit.claim import Claim
from assay.audit.judge import Pair
from assay.audit.oracle import Oracle
from assay.ir.dtypes import is_inexact
from assay.ir.tensors import lend
from assay.repro.listing import listing_of
from assay.repro.program import Program
from assay.subject import Calling, Instance

Results = list[torch.Tensor]


def _plain(tensor: torch.Tensor) -> torch.Tensor:
    tensor = tensor.detach().cpu()
    return (torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor).contiguous()


class Candidate:
    def __init__(
        self, program: Program, differentiates: bool, compile_arguments: dict[str, Any], compiled: str = ""
    ) -> None:
        self.program = program
        self.compile_arguments = compile_arguments  # none for a fault of eager
        self.listing = listing_of(program, differentiates=differentiates, compiled=compiled)
        self.code = self.listing.functions()
        self.code["data"] = program.symptom.tensors if program.symptom else {}

    def instance(self, seed: int = 0) -> Instance:
        if self.program.build_model:
            self.code["module"] = self.program.build_model()
        return Instance(Calling(self.forward), tuple(self.program.fresh_inputs()), {})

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
    test: str = ""  # what that result stands for, if it is not the program's own
    calls: int = 1
    set_up: list[str] = field(default_factory=list)  # lines without which the fault may not show
    hotspot: _native.Hotspot = field(default_factory=lambda: _native.Hotspot([], []))

    @classmethod
    def crash(cls, candidate: Candidate) -> "Failure":
        """Its script tests no result."""
        return cls(candidate, 0, torch.float64, torch.empty(0), torch.empty(0))

    @classmethod
    def screened(cls, oracle: Oracle, candidate: Candidate, result: int, pair: Pair) -> "Failure | None":
        verdict = pair.screen(oracle)
        return cls.of(candidate, result, pair, verdict) if verdict.outcome is Outcome.WRONG else None

    @classmethod
    def of_claim(cls, oracle: Oracle, candidate: Candidate, claim: Claim, first: int = 0) -> "Failure | None":
        """The claim is on the candidate's results from `first` on."""
        # The weaker arithmetics that a library op has failed may leave an envelope too wide for a script.
        for scope in (claim.scope, *[Scope.GENERATED_KERNEL] * (claim.scope is Scope.LIBRARY_OP)):
            claim.scope = scope
            found = claim.judge(oracle)
            if not (found.is_wrong and found.pair and found.verdict):
                break
            if failure := cls.of(candidate, first + claim.blamed, found.pair, found.verdict):
                return failure
        return None

    @classmethod
    def of(cls, candidate: Candidate, result: int, pair: Pair, verdict: _native.Verdict) -> "Failure | None":
        """None if no test that fits in a script separates the result from the exact one, rounded."""
        if pair.observed is None or pair.exact is None:
            return None
        dtype, exact = pair.dtypes[1] if pair.dtypes else pair.observed.dtype, _plain(pair.exact)
        if pair.misfit():
            dtype = dtype if is_inexact(dtype) and is_inexact(exact.dtype) else pair.exact.dtype
            return cls(candidate, result, dtype, exact.double(), exact.double().abs(), test=pair.identity)
        spread = torch.zeros(exact.shape, dtype=torch.float64) if pair.spread is None else _plain(pair.spread)
        if is_inexact(dtype):
            # An element's standard deviation is a known error over the score that this error gets.
            error, scores = exact.abs().clamp(min=1e-60), torch.empty_like(spread)
            pair.allowance.score_elements(lend(exact + error), lend(exact), lend(spread), lend(scores))
            rounding = (error / scores).nan_to_num(0, 0).masked_fill(spread.isinf(), torch.inf)
            exact = torch.where(exact.to(dtype.to_real()).double().isinf(), exact * torch.inf, exact)
        else:
            rounding = spread.masked_fill(spread != 0, torch.inf)
        expected = exact if dtype is torch.int64 else exact.double()  # which would lose its last bits
        failure = cls(candidate, result, dtype, expected, rounding, test=pair.identity)
        errors = failure._errors(pair.observed)
        failure.gate = _native.choose_gate(verdict, errors) if errors else None
        return failure if failure.gate and not failure.shows_in(pair.exact.to(dtype)) else None

    def _errors(self, got: torch.Tensor) -> _native.Errors | None:
        if (got.dtype, _plain(got).shape) != (self.dtype, self.expected.shape):
            return None
        got, expected = _plain(got), self.expected
        if expected.dtype is torch.int64:
            got, expected = got != expected, torch.zeros_like(expected)
        return _native.Errors(*(lend(t.double().flatten()) for t in (got, expected, self.rounding)))

    def shows_in(self, got: torch.Tensor) -> bool:
        errors = self._errors(got)
        return errors is None or bool(self.gate and self.gate.trips(errors))

    def locate(self, got: torch.Tensor) -> None:
        errors, shape = self._errors(got), self.expected.shape
        if errors and shape and shape.numel():
            worst = [int(i) for i in torch.unravel_index(torch.tensor(errors.worst_element()), shape)]
            self.hotspot = _native.Hotspot(shape, worst)
