"""One case, from request to result."""

import json
import time
from collections.abc import Callable, Collection
from contextlib import nullcontext
from typing import Any

import torch

from assay import models
from assay._native import CaseRequest, CaseResult
from assay.adapter.shortcuts import abandon_compiler_garbage
from assay.audit.engine import audit
from assay.audit.sampling import audit_samples
from assay.errors import CaseFailure, failing_as
from assay.models.large_samples import LargeSamples
from assay.models.ops.samples import OpSamples
from assay.subject import Unimplemented
from assay.worker.memory_cap import growing_by_at_most
from assay.worker.packs import is_pack, run_pack


def run_case(message: dict[str, Any], on_phase: Callable[[str], None]) -> dict[str, Any]:
    """From the supervisor's JSON, and back."""
    on_phase("load")
    abandon_compiler_garbage()
    request = CaseRequest.from_json(json.dumps(message))
    lost = message.get("lost_samples", ())
    try:
        if request.key.suite == "ops":
            result = _audit_op(request, on_phase, lost, message["free_host_bytes"])
        elif is_pack(request):
            result = run_pack(request, on_phase, lost)
        else:
            result = _audit_model(request, on_phase)
    except CaseFailure as failure:
        return {"key": message["key"], "status": failure.status, "error": str(failure)}
    except Unimplemented as absence:
        return {"key": message["key"], "status": "skipped", "notes": [str(absence)]}
    if torch.device(request.key.device).type == "cuda":
        result.peak_device_bytes = torch.cuda.max_memory_allocated()
        torch.cuda.empty_cache()  # the process may go on to another case
        torch.cuda.reset_peak_memory_stats()
    answer: dict[str, Any] = json.loads(result.to_json())
    return answer


def _audit_model(request: CaseRequest, on_phase: Callable[[str], None]) -> CaseResult:
    start = time.perf_counter()
    with failing_as("model_fail_to_load"):
        subject = models.load(request)
    loading = time.perf_counter() - start
    result = audit(subject, request, on_phase)
    result.phase_seconds |= {"load": result.phase_seconds.get("load", 0) + loading}
    return result


def _audit_op(
    request: CaseRequest, on_phase: Callable[[str], None], lost: Collection[int], free_host_bytes: int
) -> CaseResult:
    if request.settings.large:
        samples = LargeSamples(request, free_host_bytes)
        request.settings.samples = samples.numbers
        # A device's driver maps far more than it uses.
        with growing_by_at_most(free_host_bytes) if request.key.device == "cpu" else nullcontext():
            return audit_samples(samples, request, on_phase, lost)
    if request.key.device != "cpu":
        torch.set_num_threads(1)  # the host's part is then too small to be worth waking more
    return audit_samples(OpSamples(request.key), request, on_phase, lost)
