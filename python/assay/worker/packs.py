"""Many generated programs in one process. The other end is src/app/fuzz/packs.cpp."""

import json
import time
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path

import torch

from assay import _native, models
from assay._native import CaseRequest, CaseResult
from assay.adapter.compiler import Patches
from assay.adapter.numerics import numerics_for
from assay.audit.engine import audit_in_pack
from assay.audit.packing import Pack, gains_from_packing
from assay.audit.sampling import require_working
from assay.audit.step import Step


def is_pack(request: CaseRequest) -> bool:
    return request.key.suite == "fuzz" and "," in request.key.model


def run_pack(whole: CaseRequest, on_phase: Callable[[str], None], lost: Collection[int]) -> CaseResult:
    """Each program is a sample to the supervisor, which starts the pack again without one that ends it.

    Results go beside the evidence folder, where they outlast that.
    """
    folder, device = Path(whole.evidence_dir).parent, torch.device(whole.key.device)
    whole.evidence_dir = ""
    requests = {
        i: _native.fuzz_case(name, whole)
        for i, name in enumerate(whole.key.model.split(","))
        if i not in lost and not (folder / f"{name}.json").exists()
    }
    subjects = {i: models.load(request) for i, request in requests.items()}
    pack, start = Pack(Patches.ALL), time.perf_counter()
    if gains_from_packing(whole):
        for i, request in requests.items():
            on_phase(f"sample {i}")
            step = Step.of(subjects[i], request)
            steps = [step, replace(step, resized=True)] if request.settings.dynamic else [step]
            with numerics_for(device, request.settings):
                pack.rehearse(i, steps, request.settings)
        on_phase("compile")
        pack.build()
    share = (time.perf_counter() - start) / max(len(requests), 1)
    for i in sorted(requests, key=lambda i: not pack.is_ready(i)):
        on_phase(f"sample {i}")
        start = time.perf_counter()
        result = audit_in_pack(subjects[i], requests[i], pack, i)
        require_working(device)
        result.phase_seconds |= {"compile": result.phase_seconds.get("compile", 0) + share}
        answer = json.loads(result.to_json()) | {"seconds": time.perf_counter() - start + share}
        (folder / f"{requests[i].key.model}.json").write_text(json.dumps(answer))
    done = CaseResult()
    done.status = "skipped"  # it has no verdict of its own
    return done
