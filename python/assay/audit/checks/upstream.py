"""Upstream's pass rule, applied to the step that Assay ran."""

import json

from assay import _native
from assay.adapter.ops import cuda_stream
from assay.audit.casebook import Casebook
from assay.audit.oracle import Oracle, lend
from assay.audit.program_lanes import LaneRun
from assay.audit.step import Results, Step


def apply_upstream_rule(
    oracle: Oracle, book: Casebook, step: Step, eager: Results, compiled: Results, exact: LaneRun, counters: dict[str, int]
) -> None:
    if book.result.get("upstream_status") == "fail_accuracy":
        return
    # Upstream never looks at inputs, and in inference only at outputs.
    names = [name for name in eager if name.startswith("output ") or (step.is_training and not name.startswith("input "))]
    names += [name for name in eager if name.startswith("input ") and name.endswith(".grad")]
    if any(name not in compiled for name in names):
        book.result["upstream_status"] = "fail_accuracy"
        return
    before, after = ([oracle.home(results[name]) for name in names] for results in (eager, compiled))
    lanes = [exact.lanes[name].value for name in names]
    book.result["upstream_status"], book.result["upstream_detail"] = _native.upstream_status(
        names,
        [lend(tensor) for tensor in before],
        [lend(tensor) for tensor in after],
        [lend(lane) if lane.shape == tensor.shape else None for lane, tensor in zip(lanes, before, strict=True)],
        json.dumps(step.settings["upstream_rule"]),
        step.key["dtype"] == "bfloat16" and counters["folded_convolutions"] > 0,
        max(map(cuda_stream, before), default=0),
        oracle.threads,
    )
