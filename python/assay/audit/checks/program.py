"""The Whole-program check: real results against the shadow of the program as written."""

from dataclasses import replace

from assay import _native
from assay._native import Outcome, Scope, Side, Stage
from assay.audit import judge
from assay.audit.judge import Assessment
from assay.audit.lanes.program import LaneRun, run_lane
from assay.audit.oracle import Oracle
from assay.audit.record import Record
from assay.audit.results import Key, Results
from assay.audit.step import Step
from assay.audit.whole_results import Assessments, WholeResults, as_values, worst_of, wrong_among
from assay.ir.fragment import Place
from assay.ir.gap import Gap, Reason


class ProgramCheck:
    def __init__(
        self, oracle: Oracle, record: Record, step: Step, exact: LaneRun, eager: Results, *, is_backstop: bool
    ) -> None:
        """`eager` is empty if it is no execution of the same draws as `exact`."""
        self._oracle = oracle
        self._record = record
        self._eager = eager
        self._is_backstop = is_backstop
        # Eager widens an envelope only where its own ops were judged sound.
        is_trusted = record.is_complete("ops") and not record.wrong_so_far(Side.EAGER)
        scope = Scope.BACKSTOP if is_backstop else Scope.PROGRAM
        self.work = WholeResults(step, exact, {}, scope, eager if is_trusted else {})
        self._assessments: Assessments = {}
        self._executions: list[Results] = []

    @property
    def wrong(self) -> Assessments:
        """The results that are wrong with nothing yet found to explain it."""
        return wrong_among(self._assessments)

    def judge(self, executions: list[Results]) -> None:
        """Of several executions, the one with the most suspects."""
        works = [replace(self.work, observed=as_values(results)) for results in executions]
        screenings = [(work, judge.screen(self._oracle, work)) for work in works]
        self.work, screened = max(screenings, key=lambda one: len(judge.suspects_among(one[1])))
        self._executions = executions
        eager_faults = self._record.wrong_so_far(Side.EAGER)
        calls_faulty_library = self._is_backstop and any(finding.kernel for finding in eager_faults)
        if self._record.wrong_so_far(Side.COMPILED) or calls_faulty_library:
            screened |= dict.fromkeys(
                judge.suspects_among(screened), _native.Verdict()
            )  # which explains them
        self._assessments = judge.confirm(self._oracle, self.work, screened)
        self._set_aside_eager_faults(bool(eager_faults))
        script = self.work.exact.script
        if self._is_backstop and script and script.has_alike_draws:
            # Every kernel and rewrite is sound, so the likely cause is in which order its draws were used.
            gap = Gap(Reason.OTHER_DRAWS, "a result behind a random op", "several draws are alike")
            self._assessments |= dict.fromkeys(self.wrong, Assessment(gap=gap))

    def _set_aside_eager_faults(self, is_known: bool) -> None:
        """Compiled code may call the same faulty kernel as eager, or leave it to eager."""
        wrong = self.wrong
        if self._eager:
            keys = self.work.still_wrong(self._oracle, wrong, as_values(self._eager))
        else:
            keys = list(wrong) if is_known else []
        shared = {key: wrong[key] for key in keys if self._equals_eager(key, wrong[key])}
        if shared and not is_known:
            self.blame(shared, Side.EAGER)
        for key in keys:
            if key in shared or (is_known and self._is_backstop):
                self._assessments[key] = Assessment(_native.Verdict())
            elif is_known:
                self._assessments[key] = Assessment(gap=Gap(Reason.EAGER_FAULT, self.work.what, key.name))

    def _equals_eager(self, key: Key, assessment: Assessment) -> bool:
        if key not in self._eager or not assessment.pair or assessment.pair.misfit():
            return False
        beside_eager = replace(assessment.pair, exact=self._oracle.widen(self._eager[key]))
        return beside_eager.screen(self._oracle, self.work.criteria(self._oracle)).outcome is Outcome.SOUND

    def blame(self, wrong: Assessments, side: Side = Side.COMPILED) -> None:
        key, work = worst_of(wrong), self.work
        traced = run_lane(self._oracle, work.step, script=work.exact.script, traced=True)
        assert traced.tracer
        suspects = [traced.values[key].writer] if key in traced.values else []
        culprits = _native.find_divergence(traced.tracer.trace(suspects), _native.Trace([], [], []), False)
        ops = [culprit.op for culprit in culprits]
        finding = self._record.find(wrong[key], side, Stage.PROGRAM, Place(), ops=ops)
        finding.reason = f"in {key.name}, {finding.reason}"
        if len(self._executions) > 1:
            verdicts = [work.still_wrong(self._oracle, wrong, as_values(one)) for one in self._executions]
            finding.runs, finding.bad_runs = len(verdicts), sum(map(bool, verdicts))

    def obligations(self) -> list[Gap | None]:
        return self.work.obligations(self._assessments)
