"""Whole-program lanes, one at a time."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

from assay import _native
from assay.audit.lanes.cuts import CutList, Script
from assay.audit.lanes.runner import EXACT
from assay.audit.lanes.shadow import Doubt, Shadow, Value
from assay.audit.lanes.tracer import Tracer
from assay.audit.lanes.tracking import Executor
from assay.audit.locator import Locator
from assay.audit.oracle import Oracle
from assay.audit.results import Key, Results
from assay.audit.step import Form, Step, as_written

Swap = Callable[[Locator], AbstractContextManager[Any]]
Values = dict[Key, Value]


@dataclass
class LaneRun:
    real: Results
    values: Values
    script: Script | None  # which it followed
    cuts: CutList  # its own
    tracer: Tracer | None
    forward_ops: int
    shapes_vary: bool
    leaves_unset: bool


def run_lane(
    oracle: Oracle,
    step: Step,
    lane: _native.Lane = EXACT,
    *,
    script: Script | None = None,
    form: Form = as_written,
    swap: Swap = lambda locator: nullcontext(),
    executor: Callable[[Locator], Executor | None] = lambda locator: None,
    traced: bool = False,
) -> LaneRun:
    instance = step.prepare()
    locator = Locator(instance.module)
    tracer = Tracer(locator) if traced else None
    shadow = Shadow(oracle, lane, script=script, executor=executor(locator), tracer=tracer)
    with swap(locator):
        real = step.run(instance, form, shadow)
    values = {key: shadow.read(tensor) for key, tensor in real.items()} | shadow.given
    if gap := shadow.pairing and shadow.pairing.doubt():
        for value in values.values():
            value.doubts |= {Doubt(gap)}
    return LaneRun(
        real, values, script, shadow.cuts, tracer, shadow.forward_ops, shadow.shapes_vary, shadow.leaves_unset
    )


def following(oracle: Oracle, step: Step, exact: LaneRun, compiled: CutList) -> LaneRun:
    """The exact lane, with the outcomes that compiled code had at the cut points. It uses up `exact`."""
    script = Script.of(exact.cuts, compiled)
    if script.changes_values or not script.is_all_compiled:
        exact.values.clear()
        exact = run_lane(oracle, step, script=script)
    return replace(exact, script=script, real={})
