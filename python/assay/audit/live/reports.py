"""What one process has found so far, kept on disk. The other end is src/app/exec/reports.cpp."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from assay import _native
from assay._native import CaseRequest, CaseResult, Finding
from assay.adapter.collectives import own_rank
from assay.audit.record import Record
from assay.errors import describe
from assay.ir.gap import Gap, Reason

_SAVING_SHARE = 1 / 50  # of the time, for saves that bring only new counts
_SAVING_INTERVAL = 1.0


class LiveRecord(Record):
    """Says in which call, rank and test each finding showed, and saves it before the program goes on."""

    def __init__(
        self, request: CaseRequest, reports: Path, software: Callable[[], Mapping[str, str]], every_call: bool
    ) -> None:
        self.folder = reports / f"{time.time_ns()}-{os.getpid()}"
        request.evidence_dir = str(self.folder)
        super().__init__(request, lambda phase: None)
        self.result.key.device, self.result.key.mode = "cpu", "inference"
        self.sampler = _native.Sampler(every_call)
        self.call_number = 0
        self.test = ""
        self.rank = -1
        self._software = software
        self._kinds: set[Any] = set()  # of all that must not wait for a later save
        self._saved: tuple[int, list[str]] | None = None
        self._next_save = 0.0

    def find(self, *args: Any, **kwargs: Any) -> Finding:
        finding = super().find(*args, **kwargs)
        finding.call, finding.rank, finding.test = self.call_number, self.current_rank(), self.test
        self._kinds.add((finding.grade, finding.stage, finding.source, *finding.ops))
        return finding

    def current_rank(self) -> int:
        """It keeps its rank after its process group is gone."""
        self.rank = own_rank(self.rank)
        return self.rank

    def obligations(self, check: str, gaps: Iterable[Gap | None]) -> None:
        gaps = list(gaps)
        self._kinds.update((check, gap and gap[:2]) for gap in gaps)
        super().obligations(check, gaps)

    def note(self, text: str) -> None:
        self._kinds.add(text)
        super().note(text)

    def log(self, text: str) -> None:
        try:
            self.folder.mkdir(exist_ok=True)
            with open(self.folder / "log.txt", "a", encoding="utf-8", errors="backslashreplace") as file:
                file.write(text)
        except OSError:
            pass  # the gap that it explains is saved on its own

    def conclude(self) -> CaseResult:
        self.result.sampling = self.sampler.tally()
        return super().conclude()

    def save(self, waiting: Mapping[str, str], *, is_last: bool = False) -> None:
        """`waiting` has, with its check, what would go unjudged if the process were killed now."""
        state, start = (len(self._kinds), sorted(waiting)), time.monotonic()
        if not self._kinds or (state == self._saved and start < self._next_save and not is_last):
            return
        try:
            self.folder.mkdir(exist_ok=True)
            (self.folder / "unfinished.json").write_text(self._report(waiting), encoding="utf-8")
            os.replace(self.folder / "unfinished.json", self.folder / "report.json")
        except Exception as error:
            # An older report must not stand in for this one, and a folder with none counts as unchecked.
            self.log(f"the report was not saved: {describe(error)}\n")
            (self.folder / "report.json").unlink(missing_ok=True)
        now = time.monotonic()
        self._saved, self._next_save = state, now + max(_SAVING_INTERVAL, (now - start) / _SAVING_SHARE)

    def _report(self, waiting: Mapping[str, str]) -> str:
        result, reason = json.loads(self.conclude().to_json()), Reason.CUT_SHORT.name.lower()
        result["unchecked"] += [{"check": check, "what": w, "reason": reason} for w, check in waiting.items()]
        return json.dumps({"result": result, "environment": self._software(), "python": sys.executable})
