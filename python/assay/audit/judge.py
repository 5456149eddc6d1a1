"""The one way to a verdict: screen each result, then confirm the suspects with a trial's lanes."""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import torch

from assay import _native
from assay._native import Criteria, Lane, Outcome, Verdict
from assay.audit.lanes.runner import EXACT
from assay.audit.lanes.slabs import part_of
from assay.audit.oracle import Oracle, Row, Scores
from assay.ir.dtypes import dtype_name, is_inexact
from assay.ir.gap import Gap, Reason, gap_from
from assay.ir.tensors import lend

K = TypeVar("K", bound=Hashable)
_USUAL_SCORE = 2  # no element that is rounded once scores more


class Slab(NamedTuple):
    """Where a pair lies in a result that was too large to hold in fp64."""

    whole: torch.Tensor
    stretch: _native.Stretch
    wrong_elsewhere: int  # elements
    work: "Work[Any]"  # that of this slab alone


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
    slab: Slab | None = None

    def part_of(self, result: torch.Tensor) -> torch.Tensor:
        """What it covers of another execution's whole result."""
        return part_of(result, self.slab.stretch if self.slab else None)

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

    def is_undetermined(self, work: "Work[Any]") -> bool:
        return self.gap == Gap(Reason.UNDETERMINED, work.what)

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
    assessments = {key: assessed(work, verdict) for key, verdict in screened.items()}
    if suspects := suspects_among(screened):
        try:
            assessments |= _try(oracle, work, dict(work.pairs(oracle, set(suspects))), screened)
        except Exception as error:
            assessments |= dict.fromkeys(suspects, Assessment(gap=gap_from(error, work.what)))
    if loose := {key for key, found in assessments.items() if found.is_undetermined(work)}:
        pairs = work.pairs(oracle, loose)
        assessments |= {key: Assessment(Verdict()) for key, pair in pairs if is_mostly_exact(pair)}
    return assessments


def judge(oracle: Oracle, work: Work[K]) -> dict[K, Assessment]:
    return confirm(oracle, work, screen(oracle, work))


def assessed(work: Work[K], verdict: Verdict, pair: Pair | None = None) -> Assessment:
    if pair and pair.doubt and verdict.outcome is Outcome.WRONG:
        return Assessment(gap=pair.doubt, pair=pair)
    return (
        Assessment(verdict, pair=pair)
        if verdict.judged
        else Assessment(gap=Gap(Reason.UNDETERMINED, work.what), pair=pair)
    )


def _try(
    oracle: Oracle, work: Work[K], pairs: dict[K, Pair], screened: Mapping[K, Verdict]
) -> dict[K, Assessment]:
    misfits = {key: pair for key, pair in pairs.items() if pair.misfit()}
    assessments = {key: assessed(work, screened[key], pair) for key, pair in misfits.items()}
    for key in _reshaped_by_rounding(oracle, work, misfits):
        assessments[key] = Assessment(gap=Gap(Reason.UNDETERMINED, work.what, "rounding changes its shape"))
    pairs = {key: pair for key, pair in pairs.items() if key not in misfits}
    verdicts = _run_lanes(oracle, work, pairs)
    tried = {key: assessed(work, verdicts[key], pair) for key, pair in pairs.items()}
    return assessments | tried | unsteady_among(oracle, work, tried, screened)


def unsteady_among(
    oracle: Oracle, work: Work[K], tried: Mapping[K, Assessment], screened: Mapping[K, Verdict]
) -> dict[K, Assessment]:
    """Lanes that disagree because the op gives garbage excuse nothing."""
    excused = {
        key: replace(found.pair, spread=None)
        for key, found in tried.items()
        if found.pair and not found.is_wrong and _native.needs_steady_reference(screened[key])
    }
    unsteady = {}
    for key, again in zip(excused, work.in_lane(oracle, EXACT, [*excused]) if excused else (), strict=True):
        repeat = replace(excused[key], observed=again, dtypes=None)
        if repeat.screen(oracle, work.criteria(oracle)).outcome is Outcome.WRONG:
            unsteady[key] = (
                Assessment(_native.with_unsteady_reference(screened[key]), pair=excused[key])
                if work.must_be_steady
                else Assessment(
                    gap=Gap(Reason.UNDETERMINED, work.what, "its fp64 value varies from run to run")
                )
            )
    return unsteady


def is_mostly_exact(pair: Pair) -> bool:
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


class Round(NamedTuple):
    """The sums of each lane's own value of each result, and then of the real results."""

    lanes: Sequence[tuple[Any, Lane, Row]]
    results: Mapping[Any, Row]


def run_trial(
    criteria: Criteria, keys: Sequence[K], play: Callable[[list[Lane], list[K]], Round]
) -> dict[K, Verdict]:
    """Plays rounds of lanes on the results that are still open, until each is cleared or graded."""
    trial, numbers = _native.Trial(criteria, len(keys)), {key: i for i, key in enumerate(keys)}
    while lanes := trial.next_round():
        played = play(lanes, [key for key in keys if trial.is_open(numbers[key])])
        for key, lane, row in played.lanes:
            trial.add_lane(numbers[key], lane, row)
        for key, row in played.results.items():
            trial.add_result(numbers[key], row)
    return {key: trial.verdict(i) for key, i in numbers.items()}


def widen_spreads(
    oracle: Oracle, work: Work[K], pairs: Mapping[K, Pair], lanes: Sequence[Lane], scores: Scores
) -> list[tuple[K, Lane]]:
    """Says what the rows are that it adds to `scores`."""
    scored = []
    for lane in lanes:
        for (key, pair), value in zip(pairs.items(), work.in_lane(oracle, lane, [*pairs]), strict=True):
            exact = pair.tensors[1]
            pair.spread = oracle.new_spread(exact) if pair.spread is None else pair.spread
            if value is None or value.shape != exact.shape:
                pair.spread.fill_(
                    torch.inf
                )  # rounding can change even its shape, so nothing can be said of it
                continue
            oracle.widen_spread(lane, value, exact, pair.spread)
            scores.add(pair.allowance, value, exact, pair.spread)
            scored.append((key, lane))
    return scored


def _run_lanes(oracle: Oracle, work: Work[K], pairs: dict[K, Pair]) -> dict[K, Verdict]:
    def play(lanes: list[Lane], keys: list[K]) -> Round:
        scores = Scores(oracle)
        scored = widen_spreads(oracle, work, {key: pairs[key] for key in keys}, lanes, scores)
        for key in keys:
            pairs[key].score(scores)
        rows = iter(scores.read())
        return Round([(key, lane, next(rows)) for key, lane in scored], {key: next(rows) for key in keys})

    return run_trial(work.criteria(oracle), [*pairs], play)
