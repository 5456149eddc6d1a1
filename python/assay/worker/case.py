"""One case, from request to result."""

import json
import time
from collections.abc import Callable
from typing import Any

import torch

from assay import models
from assay._native import CaseRequest
from assay.adapter.shortcuts import abandon_compiler_garbage
from assay.audit.engine import audit
from assay.errors import CaseFailure, failing_as


def run_case(message: dict[str, Any], on_phase: Callable[[str], None]) -> dict[str, Any]:
    """From the supervisor's JSON, and back."""
    on_phase("load")
    abandon_compiler_garbage()
    request, start = CaseRequest.from_json(json.dumps(message)), time.perf_counter()
    try:
        with failing_as("model_fail_to_load"):
            subject = models.load(request)
    except CaseFailure as failure:
        return {"key": message["key"], "status": failure.status, "error": str(failure)}
    loading = time.perf_counter() - start
    result = audit(subject, request, on_phase)
    result.phase_seconds |= {"load": result.phase_seconds.get("load", 0) + loading}
    if torch.device(request.key.device).type == "cuda":
        result.peak_device_bytes = torch.cuda.max_memory_allocated()
    answer: dict[str, Any] = json.loads(result.to_json())
    return answer
