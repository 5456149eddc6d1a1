"""Tries each origin in turn, and saves drafts in the request's folder, each smaller than the one before.

`assay repro` shows the lines that start with "say: ".
"""

import json
import os
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file

from assay import _native
from assay.adapter.numerics import numerics_for
from assay.repro.candidate import Failure
from assay.repro.judge import Judge
from assay.repro.origins import Origins
from assay.repro.program import Program
from assay.repro.reduction import Reduction
from assay.repro.source import stored_inputs

_MOST_GRAPHS = 8


def _describe_preload(preload: str) -> dict[str, str]:
    files = {
        name: getattr(module, "__dict__", {}).get("__file__") for name, module in sys.modules.copy().items()
    }
    if os.path.isabs(preload):
        return {"name": next((name for name in files if files[name] == preload), "preload"), "file": preload}
    is_here = Path.cwd() in Path(files[preload.partition(".")[0]] or "/").parents[:2]
    return {"name": preload, "folder": os.getcwd() if is_here else ""}


def _programs_of(origin: Callable[[], list[Program]]) -> list[Program]:
    try:
        return origin()
    except Exception as error:
        traceback.print_exc()
        print(f"say: Cannot use the {origin.__name__.replace('_', ' ')}: {error!r:.300}", flush=True)
        return []


class _Search:
    def __init__(self, request: dict[str, Any]) -> None:
        self._request = request
        self._judge, self._origins = Judge(request), Origins(request)
        self._lead = _native.Lead(json.dumps(request["finding"]))
        self._is_rewrite = request["finding"]["stage"] in ("aot", "graph_pass")
        self._drafts: list[Failure] = []

    def run(self) -> None:
        if any(map(self._reduce, _programs_of(self._origins.stored_ops))):
            return
        graphs = sorted(_programs_of(self._origins.captured_graphs), key=self._suspicion, reverse=True)[
            :_MOST_GRAPHS
        ]
        # The audit sees a wrong rewrite in fp64, where 16-bit rounding cannot hide it.
        narrow = (one for one in graphs if one.autocast or any(x.element_size() == 2 for x in one.inputs))
        if any(map(self._reduce, graphs)) or (
            self._is_rewrite and any(self._reduce(one.in_float32()) for one in narrow)
        ):
            return
        self._save_first_failing(_programs_of(self._origins.whole_model))
        if not self._drafts and self._judge.last_error:
            print(f"say: Not every try ran: {self._judge.last_error}")

    def _suspicion(self, program: Program) -> int:
        return max(map(self._lead.suspicion, program.graph_nodes(program.fragment.nodes)), default=0)

    def _reduce(self, program: Program) -> bool:
        if self._is_rewrite and self._request["settings"]["backend"] == "inductor":
            # A wrong rewrite shows without kernels, so only its smallest forms are really compiled.
            forms: list[Failure] = []
            Reduction(self._judge, self._request["tries"], interpreted=True).reduce(
                program, self._lead, forms.append
            )
            self._save_first_failing([form.candidate.program for form in forms[:0:-1]])
        if not self._drafts:
            Reduction(self._judge, self._request["tries"]).reduce(program, self._lead, self._save)
        return bool(self._drafts)

    def _save_first_failing(self, programs: list[Program]) -> None:
        reduction = Reduction(self._judge, len(programs))
        if any(map(reduction.fails, programs)) and reduction.best:
            self._save(reduction.best)

    def _save(self, failure: Failure) -> None:
        """At once, since a faulty kernel may crash on a later try."""
        if self._drafts and failure is self._drafts[-1]:
            return
        self._drafts.append(failure)
        program, gate = failure.candidate.program, failure.gate
        tensors, inputs = stored_inputs(program)
        folder = Path(self._request["folder"], str(len(self._drafts)))
        folder.mkdir()
        save_file(
            tensors | {"expected": failure.expected, "rounding": failure.rounding},
            folder / "inputs.safetensors",
        )
        draft = {
            "listing": failure.candidate.listing,
            "inputs": inputs,
            "result": failure.result,
            "dtype": str(failure.dtype),
            "gate": {"name": gate.name, "statistic": gate.statistic, "limit": gate.limit} if gate else {},
            "calls": failure.calls,
            "compile_arguments": [
                f"{key}={value!r}" for key, value in self._judge.compile_arguments(program).items()
            ],
            "preloads": list(map(_describe_preload, self._request["settings"]["preloads"])),
            "builder": self._origins.describe_builder(),
        }
        (folder / "draft.json").write_text(json.dumps(draft), encoding="utf-8")


def search(request: dict[str, Any]) -> None:
    torch.empty(0, device=request["key"]["device"])  # says so if this machine has none
    with numerics_for(torch.device(request["key"]["device"]), request["settings"]):
        _Search(request).run()
