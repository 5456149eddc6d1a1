"""What each op means in fp64. For most that is the op itself; the rest are defined here."""

from collections.abc import Callable
from typing import Any

from assay.adapter.ops import Op
from assay.audit.references import attention, library, recurrent
from assay.audit.references.context import Context, NoReference
from assay.audit.references.second_opinion import second_opinion_for, small_version
from assay.audit.tensors import poison

__all__ = [
    "Context",
    "NoReference",
    "drawn_results",
    "is_defined",
    "is_pure_draw",
    "reference_for",
    "second_opinion_for",
    "small_version",
]

_REFERENCES = {**library.REFERENCES, **attention.REFERENCES, **recurrent.REFERENCES}
_DRAWN_RESULTS = {"native_dropout": (1,), "_ctc_loss": (1,), **attention.DRAWN_RESULTS}


def drawn_results(op: Op) -> tuple[int, ...]:
    """Which results are taken as they were observed: random draws, and partly unset scratch space."""
    return _DRAWN_RESULTS.get(op.name, ())


def is_defined(op: Op) -> bool:
    """Whether the op has one right answer."""
    return not op.is_random and op.name not in library.UNDEFINED


def is_pure_draw(op: Op) -> bool:
    """Whether the op's results are random numbers and nothing else, so that there is nothing to judge."""
    return op.is_random and op.name not in _REFERENCES and op.name not in library.UNDEFINED


def reference_for(op: Op, context: Context) -> Callable[..., Any]:
    if op.is_aten and op.name in _REFERENCES:
        return lambda *args, **kwargs: _REFERENCES[op.name](op.bind(args, kwargs), context)
    if op.is_allocator:
        return lambda *args, **kwargs: poison(op.target(*args, **kwargs))
    if op.name in library.UNDEFINED:
        raise NoReference(f"{op.label} {library.UNDEFINED[op.name]}")
    if op.is_random or op.wraps_draw or op.is_lowering or op.name.startswith("triton_kernel"):
        raise NoReference(f"{op.label} cannot be repeated in fp64")
    return op.target
