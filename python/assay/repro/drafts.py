"""Failures on disk, from which `assay repro` writes scripts. The search may be killed at any moment."""

import itertools
import json
import os
import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from safetensors.torch import save_file

from assay.repro.candidate import Failure
from assay.repro.request import Request
from assay.repro.source import stored_inputs


def _describe_preload(preload: str) -> dict[str, str]:
    """As `Preload` in app/repro/draft.h."""
    files = {
        name: getattr(module, "__dict__", {}).get("__file__") for name, module in sys.modules.copy().items()
    }
    if os.path.isabs(preload):
        return {"name": next((name for name in files if files[name] == preload), "preload"), "file": preload}
    is_here = Path.cwd() in Path(files[preload.partition(".")[0]] or "/").parents[:2]
    return {"name": preload, "folder": os.getcwd() if is_here else ""}


class Drafts:
    def __init__(self, request: Request, describe_builder: Callable[[], dict[str, Any]]) -> None:
        self._work = request.folder
        self._unfinished = self._work / "unfinished"  # a draft gets and loses its name in one step
        self._preloads = list(map(_describe_preload, request.case.settings.preloads))
        self._describe_builder = describe_builder
        self._numbers = itertools.count(1)
        self._folders: dict[Failure, Path] = {}

    def __bool__(self) -> bool:
        return bool(self._folders)

    def keep_only(self, failures: Sequence[Failure]) -> None:
        """Each of them is smaller than the one before."""
        for failure in failures:
            if failure not in self._folders:
                self._write(failure, self._unfinished)
                self._folders[failure] = self._unfinished.rename(
                    self._work / f"draft-{next(self._numbers):06}"
                )
        for failure in self._folders.keys() - failures:
            shutil.rmtree(self._folders.pop(failure).rename(self._unfinished))

    def _write(self, failure: Failure, folder: Path) -> None:
        """As `Draft` in app/repro/draft.h."""
        candidate, gate = failure.candidate, failure.gate
        tensors, inputs = stored_inputs(candidate.program)
        tensors |= {"expected": failure.expected, "rounding": failure.rounding}
        tensors |= candidate.code["data"]
        draft = {
            "listing": asdict(candidate.listing),
            "inputs": inputs,
            "result": failure.result,
            "test": failure.test,
            "dtype": str(failure.dtype),
            "gate": {"statistic": gate.statistic, "limit": gate.limit} if gate else None,
            "calls": failure.calls,
            "set_up": failure.set_up,
            "compile_arguments": [f"{key}={value!r}" for key, value in candidate.compile_arguments.items()],
            "preloads": self._preloads,
            "builder": self._describe_builder(),
        }
        folder.mkdir()
        save_file(tensors, folder / "inputs.safetensors")
        (folder / "draft.json").write_text(json.dumps(draft), encoding="utf-8")
