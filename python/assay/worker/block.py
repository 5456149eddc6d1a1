"""The audit of one `with` block of a program."""

import os
import shutil
import subprocess
import sysconfig
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from assay import _native
from assay.adapter.compiler import forget_compiled_code
from assay.audit.live.session import Session, outer_session_paused
from assay.errors import BadRequest, describe
from assay.worker.environment import describe_software


class Block:
    def __init__(self, checks: list[str], every_call: bool, out: str | os.PathLike[str] | None) -> None:
        self._request = _native.CaseRequest()
        self._request.settings.checks = checks
        self._request.key.suite, self._request.key.model = "exec", "assay.watch"
        self._every_call = every_call
        self._out = Path(out).absolute() if out is not None else None
        self._command = shutil.which("assay", path=sysconfig.get_path("scripts")) or shutil.which("assay")
        self.result: _native.CaseResult | None = None
        if self._out and self._out.exists() and not (self._out.is_dir() and not any(self._out.iterdir())):
            raise BadRequest(f"{out} already exists and is not empty: name a new folder for the run")
        if self._out and not self._command:
            raise BadRequest("a run folder is written by the `assay` command, which is not on PATH")

    @contextmanager
    def audited(self) -> Iterator[None]:
        with outer_session_paused() as outer, tempfile.TemporaryDirectory() as scratch:
            reports = Path(scratch, "reports")
            reports.mkdir()
            # Ranks that were started apart share no folder but one such as this.
            exchange = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "assay", "exchange")
            session = Session(
                self._request,
                Path(scratch),
                describe_software,
                every_call=self._every_call,
                exchange=exchange,
            )
            if self._request.settings.checks != ["ops"]:
                forget_compiled_code()
            record, error = session.audit.record, ""
            session.start()
            try:
                yield
            except Exception as raised:
                error = describe(raised)
                raise
            finally:
                session.stop()
                session.finish()
                if outer:  # where the error may yet be caught
                    shutil.copytree(reports, outer.folder / "reports", dirs_exist_ok=True)
                if error:
                    record.result.status, record.result.error = "fail_to_run", error
                    record.save({}, is_last=True)
                self.result = record.conclude()
                if note := _native.sampling_note(self.result.sampling):
                    self.result.notes += [note]
                if self._out:
                    self._write_run(reports)

    def _write_run(self, reports: Path) -> None:
        assert self._command
        flags = ["--out", str(self._out), "--checks", ",".join(self._request.settings.checks)]
        flags += ["--reports", str(reports)] + ["--every-call"] * self._every_call
        done = subprocess.run(
            [self._command, "exec", *flags, "--", "assay.watch"], capture_output=True, text=True
        )
        if done.returncode not in (0, 1):
            raise RuntimeError(f"the run was not written: {done.stderr.strip()}")
