"""A claim is "these inputs gave these results through this fragment". Every local check judges claims."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from assay import _native
from assay.audit.lane import Evaluation, Runner
from assay.audit.oracle import Oracle, Scores, is_inexact, is_narrow
from assay.audit.references import NoReference
from assay.audit.tensors import copy_of
from assay.audit.trial import Defendant, hold_trial, severity
from assay.errors import tolerate

# Claims wait for their scores in batches, holding this share of the device's allocated memory at most.
_WAITING_SHARE = 1 / 4
_WAITING_MINIMUM = 2**26


@dataclass
class Ruling:
    verdict: _native.Verdict | None = None  # of the worst result; None when there was no reference
    why_unchecked: str = "rounding leaves it undetermined"
    # Only after a trial: the worst result.
    result: int = 0
    defendant: Defendant | None = None

    @property
    def outcome(self) -> str:
        return self.verdict.outcome if self.verdict else "unchecked"


def _unset_like(observed: torch.Tensor, exact: torch.Tensor) -> torch.Tensor:
    """Memory that the program never sets may hold anything. The lane has NaN there."""
    return (
        observed.masked_fill(exact.isnan().to(observed.device), torch.nan)
        if exact.is_floating_point()
        else observed
    )


def _unchecked(error: Exception) -> Ruling:
    return Ruling(
        why_unchecked=str(error) if isinstance(error, NoReference) else f"the audit failed: {tolerate(error)}"
    )


@dataclass
class Claim:
    evaluation: Evaluation
    observed: list[torch.Tensor | None]  # one for each output of the fragment; None is not judged
    scope: _native.Scope
    second_opinion: bool = False
    _model: _native.OpModel = field(init=False, default_factory=_native.OpModel)

    def charge(self, oracle: Oracle) -> _native.Charge:
        dtypes = [dtype for node in self.evaluation.fragment.nodes for dtype in node.dtypes]
        dtypes += [
            value.dtype
            for value in (*self.evaluation.inputs, *self.observed)
            if isinstance(value, torch.Tensor)
        ]
        has_precedent = self._kind() in oracle.imprecise
        return oracle.charge(self.scope, self._model, any(map(is_narrow, dtypes)), has_precedent)

    def _kind(self) -> tuple[Any, ...]:
        return tuple((node.op, node.dtypes) for node in self.evaluation.fragment.nodes if node.computes)

    def _comparable(self, oracle: Oracle) -> list[tuple[int, torch.Tensor, torch.Tensor]]:
        exact = self.evaluation.run(Runner(oracle, second_opinion=self.second_opinion))
        self._model = self.evaluation.model()
        pairs = [
            (i, observed, value)
            for i, (observed, value) in enumerate(zip(self.observed, exact, strict=True))
            if observed is not None and isinstance(value, torch.Tensor) and observed.shape == value.shape
            if value.dtype == observed.dtype
            or (is_inexact(observed.dtype) and value.dtype.to_real() == torch.float64)
        ]
        if not pairs:
            raise NoReference("none of its results has an fp64 value")
        if any(node.op.is_allocator for node in self.evaluation.fragment.nodes):
            return [(i, _unset_like(observed, value), value) for i, observed, value in pairs]
        return pairs

    def screen(self, oracle: Oracle, scores: Scores) -> slice:
        """Adds a row to `scores` for each result, and says which."""
        pairs = self._comparable(oracle)
        first = len(scores)
        for _, observed, exact in pairs:
            scores.add(oracle.allowance(self._model, observed.dtype), observed, exact)
        return slice(first, len(scores))

    def rule(self, oracle: Oracle, rows: Sequence[list[float]]) -> Ruling:
        charge = self.charge(oracle)
        verdicts = [charge.screen(row) for row in rows]
        if all(verdict.outcome != "wrong" for verdict in verdicts):
            return Ruling(max(verdicts, key=severity))
        try:
            pairs = self._comparable(oracle)
            suspects = [
                pair for pair, verdict in zip(pairs, verdicts, strict=True) if verdict.outcome == "wrong"
            ]
            defendants = [
                Defendant(
                    observed, exact, oracle.allowance(self._model, observed.dtype), oracle.new_spread(exact)
                )
                for _, observed, exact in suspects
            ]

            def run_lane(lane: _native.Lane) -> list[torch.Tensor | None]:
                values = self.evaluation.run(Runner(oracle, lane, second_opinion=self.second_opinion))
                return [values[i] for i, _, _ in suspects]

            verdicts = hold_trial(oracle, charge, defendants, run_lane)
        except Exception as error:
            return _unchecked(error)
        fragment = self.evaluation.fragment

        def blame(i: int) -> tuple[float, ...]:
            """Of equally graded results, the one computed through the fewest ops locates the fault best."""
            grade, score = severity(verdicts[i])
            return grade, -len(fragment.behind(fragment.outputs[suspects[i][0]])), score

        worst = max(range(len(verdicts)), key=blame)
        if verdicts[worst].outcome == "imprecise":
            oracle.imprecise.add(self._kind())
        return Ruling(verdicts[worst], result=suspects[worst][0], defendant=defendants[worst])

    def judge(self, oracle: Oracle) -> Ruling:
        scores = Scores(oracle)
        try:
            self.screen(oracle, scores)
        except Exception as error:
            return _unchecked(error)
        return self.rule(oracle, scores.read())


class Docket:
    """Screens claims as they come and rules on them in batches, so that the host seldom waits for the GPU."""

    def __init__(self, oracle: Oracle) -> None:
        self._oracle = oracle
        self._scores = Scores(oracle)
        self._waiting: list[tuple[Claim, slice, Callable[[Claim, Ruling], None]]] = []
        self._holders: dict[torch.UntypedStorage, list[tuple[list[Any], int]]] = {}
        self._held_bytes = 0
        self._budget = _WAITING_MINIMUM

    def submit(self, claim: Claim, settle: Callable[[Claim, Ruling], None]) -> None:
        if self._oracle.on_cpu:
            settle(claim, claim.judge(self._oracle))
            return
        try:
            self._waiting.append((claim, claim.screen(self._oracle, self._scores), settle))
        except Exception as error:
            settle(claim, _unchecked(error))
            return
        for values in (claim.evaluation.inputs, claim.observed):
            for i, value in enumerate(values):
                if isinstance(value, torch.Tensor):
                    storage = value.untyped_storage()
                    self._held_bytes += 0 if storage in self._holders else storage.nbytes()
                    self._holders.setdefault(storage, []).append((values, i))
        if self._held_bytes > self._budget:
            self.flush()
            self._budget = max(_WAITING_MINIMUM, int(torch.cuda.memory_allocated() * _WAITING_SHARE))

    def before_writing(self, tensor: torch.Tensor) -> None:
        """Gives waiting claims their own copies of what is about to be overwritten."""
        for values, i in self._holders.pop(tensor.untyped_storage(), ()):
            values[i] = copy_of(values[i])

    def flush(self) -> None:
        waiting, rows = self._waiting, self._scores.read()
        self._scores, self._waiting, self._holders, self._held_bytes = Scores(self._oracle), [], {}, 0
        for claim, own_rows, settle in waiting:
            settle(claim, claim.rule(self._oracle, rows[own_rows]))
