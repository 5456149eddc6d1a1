"""Upstream's pass rule, applied to the step that Assay ran."""

import copy
import json
from dataclasses import replace

import torch

from assay import _native
from assay.adapter.ops import cuda_stream
from assay.audit.casebook import Casebook
from assay.audit.oracle import Oracle, lend
from assay.audit.step import Results, Step
from assay.errors import tolerate
from assay.models.placement import Mover, map_tensors
from assay.subject import Instance


def run_in_float64(oracle: Oracle, step: Step) -> Results:
    """Upstream's own reference, for when no shadow ran. If it fails, upstream turns to its cosine rule."""
    device = "cpu" if oracle.on_cpu else step.key["device"]
    try:
        module, *inputs = step.prepare()
        module = copy.deepcopy(module).to(device).double()
        move = Mover(device, torch.float64)
        key = step.key | {"dtype": "as_built", "device": device}
        return replace(step, key=key).run(Instance(module, *map_tensors(move, inputs)))
    except Exception as error:
        tolerate(error)
        return {}


def apply_upstream_rule(
    oracle: Oracle,
    book: Casebook,
    step: Step,
    eager: Results,
    compiled: Results,
    fp64: Results,
    counters: dict[str, int],
) -> None:
    if book.result.get("upstream_status") == "fail_accuracy":
        return
    # Upstream never looks at inputs, and in inference only at outputs.
    names = [
        name
        for name in eager
        if name.startswith("output ") or (step.is_training and not name.startswith("input "))
    ]
    names += [name for name in eager if name.startswith("input ") and name.endswith(".grad")]
    if any(name not in compiled for name in names):
        book.result["upstream_status"] = "fail_accuracy"
        return
    before, after = ([oracle.home(results[name]) for name in names] for results in (eager, compiled))
    lanes = [fp64.get(name) for name in names]
    book.result["upstream_status"], book.result["upstream_detail"] = _native.upstream_status(
        names,
        [lend(tensor) for tensor in before],
        [lend(tensor) for tensor in after],
        [
            lend(lane) if lane is not None and lane.shape == tensor.shape else None
            for lane, tensor in zip(lanes, before, strict=True)
        ],
        json.dumps(step.settings["upstream_rule"] | ({} if fp64 else {"cosine": True})),
        step.key["dtype"] == "bfloat16" and counters["folded_convolutions"] > 0,
        max(map(cuda_stream, before), default=0),
        oracle.threads,
    )
