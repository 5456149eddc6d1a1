"""Joins a process of the command that `assay exec` runs. Every Python imports it, before PyTorch."""

import json
import os
import sys
from pathlib import Path
from typing import Any

from assay._native import CaseRequest
from assay.adapter.imports import after_import
from assay.errors import BadRequest
from assay.worker.preloads import import_preload

_jobs: list[dict[str, Any]] = []


def join_when_torch_is_imported(job: dict[str, Any]) -> None:
    """Where one `assay exec` runs another, the inner one has the process."""
    if not _jobs:
        _jobs.append(job)
        after_import("torch", lambda: _join(job))


def _join(job: dict[str, Any]) -> None:
    folder, request = Path(job["folder"]), CaseRequest.from_json(json.dumps(job["request"]))
    try:
        for preload in request.settings.preloads:
            path = sys.path[:]
            import_preload(preload)
            sys.path[:] = path + [place for place in sys.path if place not in path]  # the program's own first
        from assay.audit.live.session import Session
        from assay.worker.environment import describe_software

        Session(request, folder, describe_software, every_call=job["every_call"]).last_until_exit()
    except Exception as error:
        # To run on would look like an audit, and be none.
        reason = error if isinstance(error, BadRequest) else f"cannot join {sys.executable}: {error!r}"
        (folder / "refusal.txt").write_text(str(reason), encoding="utf-8")
        os._exit(2)
