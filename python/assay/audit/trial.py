"""Runs the lanes that the native trial asks for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

from assay import _native
from assay.audit.oracle import Oracle, Scores


@dataclass
class Defendant:
    """One result that failed the screen."""

    observed: torch.Tensor
    exact: torch.Tensor
    allowance: _native.Allowance
    spread: torch.Tensor

    def rescreen(self, oracle: Oracle, charge: _native.Charge, observed: torch.Tensor) -> _native.Verdict:
        """Judges another execution's result against the envelope found so far."""
        if observed.shape != self.exact.shape:
            return _native.shape_verdict(observed.shape, self.exact.shape)
        scores = Scores(oracle)
        scores.add(self.allowance, observed, self.exact, self.spread)
        return charge.screen(scores.read()[0])


def hold_trial(
    oracle: Oracle,
    charge: _native.Charge,
    defendants: Sequence[Defendant],
    run_lane: Callable[[_native.Lane], Sequence[torch.Tensor | None]],
) -> list[_native.Verdict]:
    """`run_lane` gives each defendant's value in that lane."""
    trial = _native.Trial(charge, len(defendants))
    while lanes := trial.next_round():
        open_ones = [(i, defendant) for i, defendant in enumerate(defendants) if trial.is_open(i)]
        scores = Scores(oracle)
        heard = []
        for lane in lanes:
            values = run_lane(lane)
            for i, defendant in open_ones:
                value, exact = values[i], defendant.exact
                if value is None or value.shape != exact.shape:
                    # Rounding can change even this result's shape, so nothing can be said of it.
                    defendant.spread.fill_(torch.inf)
                    continue
                oracle.widen_spread(lane, value, exact, defendant.spread)
                scores.add(defendant.allowance, value, exact, defendant.spread)
                heard.append((i, lane))
            del values
        for _, defendant in open_ones:
            scores.add(defendant.allowance, defendant.observed, defendant.exact, defendant.spread)
        rows = iter(scores.read())
        for i, lane in heard:
            trial.hear_lane(i, lane, next(rows))
        for i, _ in open_ones:
            trial.hear_result(i, next(rows))
    return [trial.verdict(i) for i in range(len(defendants))]


def severity(verdict: _native.Verdict) -> tuple[int, float]:
    return ("unchecked", "sound", "imprecise", "wrong").index(verdict.outcome), verdict.score
