"""Whole-program lanes, one at a time, and the trial of results against them."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch

from assay import _native
from assay.audit.lane import EXACT
from assay.audit.locator import Locator
from assay.audit.oracle import Oracle, Scores
from assay.audit.shadow import Execute, LaneResult, Shadow, execute_plainly
from assay.audit.step import Form, Results, Step, as_written
from assay.audit.tracer import Tracer
from assay.audit.trial import Defendant, hold_trial
from assay.errors import tolerate

Swap = Callable[[Locator], AbstractContextManager[Any]]


@dataclass
class LaneRun:
    real: Results
    lanes: dict[str, LaneResult]
    draws: list[torch.Tensor]
    tracer: Tracer | None

    def values(self) -> Results:
        return {name: lane.value for name, lane in self.lanes.items()}


def run_lane(
    oracle: Oracle,
    step: Step,
    lane: _native.Lane = EXACT,
    *,
    form: Form = as_written,
    swap: Swap = lambda locator: nullcontext(),
    execute: Callable[[Locator], Execute] = lambda locator: execute_plainly,
    traced: bool = False,
) -> LaneRun:
    instance = step.prepare()
    locator = Locator(instance.module)
    shadow = Shadow(oracle, lane, execute=execute(locator), tracer=Tracer(locator) if traced else None)
    with swap(locator):
        real = step.run(instance, form, shadow)
    return LaneRun(
        real, {name: shadow.read(tensor) for name, tensor in real.items()}, shadow.draws, shadow.tracer
    )


class Comparison:
    """One execution's results against the exact lane of the program as written."""

    def __init__(self, oracle: Oracle, step: Step, charge: _native.Charge) -> None:
        self._oracle = oracle
        self._step = step
        self.charge = charge
        self.defendants: dict[str, Defendant] = {}
        self.wrong: dict[str, _native.Verdict] = {}
        self.undetermined: list[str] = []

    def screen(self, candidates: dict[str, Callable[[], Defendant]]) -> None:
        """Keeps as defendants only the results outside the envelope that they come with."""
        scores, scored = Scores(self._oracle), []
        for name, make in candidates.items():
            one = make()
            if one.observed.shape != one.exact.shape:
                self.wrong[name] = _native.shape_verdict(one.observed.shape, one.exact.shape)
            elif one.observed.is_floating_point() != one.exact.is_floating_point():
                self.wrong[name] = _native.dtype_verdict()
            else:
                scores.add(one.allowance, one.observed, one.exact, one.spread)
                scored.append(name)
        for name, row in zip(scored, scores.read(), strict=True):
            if self.charge.screen(row).outcome == "wrong":
                self.defendants[name] = candidates[name]()

    def confirm(self) -> None:
        def values_in(lane: _native.Lane) -> list[torch.Tensor | None]:
            try:
                lanes = run_lane(self._oracle, self._step, lane).lanes
            except Exception as error:
                tolerate(error)  # noise can lead a program where it cannot go
                lanes = {}
            return [
                lanes[name].value if name in lanes and not lanes[name].unknown else None
                for name in self.defendants
            ]

        verdicts = hold_trial(self._oracle, self.charge, list(self.defendants.values()), values_in)
        for name, verdict in zip(self.defendants, verdicts, strict=True):
            if verdict.outcome == "wrong":
                self.wrong[name] = verdict
            elif verdict.outcome == "unchecked":
                self.undetermined.append(name)

    def worst(self) -> tuple[str, _native.Verdict, Defendant | None]:
        name = max(self.wrong, key=lambda name: self.wrong[name].score)
        return name, self.wrong[name], self.defendants.get(name)

    def still_wrong(self, results: Results, exact: dict[str, LaneResult]) -> list[str]:
        """Which of the wrong results are wrong in another execution too."""

        def is_wrong(name: str) -> bool:
            if name not in results or name not in exact:
                return (name in results) != (name in exact)
            if results[name].is_floating_point() != exact[name].value.is_floating_point():
                return True
            if name not in self.defendants:
                return results[name].shape != exact[name].value.shape
            return self.defendants[name].rescreen(self._oracle, self.charge, results[name]).outcome == "wrong"

        return list(filter(is_wrong, self.wrong))
