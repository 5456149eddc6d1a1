"""Runs a candidate as its script would, and asks the audit whether a result is wrong."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from assay import _native
from assay._native import Grade, Scope, Side
from assay.adapter.ops import composite_kernel
from assay.adapter.standalone import (
    BufferPoison,
    builds_weights_in,
    compile_arguments,
    shipping_text,
    without_kernels,
)
from assay.audit.claim import Claim
from assay.audit.judge import judge
from assay.audit.lanes.evaluation import Evaluation
from assay.audit.lanes.program import run_lane
from assay.audit.oracle import Oracle
from assay.audit.results import Key, Part
from assay.audit.step import Step
from assay.audit.whole_results import WholeResults, as_values, worst_of, wrong_among
from assay.ir.fragment import Fragment, Ref
from assay.ir.tensors import same_bits
from assay.repro.candidate import Candidate, Failure, Results
from assay.repro.crashes import is_same_error
from assay.repro.program import Program
from assay.repro.request import Request
from assay.subject import Subject


class Judge:
    def __init__(self, request: Request) -> None:
        self._key, self._settings, self._finding = request.case.key, request.case.settings, request.finding
        self._trusts_eager, self._error = request.trusts_eager, request.error
        self._is_intermittent = self._finding.bad_runs < self._finding.runs
        device = torch.device(self._key.device)
        self._calls = _native.calls_to_clear(self._finding, device.type == "cpu")
        self.oracle = Oracle(
            device, on_cpu=self._settings.oracle == "cpu", tf32=self._settings.tf32, in_slabs=False
        )
        self._poison = BufferPoison(device.type)
        self.compiles = self._finding.side is Side.COMPILED
        self.ships = self.compiles and self._key.mode != "training" and builds_weights_in(self._settings)
        self.last_error = ""

    def candidate(self, program: Program) -> Candidate:
        learns = bool(program.build_model) or any(x.requires_grad for x in program.inputs)
        differentiates = learns and (self._key.mode == "training" or program.symptom is not None)
        if not (self.compiles and program.can_be_reduced):
            return Candidate(program, differentiates, {})
        arguments = compile_arguments(self._settings, program.draws)
        compiled = shipping_text(self._settings, arguments) if self.ships else ""
        return Candidate(program, differentiates, arguments, compiled)

    def __call__(self, program: Program, *, interpreted: bool) -> Failure | None:
        candidate = self.candidate(program)
        function, arguments = candidate.code["program"], candidate.compile_arguments
        eager = candidate.execute() if arguments else None  # raises if it is not a legal program
        if arguments:
            torch.compiler.reset()
            arguments = without_kernels(arguments) if interpreted else arguments
            function = candidate.code["shipped"] if self.ships else torch.compile(function, **arguments)
        if self._error:
            return self._raising(candidate, function)
        find_failure = self._judge_ops if program.is_aten else self._judge_program
        if program.symptom:
            find_failure = partial(program.symptom.failure, self.oracle)
            if program.symptom.is_seeded:
                return find_failure(candidate, candidate.execute())
        sound: Results | None = None
        for _ in range(self._calls):
            with self._poison.applied():
                results = candidate.execute(function)
            if sound and all(map(same_bits, results, sound)):
                continue
            if failure := find_failure(candidate, results):
                if eager and self._trusts_eager and failure.shows_in(eager[failure.result]):
                    return None  # then the test would outlast the fault
                return self._repeated(failure, results[failure.result], function, varies=bool(sound))
            sound = results
        return None

    def _raising(self, candidate: Candidate, function: Callable[..., Any]) -> Failure | None:
        try:
            candidate.execute(function)
        except Exception as error:
            if is_same_error(error, self._error):
                return Failure.crash(candidate)
            raise
        return None

    def _repeated(
        self, failure: Failure, wrong: torch.Tensor, function: Callable[..., Any], varies: bool
    ) -> Failure | None:
        """The failure with what its script must do to see it, unless it does not show again."""

        def result() -> torch.Tensor:
            return failure.candidate.execute(function)[failure.result]

        failure.locate(wrong)
        # NaN may be the poison, left behind for the next call to find.
        may_be_steady = not (
            varies or self._is_intermittent or (self._poison.was_used and wrong.isnan().any())
        )
        if may_be_steady and all(same_bits(result(), wrong) for _ in range(_native.STEADY_CALLS)):
            return failure
        with self._poison.applied():
            failures = sum(failure.shows_in(result()) for _ in range(_native.COUNTED_CALLS))
        failure.calls = _native.calls_to_expose(failures)
        failure.set_up = self._poison.lines if self._poison.was_used else []
        return failure if failures else None

    def _judge_ops(self, candidate: Candidate, results: Results) -> Failure | None:
        program, scope = candidate.program, Scope.LIBRARY_OP
        fragment = program.fragment
        if self.compiles or self._finding.grade is Grade.IMPRECISE:
            scope = Scope.GENERATED_KERNEL  # here no weaker arithmetic is an excuse
        elif any(node.computes and composite_kernel(node.op) for node in fragment.nodes):
            scope = Scope.COMPOSITE
        judged = Fragment(fragment.inputs, fragment.nodes, [*fragment.outputs, *map(Ref, fragment.inputs)])
        claim = Claim(Evaluation(judged, program.inputs), list(results), scope, program.second_opinion)
        return Failure.of_claim(self.oracle, candidate, claim)

    def _judge_program(self, candidate: Candidate, results: Results) -> Failure | None:
        # A candidate has its own backward and autocast.
        step = Step(Subject(candidate.instance, torch.mean), self.oracle.device)
        observed = {Key(Part.OUTPUT, f"output {i}"): result for i, result in enumerate(results)}
        exact = run_lane(self.oracle, step)
        exact.values = {key: exact.values[key] for key in observed if key in exact.values}
        work = WholeResults(step, exact, as_values(observed), Scope.PROGRAM)
        work.is_narrow |= bool(candidate.program.autocast)
        if not (wrong := wrong_among(judge(self.oracle, work))):
            return None
        key = worst_of(wrong)
        pair, verdict = wrong[key].pair, wrong[key].verdict
        return Failure.of(candidate, list(observed).index(key), pair, verdict) if pair and verdict else None
