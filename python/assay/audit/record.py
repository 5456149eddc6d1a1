"""Writes what the checks see into the native ledger, with evidence, notes and timings."""

import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import torch

from assay import _native
from assay._native import Finding, Grade, Outcome, Side, Stage
from assay.adapter.ops import has_plain_storage
from assay.audit.claim import Claim
from assay.audit.evidence import save_claim
from assay.audit.judge import Assessment, Pair
from assay.errors import describe
from assay.ir.dtypes import in_float64
from assay.ir.fragment import Place
from assay.ir.gap import Gap
from assay.ir.tensors import facts_of, lend

_MAX_EVIDENCE_FOLDERS = 12
_MAX_WHY = 200


def _map_errors(pair: Pair) -> _native.ErrorMap:
    observed, exact = (tensor.cpu().contiguous() for tensor in pair.tensors)
    if observed.is_complex():
        observed, exact = (torch.view_as_real(tensor.resolve_conj()) for tensor in (observed, exact))
    errors = _native.map_errors(lend(pair.element_scores()), lend(in_float64(observed)), lend(exact.double()))
    if slab := pair.slab:
        extent = slab.whole.shape[slab.stretch.axis]
        return _native.map_of_whole(errors, slab.stretch, extent, slab.wrong_elsewhere)
    return errors


class Record:
    def __init__(self, request: _native.CaseRequest, on_phase: Callable[[str], None]) -> None:
        self.checks = request.settings.checks
        self.result = _native.CaseResult()
        self.result.key = request.key
        self.seed = 0
        self._ledger = _native.Ledger(self.checks)
        self._evidence_dir = Path(request.evidence_dir) if request.evidence_dir else None
        self._on_phase = on_phase
        self._variations: dict[Side, dict[str, None]] = {}
        self._documented: set[tuple[Any, ...]] = set()
        self._seconds: dict[str, float] = {}

    @contextmanager
    def timing(self, phase: str) -> Iterator[None]:
        """Adds the time to `phase`, less what nested phases take."""
        start, nested = time.perf_counter(), sum(self._seconds.values())
        try:
            yield
        finally:
            own = time.perf_counter() - start - (sum(self._seconds.values()) - nested)
            self._seconds[phase] = self._seconds.get(phase, 0) + own

    def phase(self, name: str) -> AbstractContextManager[None]:
        self._on_phase(name)
        return self.timing(name)

    def note(self, text: str) -> None:
        if text not in self.result.notes:
            self.result.notes = [*self.result.notes, text]

    def count(self, counts: Mapping[str, int]) -> None:
        counters = self.result.counters
        self.result.counters = counters | {name: counters.get(name, 0) + n for name, n in counts.items()}

    def varied(self, side: Side, names: Iterable[str]) -> None:
        """Records that results differed between executions, in these ops or kernels."""
        self._variations.setdefault(side, {}).update(dict.fromkeys(names))

    def obligations(self, check: str, gaps: Iterable[Gap | None]) -> None:
        """One for each item: judged if it is None, and otherwise unchecked."""
        for gap in gaps:
            if gap is None:
                self._ledger.add_judged(check, 1)
            else:
                why = gap.why.partition("\n")[0][:_MAX_WHY]
                self._ledger.add_unchecked(check, gap.reason, gap.what, why, 1)

    def unchecked(self, gap: Gap, *checks: str) -> None:
        """Under each of those checks that was asked for."""
        for check in checks:
            self.obligations(check, [gap] * (check in self.checks))

    def is_complete(self, check: str) -> bool:
        return self._ledger.is_complete(check)

    def wrong_so_far(self, side: Side) -> list[Finding]:
        return self._ledger.wrong_so_far(side)

    def call(
        self,
        check: str,
        ops: Sequence[str],
        place: Place,
        backward: bool,
        inputs: Sequence[_native.TensorFacts],
        assessment: Assessment,
    ) -> None:
        if verdict := assessment.verdict:
            self._ledger.add_call(check, ops, place.module, backward, inputs, verdict.outcome, verdict.score)

    def find(
        self,
        assessment: Assessment,
        side: Side,
        stage: Stage,
        place: Place,
        *,
        ops: Sequence[str] = (),
        candidates: Mapping[str, _native.Candidate] | None = None,
        claim: Claim | None = None,
        texts: Mapping[str, str] | None = None,
    ) -> Finding:
        """Records one result outside its envelope. Only the first of its kind gets a map and evidence."""
        verdict, pair, candidates = assessment.verdict, assessment.pair, candidates or {}
        assert verdict
        finding = Finding()
        finding.grade = Grade.WRONG if verdict.outcome is Outcome.WRONG else Grade.IMPRECISE
        finding.score, finding.gate, finding.reason = verdict.score, verdict.gate, verdict.reason
        finding.side, finding.stage, finding.ops, finding.seed = side, stage, ops, self.seed
        finding.module, finding.source = place
        if pair and pair.identity:
            finding.reason = f"in the test that {pair.identity}, {finding.reason}"
        if claim:
            inputs = [value for value in claim.evaluation.inputs if isinstance(value, torch.Tensor)]
            finding.inputs = [facts_of(tensor) for tensor in inputs[:8]]
        if pair and pair.observed is not None and has_plain_storage(pair.observed):
            finding.output = facts_of(pair.slab.whole if pair.slab else pair.observed)
        kind = (finding.grade, side, stage, *ops, *candidates)
        if kind not in self._documented:
            self._documented.add(kind)
            finding.evidence = self._keep(claim, texts or {})
            if pair and not pair.misfit():
                finding.errors = _map_errors(pair)
        return self._ledger.add_occurrence(finding, list(candidates.values()))

    def _keep(self, claim: Claim | None, texts: Mapping[str, str]) -> str:
        """Whatever goes wrong here, such as a full disk, costs the evidence and never the finding."""
        if (
            self._evidence_dir is None
            or len(self._documented) > _MAX_EVIDENCE_FOLDERS
            or not (claim or texts)
        ):
            return ""
        folder = self._evidence_dir / str(len(self._documented))
        try:
            shutil.rmtree(folder, ignore_errors=True)  # of an earlier attempt
            folder.mkdir(parents=True)
            for name, text in texts.items():
                (folder / name).write_text(text, encoding="utf-8")
            if claim:
                save_claim(claim, folder)
        except Exception as error:
            self.note(f"some evidence was not kept: {describe(error)}")
        return folder.name if any(folder.glob("*")) else ""

    def conclude(self) -> _native.CaseResult:
        is_sound = not any(map(self.wrong_so_far, Side))
        for side, names in self._variations.items() if is_sound else ():
            where = f" in {', '.join(list(names)[:3])}" if names else ""
            was_judged = any(map(self.is_complete, ["ops"] if side is Side.EAGER else ["kernels", "program"]))
            verdict = ", but stayed within rounding" if was_judged else ""
            self.note(f"{side.name.lower()} results vary from run to run{where}{verdict}")
        self.result.phase_seconds = self._seconds
        return self._ledger.conclude(self.result)
