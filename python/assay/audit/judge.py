"""The one way to a verdict: screen each result, then confirm the suspects with a trial's lanes."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Generic, Protocol, TypeVar

import torch

from assay import _native
from assay._native import Criteria, Lane, Outcome, Verdict
from assay.audit.lanes.runner import EXACT
from assay.audit.oracle import Oracle, Row, Scores
from assay.ir.dtypes import dtype_name, is_inexact
from assay.ir.gap import Gap, Reason, gap_from
from assay.ir.tensors import lend

K = TypeVar("K", bound=Hashable)
_USUAL_SCORE = 2  # no element that is rounded once scores more


@dataclass
class Pair:
    """One result, beside its exact value. Either is None if that side has no such result."""

    observed: torch.Tensor | None
    exact: torch.Tensor | None
    allowance: _native.Allowance
    dtypes: tuple[torch.dtype, torch.dtype] | None = None  # the real one and the right one, if known
    spread: torch.Tensor | None = None
    doubt: Gap | None = None  # a difference would prove nothing
    identity: str = ""  # if they are not a result and its reference, but the two sides of this

    def misfit(self) -> Verdict | None:
        """The verdict if it is missing, or has the wrong shape or dtype."""
        observed, exact = self.observed, self.exact
        if observed is None or exact is None:
            return _native.presence_verdict(observed is not None)
        if observed.shape != exact.shape:
            return _native.shape_verdict(observed.shape, exact.shape)
        real, right = self.dtypes or (observed.dtype, exact.dtype)
        is_alike = real == right or (
            self.dtypes is None
            and is_inexact(real)
            and is_inexact(right)
            and real.is_complex == right.is_complex
        )
        return None if is_alike else _native.dtype_verdict(dtype_name(real), dtype_name(right))

    @property
    def tensors(self) -> tuple[torch.Tensor, torch.Tensor]:
        assert self.observed is not None and self.exact is not None
        return self.observed, self.exact

    def score(self, scores: Scores) -> None:
        scores.add(self.allowance, *self.tensors, self.spread)

    def element_scores(self) -> torch.Tensor:
        """On the host, with the two parts of a complex number apart."""
        observed, exact = (tensor.cpu().contiguous() for tensor in self.tensors)
        scores = torch.zeros((*exact.shape, 2) if exact.is_complex() else exact.shape, dtype=torch.float64)
        spread = scores.clone() if self.spread is None else self.spread.cpu().contiguous()
        self.allowance.score_elements(lend(observed), lend(exact), lend(spread), lend(scores))
        return scores

    def screen(self, oracle: Oracle, criteria: Criteria | None = None) -> Verdict:
        """Judges it against the envelope that it has, with no further lanes; by default as a library op."""
        if verdict := self.misfit():
            return verdict
        criteria = criteria or oracle.criteria(_native.Scope.LIBRARY_OP, _native.OpModel(), narrow=False)
        scores = Scores(oracle)
        self.score(scores)
        return criteria.screen(scores.read()[0])


@dataclass
class Assessment:
    """How one obligation ended: with a verdict, or unchecked."""

    verdict: Verdict | None = None
    gap: Gap | None = None
    pair: Pair | None = None  # if it failed the screen; with the spread that the lanes gave

    @property
    def is_wrong(self) -> bool:
        return self.verdict is not None and self.verdict.outcome is Outcome.WRONG

    @property
    def severity(self) -> tuple[int, float]:
        if self.verdict is None:
            return 2, 0
        return {Outcome.SOUND: 0, Outcome.IMPRECISE: 1, Outcome.WRONG: 3}[
            self.verdict.outcome
        ], self.verdict.score


class Work(Protocol[K]):
    """Results to judge, and the means to compute them again in any lane."""

    @property
    def what(self) -> str:
        """Names it in the cause of anything that is left unchecked."""

    @property
    def shapes_vary(self) -> bool:
        """Whether rounding can change the shape of a result."""

    @property
    def must_be_steady(self) -> bool:
        """Whether it is at fault if it gives another result each time."""

    def pairs(self, oracle: Oracle, only: Collection[K] | None = None) -> Iterator[tuple[K, Pair]]: ...

    def criteria(self, oracle: Oracle) -> Criteria:
        """Is asked for only after the pairs."""

    def in_lane(self, oracle: Oracle, lane: Lane, keys: Sequence[K]) -> Sequence[torch.Tensor | None]: ...


class Screening(Generic[K]):
    """Adds a row to `scores` for each result. It keeps no tensor, and does not wait for the device."""

    def __init__(self, oracle: Oracle, work: Work[K], scores: Scores) -> None:
        self._oracle = oracle
        self._work = work
        self._verdicts: dict[K, Verdict | int] = {}  # or the row that will give one
        for key, pair in work.pairs(oracle):
            verdict = pair.misfit()
            self._verdicts[key] = verdict or len(scores)
            if verdict is None:
                pair.score(scores)

    def verdicts(self, rows: Sequence[Row]) -> dict[K, Verdict]:
        criteria = self._work.criteria(self._oracle)
        return {
            key: criteria.screen(rows[v]) if isinstance(v, int) else v for key, v in self._verdicts.items()
        }


def screen(oracle: Oracle, work: Work[K]) -> dict[K, Verdict]:
    scores = Scores(oracle)
    return Screening(oracle, work, scores).verdicts(scores.read())


def suspects_among(screened: Mapping[K, Verdict]) -> list[K]:
    return [key for key, verdict in screened.items() if verdict.outcome is Outcome.WRONG]


def confirm(oracle: Oracle, work: Work[K], screened: Mapping[K, Verdict]) -> dict[K, Assessment]:
    assessments = {key: _assessed(work, verdict) for key, verdict in screened.items()}
    if suspects := suspects_among(screened):
        try:
            assessments |= _try(oracle, work, dict(work.pairs(oracle, set(suspects))), screened)
        except Exception as error:
            assessments |= dict.fromkeys(suspects, Assessment(gap=gap_from(error, work.what)))
    if loose := {
        key for key, found in assessments.items() if found.gap == Gap(Reason.UNDETERMINED, work.what)
    }:
        pairs = work.pairs(oracle, loose)
        assessments |= {key: Assessment(Verdict()) for key, pair in pairs if _is_mostly_exact(pair)}
    return assessments


def judge(oracle: Oracle, work: Work[K]) -> dict[K, Assessment]:
    return confirm(oracle, work, screen(oracle, work))


def _assessed(work: Work[K], verdict: Verdict, pair: Pair | None = None) -> Assessment:
    if pair and pair.doubt and verdict.outcome is Outcome.WRONG:
        return Assessment(gap=pair.doubt)
    return (
        Assessment(verdict, pair=pair)
        if verdict.judged
        else Assessment(gap=Gap(Reason.UNDETERMINED, work.what))
    )


def _try(
    oracle: Oracle, work: Work[K], pairs: dict[K, Pair], screened: Mapping[K, Verdict]
) -> dict[K, Assessment]:
    misfits = {key: pair for key, pair in pairs.items() if pair.misfit()}
    assessments = {key: _assessed(work, screened[key], pair) for key, pair in misfits.items()}
    for key in _reshaped_by_rounding(oracle, work, misfits):
        assessments[key] = Assessment(gap=Gap(Reason.UNDETERMINED, work.what, "rounding changes its shape"))
    pairs = {key: pair for key, pair in pairs.items() if key not in misfits}
    verdicts = _run_lanes(oracle, work, pairs)
    assessments |= {key: _assessed(work, verdicts[key], pair) for key, pair in pairs.items()}
    # Lanes that disagree because the op gives garbage excuse nothing.
    excused = [
        k for k in pairs if not assessments[k].is_wrong and _native.needs_steady_reference(screened[k])
    ]
    for key, again in zip(excused, work.in_lane(oracle, EXACT, excused) if excused else (), strict=True):
        repeat = replace(pairs[key], observed=again, spread=None, dtypes=None)
        if repeat.screen(oracle, work.criteria(oracle)).outcome is Outcome.WRONG:
            assessments[key] = (
                Assessment(
                    _native.with_unsteady_reference(screened[key]), pair=replace(pairs[key], spread=None)
                )
                if work.must_be_steady
                else Assessment(
                    gap=Gap(Reason.UNDETERMINED, work.what, "its fp64 value varies from run to run")
                )
            )
    return assessments


def _is_mostly_exact(pair: Pair) -> bool:
    """Rounding could have given any value. A result that mostly has the right one is judged even so."""
    scores = replace(pair, spread=None).element_scores()
    return bool((scores <= _USUAL_SCORE).sum() > scores.numel() / 2)


def _reshaped_by_rounding(oracle: Oracle, work: Work[K], misfits: dict[K, Pair]) -> set[K]:
    shapes = {
        key: pair.exact.shape
        for key, pair in misfits.items()
        if pair.observed is not None and pair.exact is not None and pair.observed.shape != pair.exact.shape
    }
    found: set[K] = set()
    trial = _native.Trial(work.criteria(oracle), 1)
    while work.shapes_vary and len(found) < len(shapes) and (lanes := trial.next_round()):
        for lane in lanes:
            values = zip(shapes, work.in_lane(oracle, lane, list(shapes)), strict=True)
            found.update(key for key, value in values if value is None or value.shape != shapes[key])
    return found


def _run_lanes(oracle: Oracle, work: Work[K], pairs: dict[K, Pair]) -> dict[K, Verdict]:
    """Widens each pair's spread until it is cleared or graded."""
    keys = list(pairs)
    for pair in pairs.values():
        pair.spread = oracle.new_spread(pair.tensors[1]) if pair.spread is None else pair.spread
    trial = _native.Trial(work.criteria(oracle), len(keys))
    while lanes := trial.next_round():
        open_ones = [i for i in range(len(keys)) if trial.is_open(i)]
        scores, scored = Scores(oracle), []
        for lane in lanes:
            for i, value in zip(
                open_ones, work.in_lane(oracle, lane, [keys[i] for i in open_ones]), strict=True
            ):
                pair = pairs[keys[i]]
                exact, spread = pair.tensors[1], pair.spread
                assert spread is not None
                if value is None or value.shape != exact.shape:
                    spread.fill_(
                        torch.inf
                    )  # rounding can change even its shape, so nothing can be said of it
                    continue
                oracle.widen_spread(lane, value, exact, spread)
                scores.add(pair.allowance, value, exact, spread)
                scored.append((i, lane))
        for i in open_ones:
            pairs[keys[i]].score(scores)
        rows = iter(scores.read())
        for i, lane in scored:
            trial.add_lane(i, lane, next(rows))
        for i in open_ones:
            trial.add_result(i, next(rows))
    return {key: trial.verdict(i) for i, key in enumerate(keys)}
