"""Screens and tries results whose fp64 values are too large to hold, by adding up their slabs' sums."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch

from assay import _native
from assay._native import Criteria, Lane, Stretch, Verdict
from assay.audit import judge
from assay.audit.judge import Assessment, Pair, Round, Slab, Work
from assay.audit.oracle import Oracle, Row, Scores
from assay.ir.dtypes import is_inexact
from assay.ir.tensors import lend


class Part(NamedTuple):
    work: Work[int]
    stretches: dict[int, Stretch | None]  # of the results that it answers for. None is all of one.


def _real(tensor: torch.Tensor) -> torch.Tensor:
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def _sample_places(tensor: torch.Tensor) -> torch.Tensor:
    """One row of indices for each axis."""
    shape = (*tensor.shape, 2) if tensor.is_complex() else tensor.shape
    positions = torch.tensor(_native.floor_sample(torch.Size(shape).numel()), device="cpu")
    return torch.stack(torch.unravel_index(positions, shape))


def _sample_at(pair: Pair, places: torch.Tensor) -> torch.Tensor:
    """Its exact values there, and its spread."""
    exact = pair.tensors[1]
    index = tuple(places.to(exact.device))
    values = _real(exact)[index]
    return torch.stack(
        [values, torch.zeros_like(values) if pair.spread is None else _real(pair.spread)[index]]
    ).cpu()


class _Tally:
    """One pass over the slabs of one result.

    The envelope's floor belongs to the whole result, and so is only guessed until the end.
    """

    def __init__(self, observed: torch.Tensor, guess: float = 0) -> None:
        self._observed = observed
        self._samples: list[torch.Tensor] = []
        self._places: torch.Tensor | None = None
        self.guess = guess
        self.rows: list[Row] = []
        self.lane_rows: list[list[Row]] = []  # by slab, then by lane
        self.worst: tuple[float, Part, Pair, Row]

    def with_floor(self, pair: Pair, stretch: Stretch | None) -> Pair:
        if stretch is None or not is_inexact(self._observed.dtype) or not self._observed.numel():
            return pair
        if not self.guess:
            self.guess = pair.allowance.floor_of(
                *map(lend, _sample_at(pair, _sample_places(pair.tensors[1])))
            )
        if self._places is None:
            self._places = _sample_places(self._observed)
        along = self._places[stretch.axis] - stretch.start
        places = self._places[:, (along >= 0) & (along < stretch.length)]
        places[stretch.axis] -= stretch.start
        self._samples.append(_sample_at(pair, places))
        return replace(pair, allowance=pair.allowance.with_floor(self.guess))

    def add(self, part: Part, pair: Pair, row: Row, criteria: Criteria) -> None:
        score = criteria.screen(row).score
        if not self.rows or score > self.worst[0]:
            self.worst = score, part, pair, row
        self.rows.append(row)

    @property
    def total(self) -> Row:
        return _native.total_of(self.rows)

    def floor(self) -> float:
        if not self._samples:
            return 0
        return self.worst[2].allowance.with_floor(0).floor_of(*map(lend, torch.cat(self._samples, 1)))

    def placed(self, pair: Pair, key: int) -> Pair:
        """A pair of the worst slab, with where that lies."""
        _, part, _, row = self.worst
        stretch, elsewhere = part.stretches[key], _native.far_out_in(self.total) - _native.far_out_in(row)
        return replace(pair, slab=Slab(self._observed, stretch, elsewhere, part.work) if stretch else None)


class _Misfit(Exception):
    """A result has the wrong shape or dtype, which any one slab shows."""

    def __init__(self, assessments: dict[int, Assessment]) -> None:
        self.assessments = assessments


class SlabTrial:
    def __init__(self, oracle: Oracle, parts: Sequence[Part], observed: Sequence[torch.Tensor]) -> None:
        self._oracle = oracle
        self._parts = parts
        self._observed = observed
        self._lanes: list[Lane] = []
        self._tallies: dict[int, _Tally] = {}

    def judge(self) -> dict[int, Assessment]:
        oracle, first = self._oracle, self._parts[0]
        try:
            self._sweep(first.stretches)
        except _Misfit as misfit:
            return misfit.assessments
        criteria = first.work.criteria(oracle)
        screened = {key: criteria.screen(tally.total) for key, tally in self._tallies.items()}
        assessments = {key: judge.assessed(first.work, verdict) for key, verdict in screened.items()}
        suspects = judge.suspects_among(screened)
        if condemned := {key: found for key in suspects if (found := self._condemned(key, screened[key]))}:
            return condemned
        for key, verdict in judge.run_trial(criteria, suspects, self._play).items():
            tally = self._tallies[key]
            _, part, pair, _ = tally.worst
            assessments[key] = judge.assessed(part.work, verdict, tally.placed(pair, key))
            assessments |= judge.unsteady_among(oracle, part.work, {key: assessments[key]}, screened)
        for key, found in assessments.items():
            parts = [part for part in self._parts if key in part.stretches]
            if found.is_undetermined(first.work) and all(
                judge.is_mostly_exact(pair) for part in parts for _, pair in part.work.pairs(oracle, {key})
            ):
                assessments[key] = Assessment(Verdict())
        return assessments

    def _condemned(self, key: int, screened: Verdict) -> Assessment | None:
        """A gross fault is settled in its worst slab, which saves running every lane on all the others."""
        tally = self._tallies[key]
        if not _native.condemns_whole(screened.score):
            return None
        found = judge.confirm(self._oracle, tally.worst[1].work, {key: screened})[key]
        if not (found.is_wrong and found.pair and _native.condemns_whole(found.severity[1])):
            return None
        return replace(found, pair=tally.placed(found.pair, key))

    def _play(self, lanes: list[Lane], keys: list[int]) -> Round:
        """No spread is kept from one round to the next, so the earlier lanes run again."""
        self._lanes += lanes
        self._sweep(keys)
        tallies = {key: self._tallies[key] for key in keys}
        lane_rows = [
            (key, lane, _native.total_of([rows[i - len(lanes)] for rows in tally.lane_rows]))
            for i, lane in enumerate(lanes)
            for key, tally in tallies.items()
        ]
        return Round(lane_rows, {key: tally.total for key, tally in tallies.items()})

    def _sweep(self, keys: Collection[int], floors: dict[int, float] | None = None) -> None:
        oracle = self._oracle
        tallies = {key: _Tally(self._observed[key], floors[key] if floors else 0) for key in keys}
        self._tallies |= tallies
        for part in self._parts:
            if own := tallies.keys() & part.stretches:
                self._score(part, dict(part.work.pairs(oracle, own)), tallies)
        self._tallies = {key: tally for key, tally in self._tallies.items() if tally.rows}
        criteria, misguessed = self._parts[0].work.criteria(oracle), {}
        for key in tallies.keys() & self._tallies if floors is None else ():
            tally, floor = tallies[key], tallies[key].floor()
            if not _native.holds_for_floor(criteria.screen(tally.total).score, tally.guess, floor):
                misguessed[key] = floor
        if misguessed:
            self._sweep(misguessed, misguessed)

    def _score(self, part: Part, pairs: dict[int, Pair], tallies: dict[int, _Tally]) -> None:
        oracle, scores = self._oracle, Scores(self._oracle)
        if misfits := {
            key: Assessment(pair.misfit(), pair=pair) for key, pair in pairs.items() if pair.misfit()
        }:
            raise _Misfit(misfits)
        scored = judge.widen_spreads(oracle, part.work, pairs, self._lanes, scores)
        pairs = {key: tallies[key].with_floor(pair, part.stretches[key]) for key, pair in pairs.items()}
        for pair in pairs.values():
            pair.score(scores)
        rows, criteria = scores.read(), part.work.criteria(oracle)
        for (key, pair), row in zip(pairs.items(), rows[len(scored) :], strict=True):
            tallies[key].add(part, pair, row, criteria)
            tallies[key].lane_rows.append([rows[i] for i, (own, _) in enumerate(scored) if own == key])
