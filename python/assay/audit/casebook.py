"""Collects what the checks see. The native side turns it into findings and a status."""

import json
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import torch

from assay import _native
from assay.audit.claim import Claim, Ruling
from assay.audit.evidence import save_claim
from assay.audit.fragment import Place
from assay.audit.oracle import lend
from assay.audit.tensors import Facts, facts_as_json, facts_of
from assay.audit.trial import Defendant

_MAX_EVIDENCE_FOLDERS = 12
Finding = dict[str, Any]


def map_errors(defendant: Defendant) -> Any:
    observed, exact, spread = (
        t.cpu().contiguous() for t in (defendant.observed, defendant.exact, defendant.spread)
    )
    if observed.is_complex():
        observed, exact, spread = (torch.view_as_real(t.resolve_conj()) for t in (observed, exact, spread))
    scores = torch.empty_like(spread)
    defendant.allowance.score_elements(lend(observed), lend(exact), lend(spread), lend(scores))
    return json.loads(_native.map_errors(lend(scores), lend(observed.double()), lend(exact.double())))


class Casebook:
    def __init__(
        self,
        evidence_dir: str,
        checks: Sequence[str] = (),
        on_phase: Callable[[str], None] = lambda name: None,
    ) -> None:
        self.result: dict[str, Any] = {}
        self.notes: list[str] = []
        self.seed = 0
        self._evidence_dir = Path(evidence_dir) if evidence_dir else None
        self._on_phase = on_phase
        self._coverage = {check: {"judged": 0, "total": 0} for check in checks}
        self._unchecked: Counter[tuple[str, str, str]] = Counter()
        self._calls: dict[tuple[Any, ...], dict[str, Any]] = {}
        self._variations: dict[str, dict[str, None]] = {}
        self._positions: Counter[str] = Counter()
        self._sightings: list[dict[str, Any]] = []
        self._documented: dict[tuple[Any, ...], str] = {}
        self._seconds: dict[str, float] = {}

    @contextmanager
    def timing(self, phase: str) -> Iterator[None]:
        """Charges the time to `phase`, less what nested phases take."""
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
        if text not in self.notes:
            self.notes.append(text)

    def varied(self, side: str, names: list[str]) -> None:
        """Records that results differed between executions, in these ops or kernels."""
        self._variations.setdefault(side, {}).update(dict.fromkeys(names))

    def count(self, check: str, judged: int, total: int) -> None:
        coverage = self._coverage.setdefault(check, {"judged": 0, "total": 0})
        coverage["judged"] += judged
        coverage["total"] += total

    def give_up(self, check: str, why: str) -> None:
        """The rest of the step is of unknown size, so it is counted as large as what came before."""
        self.count(check, 0, self._coverage[check]["total"] + 1)
        self.unchecked(check, "the rest of the step", why)

    def covers(self, check: str) -> bool:
        return (
            check in self._coverage
            and self._coverage[check]["total"] > 0
            and _native.is_enough(**self._coverage[check])
        )

    def unchecked(self, check: str, what: str, why: str) -> None:
        self._unchecked[check, what, why.splitlines()[0][:200]] += 1

    def call(
        self,
        check: str,
        ops: Sequence[str],
        place: Place,
        backward: bool,
        inputs: Sequence[Facts],
        ruling: Ruling,
    ) -> None:
        if ruling.verdict is None or ruling.outcome == "unchecked":
            return
        self._positions[check] += 1
        key = (check, tuple(ops), backward, tuple(inputs[:3]), ruling.outcome)
        first = {"module": place.module, "position": self._positions[check] - 1, "score": 0.0, "count": 0}
        call = self._calls.setdefault(key, first)
        call["score"] = max(call["score"], ruling.verdict.score)
        call["count"] += 1

    def wrong_ones(self, **fields: Any) -> list[Finding]:
        findings = (sighting["finding"] for sighting in self._sightings)
        return [
            f
            for f in findings
            if all(f[name] == value for name, value in {"grade": "wrong", **fields}.items())
        ]

    def sight(
        self,
        verdict: _native.Verdict,
        defendant: Defendant | None,
        place: Place,
        *,
        claim: Claim | None = None,
        texts: dict[str, str] | None = None,
        candidates: Sequence[dict[str, Any]] = (),
        **fields: Any,
    ) -> Finding:
        """Records one result outside its envelope. Only the first of its kind gets a map and evidence."""
        finding = {
            "grade": verdict.outcome,
            "score": verdict.score,
            "gate": verdict.gate,
            "reason": verdict.reason,
            "seed": self.seed,
            **place._asdict(),
            **fields,
        }
        if claim:
            inputs = [value for value in claim.evaluation.inputs if isinstance(value, torch.Tensor)]
            finding["inputs"] = [facts_as_json(facts_of(tensor)) for tensor in inputs[:8]]
        kind = (
            verdict.outcome,
            fields["side"],
            fields["stage"],
            *fields.get("ops", [c["op"] for c in candidates]),
        )
        if defendant:
            finding["output"] = facts_as_json(facts_of(defendant.observed))
        if kind not in self._documented:
            finding["evidence"] = self._documented[kind] = self._keep(claim, texts or {})
            if defendant:
                finding["errors"] = map_errors(defendant)
        self._sightings.append({"finding": finding, "candidates": list(candidates)})
        return finding

    def _keep(self, claim: Claim | None, texts: dict[str, str]) -> str:
        if (
            self._evidence_dir is None
            or len(self._documented) >= _MAX_EVIDENCE_FOLDERS
            or not (claim or texts)
        ):
            return ""
        folder = self._evidence_dir / str(len(self._documented) + 1)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            for name, text in texts.items():
                (folder / name).write_text(text, encoding="utf-8")
            if claim:
                save_claim(claim, folder)
        except (OSError, ValueError) as error:
            self.note(f"some evidence was not kept: {error}")
        return folder.name

    def conclude(self) -> dict[str, Any]:
        for side, names in self._variations.items():
            if not self.wrong_ones():
                where = f" in {', '.join(list(names)[:3])}" if names else ""
                self.note(f"{side} results vary from run to run{where}, but stayed within rounding")
        draft = {
            **self.result,
            "notes": self.notes,
            "coverage": self._coverage,
            "phase_seconds": self._seconds,
            "unchecked": [
                {"check": check, "what": what, "why": why, "count": count}
                for (check, what, why), count in self._unchecked.items()
            ],
            "calls": [
                {"check": check, "ops": ops, "backward": backward, "outcome": outcome, **call}
                | {"inputs": [facts_as_json(facts) for facts in inputs]}
                for (check, ops, backward, inputs, outcome), call in self._calls.items()
            ],
        }
        result: dict[str, Any] = json.loads(_native.conclude(json.dumps(self._sightings), json.dumps(draft)))
        return result
