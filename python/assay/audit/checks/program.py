"""The Whole-program check: compiled results against the shadow of the program as written."""

from functools import partial

from assay import _native
from assay.audit.casebook import Casebook
from assay.audit.fragment import Place
from assay.audit.oracle import Oracle, is_narrow
from assay.audit.program_lanes import Comparison, LaneRun, run_lane
from assay.audit.step import Results, Step
from assay.audit.trial import Defendant


class ProgramCheck:
    def __init__(
        self,
        oracle: Oracle,
        book: Casebook,
        step: Step,
        exact: LaneRun,
        eager: Results,
        executions: list[Results],
        *,
        backstop: bool,
    ) -> None:
        """Screens at once, and lets go of the results that pass."""
        self._oracle = oracle
        self._book = book
        self._step = step
        self._exact = exact
        self._is_backstop = backstop
        narrow = step.key["dtype"].startswith("amp") or any(
            is_narrow(tensor.dtype) for tensor in eager.values()
        )
        scope = _native.Scope.BACKSTOP if backstop else _native.Scope.PROGRAM
        self._names = [name for name, lane in exact.lanes.items() if lane.is_computed or lane.unknown]
        # Eager widens an envelope only where its own ops were judged sound.
        trusted = book.covers("ops") and not book.wrong_ones(side="eager")
        screened = [
            self._screen(oracle.charge(scope, _native.OpModel(), narrow), compiled, eager, trusted)
            for compiled in executions
        ]
        self.comparison = max(
            screened, key=lambda comparison: len(comparison.defendants) + len(comparison.wrong)
        )
        self._eager = {name: eager[name] for name in self.comparison.defendants}
        self._executions = executions if len(executions) > 1 else []

    def _screen(self, charge: _native.Charge, compiled: Results, eager: Results, trusted: bool) -> Comparison:
        comparison = Comparison(self._oracle, self._step, charge)
        known = [name for name, lane in self._exact.lanes.items() if not lane.unknown]
        shared = [name for name in known if name in compiled and compiled[name].dtype == eager[name].dtype]
        comparison.wrong |= {name: _native.dtype_verdict() for name in known if name not in shared}
        comparison.screen({name: partial(self._defendant, name, compiled, eager, trusted) for name in shared})
        return comparison

    def _defendant(self, name: str, compiled: Results, eager: Results, trusted: bool) -> Defendant:
        oracle, exact = self._oracle, self._exact.lanes[name].value
        spread = oracle.new_spread(exact)
        if trusted and eager[name].shape == exact.shape:
            oracle.widen_spread(_native.observed_lane(), oracle.widen(eager[name]), exact, spread)
        return Defendant(
            compiled[name], exact, oracle.allowance(_native.OpModel(), compiled[name].dtype), spread
        )

    def confirm(self) -> bool:
        """Whether a result is wrong with nothing yet found to explain it."""
        comparison = self.comparison
        if not comparison.defendants and not comparison.wrong:
            return False
        if self._book.wrong_ones(side="compiled"):
            return False
        if self._is_backstop and any("kernel" in finding for finding in self._book.wrong_ones(side="eager")):
            return False  # compiled code calls a library kernel that is wrong
        if self._exact.draws:
            # Its kernels are free to lay their draws out differently, so no difference can be pinned on them.
            comparison.undetermined = list(comparison.defendants)
            comparison.defendants = {}
        comparison.confirm()
        if self._book.wrong_ones(side="eager") and not self._is_backstop:
            comparison.wrong = {
                name: v for name, v in comparison.wrong.items() if not self._is_eagers_fault(name)
            }
        return bool(comparison.wrong)

    def _is_eagers_fault(self, name: str) -> bool:
        """Compiled code may call the same faulty library kernel."""
        defendant = self.comparison.defendants.get(name)
        if defendant is None:
            return False
        verdict = defendant.rescreen(self._oracle, self.comparison.charge, self._eager[name])
        return verdict.outcome == "wrong"

    def blame(self) -> None:
        name, verdict, defendant = self.comparison.worst()
        traced = run_lane(self._oracle, self._step, traced=True)
        assert traced.tracer
        suspects = [traced.lanes[name].writer] if name in traced.lanes else []
        culprits = _native.find_divergence(traced.tracer.trace(suspects), _native.Trace([], [], []), False)
        ops = [culprit.op for culprit in culprits]
        finding = self._book.sight(verdict, defendant, Place(), side="compiled", stage="program", ops=ops)
        finding["reason"] = f"in {name}, {finding['reason']}"
        if self._executions:
            wrong = [self.comparison.still_wrong(results, self._exact.lanes) for results in self._executions]
            finding.update(runs=len(wrong), bad_runs=sum(map(bool, wrong)))

    def judged(self, check: str) -> tuple[int, int]:
        missed = {name: lane.unknown for name, lane in self._exact.lanes.items() if lane.unknown}
        why = (
            "compiled code may draw other random numbers"
            if self._exact.draws
            else "rounding leaves it undetermined"
        )
        missed |= dict.fromkeys(self.comparison.undetermined, why)
        for reason in missed.values():
            self._book.unchecked(check, "a result", reason)
        names = {*self._names, *missed} or set(self._exact.lanes)
        return len(names) - len(missed), len(names)
