"""The Rewrites check: the program as written against its final graphs, both in fp64."""

from collections.abc import Callable
from functools import partial

import torch

from assay import _native
from assay.adapter.compiler import Compiler
from assay.adapter.stages import AOT, FINAL, FINDING_STAGES, PHASE_NAMES, Stage
from assay.audit.casebook import Casebook
from assay.audit.evidence import as_text
from assay.audit.fragment import Place
from assay.audit.oracle import Oracle, is_inexact
from assay.audit.program_lanes import Comparison, LaneRun, run_lane
from assay.audit.step import Results, Step
from assay.audit.tracer import same_draws
from assay.audit.trial import Defendant
from assay.errors import StartOver, tolerate


class RewritesCheck:
    def __init__(
        self, oracle: Oracle, book: Casebook, step: Step, compiler: Compiler, exact: LaneRun
    ) -> None:
        self._oracle = oracle
        self._book = book
        self._step = step
        self._compiler = compiler
        self._exact = exact

    def _run(self, stage: Stage | None, *, traced: bool = False) -> LaneRun:
        if stage is None:
            return run_lane(self._oracle, self._step, traced=traced)
        compiler = self._compiler
        return run_lane(
            self._oracle,
            self._step,
            form=compiler,
            swap=lambda at: compiler.as_of(stage, at.announce),
            traced=traced,
        )

    def check(self) -> None:
        last = self._compiler.stages()[-1]
        names = [name for name, lane in self._exact.lanes.items() if lane.is_computed or lane.unknown]
        if last.phase != FINAL:
            self._book.unchecked("rewrites", "the backend's own rewrites", "its graphs cannot be run in fp64")
        try:
            missed = self._compare(last)
        except Exception as error:
            missed = dict.fromkeys(names, f"the graphs could not be interpreted: {tolerate(error)}")
        for why in missed.values():
            self._book.unchecked("rewrites", "a result", why)
        total = len({*names, *missed} or self._exact.lanes)
        self._book.count("rewrites", total - len(missed), total)

    def _compare(self, last: Stage) -> dict[str, str]:
        """Gives the results that could not be compared, and why."""
        exact, final = self._exact.lanes, self._run(last)
        final.real.clear()
        missed = {
            name: lane.unknown for run in (final.lanes, exact) for name, lane in run.items() if lane.unknown
        }
        comparison = Comparison(
            self._oracle, self._step, self._oracle.charge(_native.Scope.REWRITE, _native.OpModel(), False)
        )
        comparison.wrong |= {name: _native.dtype_verdict() for name in exact.keys() ^ final.lanes.keys()}
        gradient_scale = self._largest([lane.value for name, lane in exact.items() if name.endswith(".grad")])

        def defendant(name: str) -> Defendant:
            allowance = _native.rewrite_allowance(gradient_scale if name.endswith(".grad") else 0)
            observed, value = final.lanes[name].value, exact[name].value
            if not is_inexact(observed.dtype) and not is_inexact(value.dtype):
                observed = observed.to(value.dtype)
            return Defendant(observed, value, allowance, self._oracle.new_spread(value))

        comparison.screen(
            {name: partial(defendant, name) for name in exact if name in final.lanes and name not in missed}
        )
        if comparison.defendants and not same_draws(self._exact.draws, final.draws):
            missed |= dict.fromkeys(
                comparison.defendants, "the graphs draw other random numbers than the program"
            )
            comparison.defendants = {}
        comparison.confirm()
        if comparison.wrong:
            self.locate(comparison, LaneRun.values)
        return missed | dict.fromkeys(comparison.undetermined, "rounding leaves it undetermined")

    @staticmethod
    def _largest(tensors: list[torch.Tensor]) -> float:
        floats = [tensor for tensor in tensors if tensor.is_floating_point() and tensor.numel()]
        sizes = [tensor.norm().to(floats[0].device) / tensor.numel() ** 0.5 for tensor in floats]
        return float(torch.stack(sizes).nan_to_num(0, 0).max()) if sizes else 0

    def locate(self, comparison: Comparison, results_of: Callable[[LaneRun], Results]) -> bool:
        """Blames the first stage whose results are wrong, if there is one."""
        if not self._compiler.has_histories():
            raise StartOver
        stages = self._compiler.stages()

        def wrong_at(stage: Stage) -> list[str] | None:
            try:
                return comparison.still_wrong(results_of(self._run(stage)), self._exact.lanes)
            except Exception as error:  # a graph between two passes need not be runnable
                tolerate(error)
                return None

        wrong = wrong_at(stages[-1])
        if not wrong:
            return False
        good: Stage | None = None
        bad, untried = stages[-1], stages[:-1]
        while untried:
            middle = len(untried) // 2
            found = wrong_at(untried[middle])
            if found is None:
                del untried[middle]
            elif found:
                bad, wrong, untried = untried[middle], found, untried[:middle]
            else:
                good, untried = untried[middle], untried[middle + 1 :]
        self._blame(comparison, good, bad, wrong)
        return True

    def _blame(self, comparison: Comparison, good: Stage | None, bad: Stage, wrong: list[str]) -> None:
        # The program computes the same as any good stage, and unlike Dynamo's graph it knows its lines.
        good = good if good and good.phase >= AOT else None
        runs = [self._run(stage, traced=True) for stage in (good, bad)]
        tracers = [run.tracer for run in runs if run.tracer]
        traces = [
            tracer.trace([run.lanes[name].writer for name in wrong if name in run.lanes])
            for run, tracer in zip(runs, tracers, strict=True)
        ]
        culprits = _native.find_divergence(traces[0], traces[1], good is not None)
        places = [tracers[culprit.after].places[culprit.value] for culprit in culprits]
        place, backward = next((found for found in places if any(found[0])), (Place(), False))
        phase = AOT if self._compiler.is_transparent and bad.phase == FINAL else bad.phase
        name, verdict, defendant = comparison.worst()
        graphs = "\n".join(as_text(graph.final) for graph in self._compiler.lowered.values())
        finding = self._book.sight(
            verdict,
            defendant,
            place,
            texts={"graph.txt": graphs} if graphs else None,
            side="compiled",
            stage=FINDING_STAGES.get(phase, "graph_pass"),
            ops=[culprit.op for culprit in culprits],
            backward=backward,
        )
        finding["pass"] = bad.name or PHASE_NAMES.get(phase, "")
        finding["reason"] = f"in {name}, {finding['reason']}"
