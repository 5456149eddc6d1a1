"""Runs a candidate as its script would, and asks the audit whether a result is wrong."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from assay import _native
from assay.adapter.standalone import BufferPoison, compile_arguments, without_kernels
from assay.audit.claim import Claim
from assay.audit.fragment import Fragment, Ref
from assay.audit.lane import Evaluation
from assay.audit.oracle import Oracle, is_narrow
from assay.audit.program_lanes import Comparison, run_lane
from assay.audit.step import Step
from assay.audit.tensors import same_bits
from assay.audit.trial import Defendant
from assay.repro.candidate import Candidate, Failure, Results
from assay.repro.program import Program
from assay.subject import Subject


class Judge:
    def __init__(self, request: dict[str, Any], lead: _native.Lead) -> None:
        self._key, self._settings, self._finding = request["key"], request["settings"], request["finding"]
        self._trusts_eager = request["trusts_eager"]
        self._is_intermittent = self._finding["bad_runs"] < self._finding["runs"]
        device = torch.device(self._key["device"])
        self._calls = lead.calls_to_clear(device.type == "cpu")
        self._oracle = Oracle(device, on_cpu=self._settings["oracle"] == "cpu", tf32=self._settings["tf32"])
        self._poison = BufferPoison(device.type)
        self.compiles = self._finding["side"] == "compiled"
        self.last_error = ""

    def __call__(self, program: Program, *, interpreted: bool) -> Failure | None:
        learns = bool(program.build_model) or any(x.requires_grad for x in program.inputs)
        arguments = compile_arguments(self._settings, program.draws) if self.compiles else {}
        candidate = Candidate(program, learns and self._key["mode"] == "training", arguments)
        function = candidate.code["program"]
        eager = candidate.execute() if self.compiles else None  # raises if it is not a legal program
        if self.compiles:
            torch.compiler.reset()
            function = torch.compile(function, **without_kernels(arguments) if interpreted else arguments)
        rule = self._rule_on_ops if program.is_aten else self._rule_on_program
        sound: Results | None = None
        for _ in range(self._calls):
            with self._poison.applied():
                results = candidate.execute(function)
            if sound and all(map(same_bits, results, sound)):
                continue
            if failure := rule(candidate, results):
                if eager and self._trusts_eager and failure.shows_in(eager[failure.result]):
                    return None  # then the test would outlast the fault
                return self._repeated(failure, results[failure.result], function, varies=bool(sound))
            sound = results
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

    def _rule_on_ops(self, candidate: Candidate, results: Results) -> Failure | None:
        program, scope = candidate.program, _native.Scope.LIBRARY_OP
        fragment = program.fragment
        if self.compiles or self._finding["grade"] == "imprecise":
            scope = _native.Scope.GENERATED_KERNEL  # here no weaker arithmetic is an excuse
        elif any(node.computes and node.op.composite_kernel() for node in fragment.nodes):
            scope = _native.Scope.COMPOSITE
        judged = Fragment(fragment.inputs, fragment.nodes, [*fragment.outputs, *map(Ref, fragment.inputs)])
        ruling = Claim(
            Evaluation(judged, program.inputs), list(results), scope, program.second_opinion
        ).judge(self._oracle)
        if ruling.outcome != "wrong" or not ruling.verdict or not ruling.defendant:
            return None
        return Failure.of_values(
            candidate, ruling.result, ruling.defendant, ruling.verdict, loose=scope == _native.Scope.COMPOSITE
        )

    def _rule_on_program(self, candidate: Candidate, results: Results) -> Failure | None:
        oracle = self._oracle
        # A candidate has its own backward and autocast.
        key = self._key | {"mode": "inference", "dtype": "as_built"}
        step = Step(
            Subject(candidate.instance, torch.mean), key, self._settings | {"iterations": 1}, 0, False
        )
        exact = run_lane(oracle, step)
        positions = {f"output {i}": i for i in range(len(results))}
        for name, i in positions.items():
            if (results[i].dtype, results[i].shape) != (exact.real[name].dtype, exact.real[name].shape):
                return Failure.of_shape(candidate, i, exact.real[name])

        def defendant(name: str) -> Defendant:
            observed, value = results[positions[name]], exact.lanes[name].value
            return Defendant(
                observed, value, oracle.allowance(_native.OpModel(), observed.dtype), oracle.new_spread(value)
            )

        narrow = bool(candidate.program.autocast) or any(is_narrow(result.dtype) for result in results)
        comparison = Comparison(oracle, step, oracle.charge(_native.Scope.PROGRAM, _native.OpModel(), narrow))
        comparison.screen(
            {name: partial(defendant, name) for name in positions if not exact.lanes[name].unknown}
        )
        comparison.confirm()
        if not comparison.wrong:
            return None
        name, verdict, worst = comparison.worst()
        return Failure.of_values(candidate, positions[name], worst, verdict, loose=True) if worst else None
