"""Finds the op in which a sample raises, hangs or ends its process. Its draft is written before it runs."""

import faulthandler
import os
import re
import traceback
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from typing import Any

import torch

from assay.adapter.watcher import Args, Kwargs, Watcher
from assay.audit.step import Step
from assay.errors import BadRequest, describe
from assay.ir.op import Op
from assay.repro.candidate import Candidate, Failure
from assay.repro.program import Program
from assay.repro.request import Request
from assay.repro.symptom import Symptom


def is_same_error(error: Exception, wanted: str) -> bool:
    """By the words of their openings, without the numbers, paths and settings that vary."""

    def gist(text: str) -> list[str]:
        opening = re.split(r"(?<!:)\n", text, maxsplit=1)[0]
        return re.findall(r"[A-Za-z]+", re.sub(r"\S*[\d/\\=]\S*", "", opening))

    return gist(describe(error)) == gist(wanted)


class _Crash(Symptom):
    """The script has no test, so only running it tells."""

    def failure(self, *_: Any) -> None:
        return None


class _Drafting(Watcher):
    def __init__(self, request: Request, keep: Callable[[Sequence[Failure]], None]) -> None:
        super().__init__()
        self._request, self._keep = request, keep
        self._device = torch.device(request.case.key.device)
        self.raised: list[Failure] = []  # the latest call with the run's error

    def call(self, op: Op, args: Args, kwargs: Kwargs) -> Any:
        suspect = []
        with suppress(ValueError):  # it cannot be written
            program = Program.of_calls(op, [(args, kwargs)], self._device.type, _Crash())
            suspect.append(Failure.crash(Candidate(program, False, {})))
        self._keep([*self.raised, *suspect])
        faulthandler.dump_traceback_later(self._request.patience, exit=True)
        try:
            return op.target(*args, **kwargs)
        except Exception as error:
            self.raised = suspect if is_same_error(error, self._request.error) else self.raised
            raise
        finally:
            try:
                torch.ones(1).to(self._device).cpu()
            except Exception:
                os._exit(1)
            faulthandler.cancel_dump_traceback_later()
            self._keep(self.raised)


def watch_sample(
    request: Request, make: Callable[[int], Step], keep: Callable[[Sequence[Failure]], None]
) -> None:
    """`make` takes a seed, which a lost worker does not tell. This may never return."""
    settings, watcher = request.case.settings, _Drafting(request, keep)
    # A composite op may raise by itself, and reaches a watcher whole only in inference mode.
    for mode in (nullcontext, torch.inference_mode):
        for seed in range(request.finding.seed, settings.seed + settings.seeds):
            try:
                with mode(), watcher:
                    step = make(seed)
                    step.run(step.prepare())
            except BadRequest:
                raise
            except Exception:
                traceback.print_exc()
            if watcher.raised:
                return
