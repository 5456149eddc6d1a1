"""One execution's results against the exact lane of the program as written."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import torch

from assay import _native
from assay._native import Criteria, Lane, Outcome, Scope
from assay.adapter.ops import has_plain_storage
from assay.audit.judge import Assessment, Pair
from assay.audit.lanes.program import LaneRun, Values, run_lane
from assay.audit.lanes.shadow import Value
from assay.audit.oracle import Oracle
from assay.audit.results import Key, Part, Results
from assay.audit.step import Step
from assay.errors import tolerate
from assay.ir.dtypes import is_narrow
from assay.ir.gap import Gap, Reason
from assay.ir.structured import dense
from assay.ir.tensors import without_unset

Assessments = dict[Key, Assessment]


def as_values(results: Results) -> Values:
    return {key: Value(dense(tensor), tensor.dtype) for key, tensor in results.items()}


@dataclass
class WholeResults:
    step: Step
    exact: LaneRun
    observed: Values  # real ones, or for rewrites another program's lanes
    scope: Scope
    trusted: Results = field(default_factory=dict)  # of a real execution whose ops were judged sound
    what = "a result"
    must_be_steady = False  # one of its ops is at fault, and the Ops check says which

    def __post_init__(self) -> None:
        dtypes = (self.step.autocast_dtype, *(value.dtype for value in self.exact.values.values()))
        self.is_narrow = self.scope is not Scope.REWRITE and any(map(is_narrow, dtypes))

    @property
    def shapes_vary(self) -> bool:
        return self.exact.shapes_vary

    @cached_property
    def not_strided(self) -> set[Key]:
        sides = (self.exact.values, self.observed)
        return {key for side in sides for key, value in side.items() if not has_plain_storage(value.tensor)}

    def _keys(self) -> list[Key]:
        exact, observed = self.exact.values, self.observed
        # A cut point that only one side has shows in what follows it.
        keys = (
            key for key in exact | observed if key.part is not Part.CUT or (key in exact and key in observed)
        )
        return [key for key in keys if key not in self.not_strided and key not in self.step.ignored]

    def criteria(self, oracle: Oracle) -> Criteria:
        return oracle.criteria(self.scope, _native.OpModel(), self.is_narrow)

    def pairs(self, oracle: Oracle, only: Collection[Key] | None = None) -> Iterator[tuple[Key, Pair]]:
        for key in self._keys():
            if only is None or key in only:
                yield key, self._pair(oracle, key, self.observed.get(key))

    def _pair(self, oracle: Oracle, key: Key, observed: Value | None) -> Pair:
        exact = self.exact.values.get(key)
        if observed is None or exact is None:
            allowance = oracle.allowance(_native.OpModel(), torch.float32)
            return Pair(observed.tensor if observed else None, exact.tensor if exact else None, allowance)
        is_rewrite = self.scope is Scope.REWRITE
        if is_rewrite:
            allowance = _native.rewrite_allowance(self._gradient_scale if key.part is Part.GRADIENT else 0)
        else:
            allowance = oracle.allowance(_native.OpModel(), observed.dtype)
        doubts = (
            doubt for doubt in exact.doubts | observed.doubts if not (is_rewrite and doubt.only_for_real)
        )
        doubt = min((doubt.gap for doubt in doubts), key=lambda gap: gap.what, default=None)
        pair = Pair(observed.tensor, exact.tensor, allowance, (observed.dtype, exact.dtype), doubt=doubt)
        if pair.misfit():
            return pair
        if self.exact.leaves_unset:
            pair.observed = without_unset(observed.tensor, exact.tensor)
        if key in self.trusted and self.trusted[key].shape == exact.tensor.shape:
            pair.spread = oracle.new_spread(exact.tensor)
            oracle.widen_spread(
                _native.observed_lane(), oracle.widen(self.trusted[key]), exact.tensor, pair.spread
            )
        return pair

    @cached_property
    def _gradient_scale(self) -> float:
        gradients = [self.exact.values[key].tensor for key in self._keys() if key.part is Part.GRADIENT]
        floats = [tensor for tensor in gradients if tensor.is_floating_point() and tensor.numel()]
        sizes = [tensor.norm().to(floats[0].device) / tensor.numel() ** 0.5 for tensor in floats]
        return float(torch.stack(sizes).nan_to_num(0, 0).max()) if sizes else 0

    def in_lane(self, oracle: Oracle, lane: Lane, keys: Sequence[Key]) -> list[torch.Tensor | None]:
        try:
            values = run_lane(oracle, self.step, lane, script=self.exact.script).values
        except Exception as error:
            if lane.exact:
                raise
            tolerate(error)  # noise can lead a program where it cannot go
            values = {}
        return [values[key].tensor if key in values else None for key in keys]

    def still_wrong(self, oracle: Oracle, wrong: Assessments, other: Values) -> list[Key]:
        """Which of the wrong results are wrong in another execution too, by the envelopes found for them."""

        def is_wrong(key: Key, first: Assessment) -> bool:
            if key not in other and (key.part is Part.CUT or key not in self.exact.values):
                return False
            pair = self._pair(oracle, key, other.get(key))
            pair = replace(pair, spread=first.pair.spread) if first.pair else pair
            return pair.screen(oracle, self.criteria(oracle)).outcome is Outcome.WRONG

        return [key for key, first in wrong.items() if is_wrong(key, first)]

    def obligations(self, assessments: Assessments) -> list[Gap | None]:
        """One for each result that was computed, with its gap if it has one."""
        exact = self.exact.values
        counted = [
            assessment
            for key, assessment in assessments.items()
            if assessment.gap or assessment.is_wrong or key.part is Part.OUTPUT or exact[key].is_computed
        ]
        unreadable = [Gap(Reason.NOT_STRIDED, self.what, key.name) for key in self.not_strided]
        return [assessment.gap for assessment in counted or assessments.values()] + unreadable


def wrong_among(assessments: Assessments) -> Assessments:
    return {key: assessment for key, assessment in assessments.items() if assessment.is_wrong}


def worst_of(wrong: Assessments) -> Key:
    return max(wrong, key=lambda key: wrong[key].severity)
