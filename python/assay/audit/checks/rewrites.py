"""The Rewrites check: the program as written against its final graphs, both in fp64."""

from collections.abc import Callable

from assay import _native
from assay._native import Scope, Side
from assay.adapter.compiler import Compiler
from assay.adapter.stages import AOT, FINAL, FINDING_STAGES, PHASE_NAMES, Stage
from assay.audit.checks.folds import check_folds
from assay.audit.evidence import as_text
from assay.audit.judge import judge
from assay.audit.lanes.program import LaneRun, Values, run_lane
from assay.audit.oracle import Oracle
from assay.audit.record import Record
from assay.audit.results import Key
from assay.audit.step import Step
from assay.audit.whole_results import Assessments, WholeResults, worst_of, wrong_among
from assay.errors import tolerate
from assay.ir.fragment import Place
from assay.ir.gap import Gap, Reason, gap_from


class RewritesCheck:
    def __init__(
        self, oracle: Oracle, record: Record, step: Step, compiler: Compiler, exact: LaneRun
    ) -> None:
        self._oracle = oracle
        self._record = record
        self._step = step
        self._compiler = compiler
        self._exact = exact

    def _run(self, stage: Stage | None, *, traced: bool = False) -> LaneRun:
        script, compiler = self._exact.script, self._compiler
        if stage is None:
            return run_lane(self._oracle, self._step, script=script, traced=traced)
        return run_lane(
            self._oracle,
            self._step,
            script=script,
            form=compiler,
            swap=lambda at: compiler.as_of(stage, at.announce),
            traced=traced,
        )

    def check(self) -> None:
        stages = self._compiler.stages()
        if not stages and not self._compiler.graph_calls:
            return  # that nothing was compiled is in the ledger already
        # The graphs of a backend that hides its own are judged whole, by the Kernels check.
        is_hidden = not self._compiler.is_probed() and not self._compiler.trouble
        if not stages or (
            stages[-1].phase != FINAL and not (is_hidden and self._record.is_complete("kernels"))
        ):
            gap = Gap(Reason.OUT_OF_REACH, "the backend's rewriting", "its graphs cannot be run in fp64")
            self._record.unchecked(self._compiler.trouble or gap, "rewrites")
        if not stages:
            return
        check_folds(self._oracle, self._record, self._compiler.take_folds())
        try:
            work = WholeResults(self._step, self._exact, self._run(stages[-1]).values, Scope.REWRITE)
            assessments = judge(self._oracle, work)
        except Exception as error:
            self._record.unchecked(gap_from(error, "the final graphs"), "rewrites")
            return
        self._record.obligations("rewrites", work.obligations(assessments))
        wrong = wrong_among(assessments)
        if wrong and not self.locate(work, wrong, lambda run: run.values):
            gap = Gap(Reason.UNDETERMINED, work.what, f"{worst_of(wrong).name} was wrong once, but not again")
            self._record.unchecked(gap, "rewrites")

    def locate(self, work: WholeResults, wrong: Assessments, values_of: Callable[[LaneRun], Values]) -> bool:
        """Blames the first stage whose results are wrong, if there is one."""
        stages = self._compiler.stages()

        def wrong_at(stage: Stage) -> list[Key] | None:
            try:
                return work.still_wrong(self._oracle, wrong, values_of(self._run(stage)))
            except Exception as error:  # a graph between two passes need not be runnable
                tolerate(error)
                return None

        keys = wrong_at(stages[-1])
        if not keys:
            return False
        good: Stage | None = None
        bad, untried = stages[-1], stages[:-1]
        while untried:
            middle = len(untried) // 2
            found = wrong_at(untried[middle])
            if found is None:
                del untried[middle]
            elif found:
                bad, keys, untried = untried[middle], found, untried[:middle]
            else:
                good, untried = untried[middle], untried[middle + 1 :]
        self._blame({key: wrong[key] for key in keys}, good, bad)
        return True

    def _blame(self, wrong: Assessments, good: Stage | None, bad: Stage) -> None:
        # The program computes the same as any good stage, and unlike Dynamo's graph it knows its lines.
        good = good if good and good.phase >= AOT else None
        runs = [self._run(stage, traced=True) for stage in (good, bad)]
        tracers = [run.tracer for run in runs if run.tracer]
        traces = [
            tracer.trace([run.values[key].writer for key in wrong if key in run.values])
            for run, tracer in zip(runs, tracers, strict=True)
        ]
        culprits = _native.find_divergence(traces[0], traces[1], good is not None)
        places = [tracers[culprit.after].places[culprit.value] for culprit in culprits]
        place, backward = next((found for found in places if any(found[0])), (Place(), False))
        phase = AOT if self._compiler.is_transparent and bad.phase == FINAL else bad.phase
        key = worst_of(wrong)
        graphs = "\n".join(as_text(graph.final) for graph in self._compiler.lowered.values())
        finding = self._record.find(
            wrong[key],
            Side.COMPILED,
            FINDING_STAGES.get(phase, _native.Stage.GRAPH_PASS),
            place,
            ops=[culprit.op for culprit in culprits],
            texts={"graph.txt": graphs} if graphs else None,
        )
        finding.backward, finding.graph_pass = backward, bad.name or PHASE_NAMES.get(phase, "")
        finding.reason = f"in {key.name}, {finding.reason}"
