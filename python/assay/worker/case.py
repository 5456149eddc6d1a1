"""One case, from request to result."""

import time
from collections.abc import Callable
from typing import Any

import torch

from assay import models
from assay.adapter.shortcuts import abandon_compiler_garbage
from assay.audit.engine import audit
from assay.errors import CaseFailure, failing_as


def run_case(request: dict[str, Any], on_phase: Callable[[str], None]) -> dict[str, Any]:
    on_phase("load")
    abandon_compiler_garbage()
    start = time.perf_counter()
    try:
        with failing_as("model_fail_to_load"):
            subject = models.load(request)
    except CaseFailure as failure:
        return {"key": request["key"], "status": failure.status, "error": str(failure)}
    loading = time.perf_counter() - start
    result = audit(subject, request, on_phase)
    result["phase_seconds"]["load"] = result["phase_seconds"].get("load", 0) + loading
    if torch.device(request["key"]["device"]).type == "cuda":
        result["peak_device_bytes"] = torch.cuda.max_memory_allocated()
    return result
