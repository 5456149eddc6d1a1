"""Upstream's pass rule, applied to the step that Assay ran."""

import copy
from dataclasses import replace

import torch

from assay import _native
from assay.adapter.ops import cuda_stream, has_plain_storage
from assay.audit.lanes.program import LaneRun
from assay.audit.oracle import Oracle
from assay.audit.record import Record
from assay.audit.results import Part, Results
from assay.audit.step import Step
from assay.errors import tolerate
from assay.ir.copying import Mover, map_tensors
from assay.ir.tensors import lend
from assay.subject import Instance


def _run_in_float64(oracle: Oracle, step: Step) -> Results:
    """Upstream's own reference. It is empty if the model does not run that way."""
    device = "cpu" if oracle.on_cpu else str(step.device)
    try:
        module, *inputs = step.prepare()
        module = copy.deepcopy(module).to(device).double()
        instance = Instance(module, *map_tensors(Mover(device, torch.float64), inputs))
        return replace(step, device=torch.device(device), autocast_dtype=None).run(instance)
    except Exception as error:
        tolerate(error)
        return {}


def apply_upstream_rule(
    oracle: Oracle,
    record: Record,
    step: Step,
    rule: _native.UpstreamRule,
    *,
    eager: Results,
    compiled: Results,
    exact: LaneRun | None,
    folds_convolutions: bool,
) -> None:
    result = record.result
    if result.upstream_status == "fail_accuracy":
        return
    # Upstream never looks at inputs or inside other objects, and in inference only at outputs.
    parts = (Part.OUTPUT, Part.GRADIENT, Part.MODULE) if step.is_training else (Part.OUTPUT,)
    keys = [key for key, tensor in eager.items() if key.part in parts and has_plain_storage(tensor)]
    if any(key not in compiled for key in keys):
        result.upstream_status = "fail_accuracy"
        return
    before, after = ([oracle.home(results[key]) for key in keys] for results in (eager, compiled))

    def status_with(fp64: Results) -> tuple[str, str]:
        """With no fp64 results, that is by the cosine rule."""
        return _native.upstream_status(
            [key.name for key in keys],
            [lend(tensor) for tensor in before],
            [lend(tensor) for tensor in after],
            [
                lend(fp64[key]) if key in fp64 and fp64[key].shape == eager[key].shape else None
                for key in keys
            ],
            rule,
            bool(fp64),
            folds_convolutions,
            max(map(cuda_stream, before), default=0),
            oracle.threads,
        )

    # The exact lane stands in for upstream's fp64 run, unless it took an op's real result.
    if exact is None or any(cut.gap and not cut.is_draw for cut in exact.cuts):
        status = status_with(_run_in_float64(oracle, step))
    else:
        status = status_with({key: value.tensor for key, value in exact.values.items()})
        if status[0] != "pass" and not _run_in_float64(oracle, step):  # lanes also reach where it cannot
            status = status_with({})
    result.upstream_status, result.upstream_detail = status
