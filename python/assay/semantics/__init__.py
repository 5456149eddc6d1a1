"""The functions that the rows of the op table name. The table is src/core/semantics/rows.cpp."""

from collections.abc import Callable
from typing import Any

from assay.ir.gap import CannotJudge, Reason
from assay.ir.op import Op, Role
from assay.ir.tensors import poison
from assay.semantics import attention, draws, library, norms, products, rankings, recurrent, steps
from assay.semantics.context import Context, Reference

REFERENCES: dict[str, Reference] = {
    name: reference
    for module in (attention, draws, library, norms, products, rankings, recurrent, steps)
    for name, reference in module.REFERENCES.items()
}


def has_one_answer(op: Op) -> bool:
    return not (op.is_random or op.is_composed or op.row.why_no_reference or op.row.chosen >= 0)


def reference_for(op: Op, context: Context) -> Callable[..., Any]:
    """What the op means in fp64. For most that is its own fp64 kernel."""
    row = op.row
    if row.reference or op.role is Role.DRAWS:
        reference = REFERENCES[row.reference] if row.reference else draws.nearest_possible
        return lambda *args, **kwargs: reference(op.bind(args, kwargs), context)
    if op.is_allocator:
        return lambda *args, **kwargs: poison(op.target(*args, **kwargs))
    if row.why_no_reference:
        raise CannotJudge(Reason.NO_REFERENCE, op.label, f"it {row.why_no_reference}")
    if op.is_random or op.is_lowering:
        raise CannotJudge(Reason.NO_REFERENCE, op.label, "it cannot be repeated in fp64")
    return op.target
