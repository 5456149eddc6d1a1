"""The first call that makes an infinity from finite inputs, and the first that makes a NaN."""

import math
from collections.abc import Iterable
from typing import Any

import torch

from assay.audit.claim import Claim
from assay.audit.lanes.runner import Runner
from assay.audit.live.reports import LiveRecord
from assay.audit.oracle import Oracle
from assay.ir.dtypes import dtype_name
from assay.ir.fragment import Place, Ref
from assay.ir.gap import CannotJudge
from assay.ir.op import Kind, Op, Role
from assay.ir.trees import flatten

_SCANNED = (torch.float32, torch.bfloat16, torch.float16, torch.float64)
_FINITE, _INFINITE, _NAN = range(3)


def can_overflow(op: Op, args: tuple[Any, ...]) -> bool:
    row = op.row
    if row.copies_into:
        return getattr(args[0], "dtype", None) != getattr(args[1], "dtype", None)
    return op.role is Role.COMPUTES and (row.casts or row.kind not in (Kind.MOVE, Kind.RANKING))


def magnitude_of(values: Iterable[Any]) -> float:
    """The largest among their floats, or NaN if one is."""
    largest = 0.0
    for value in values:
        if isinstance(value, float):
            low = high = value
        elif (
            isinstance(value, torch.Tensor)
            and value.dtype in _SCANNED
            and value.layout is torch.strided
            and not value.is_nested
            and value.numel()
        ):
            low, high = map(float, torch.aminmax(value.detach()))
        else:
            continue
        if math.isnan(high):
            return high
        largest = max(largest, high, -low)
    return largest


def _degree(magnitude: float) -> int:
    return _NAN if math.isnan(magnitude) else _INFINITE if math.isinf(magnitude) else _FINITE


def _given(claim: Claim) -> Iterable[Any]:
    """What it computes from, and not what it only overwrites."""
    fragment = claim.evaluation.fragment
    values = dict(zip(fragment.inputs, claim.evaluation.inputs, strict=True)) | fragment.constants
    for node in fragment.nodes:
        kwargs = {name: value for name, value in node.kwargs.items() if name not in node.op.outs}
        for leaf in flatten((node.args[node.op.row.copies_into :], kwargs)):
            yield values.get(leaf.id) if isinstance(leaf, Ref) else leaf


class OverflowSearch:
    """A mask is often infinite on purpose, so the search for a NaN goes on after the first infinity."""

    def __init__(self, record: LiveRecord) -> None:
        self._record = record
        self._found: set[int] = set()
        self._has_met_nan = False

    def is_sought(self, magnitude: float) -> bool:
        return _degree(magnitude) not in (_FINITE, *self._found)

    def is_origin(self, claim: Claim, magnitude: float, place: Place) -> bool:
        if not self.is_sought(magnitude):
            return False
        given = _degree(magnitude_of(_given(claim)))
        if given == _NAN and not self._has_met_nan:
            self._record.note(
                f"A NaN was first seen among the inputs of {self._describe(claim, place)}. It came from"
                " outside PyTorch's ops, or from a call that only --every-call looks at."
            )
        self._has_met_nan |= math.isnan(magnitude)
        return given < _degree(magnitude)

    def look_at(self, oracle: Oracle, claim: Claim, results: list[int], place: Place) -> float:
        """Gives the magnitude of those of its results."""
        magnitude = magnitude_of(claim.observed[i] for i in results)
        if self.is_origin(claim, magnitude, place):
            self._found.add(_degree(magnitude))
            is_finite = _degree(magnitude_of(_given(claim))) == _FINITE
            self._record.note(
                f"The first {'NaN' if math.isnan(magnitude) else 'infinity'} was made by"
                f" {self._describe(claim, place)}, from {'finite inputs' if is_finite else 'an infinity'}."
                f" {_in_float64(oracle, claim, results)}"
            )
        return magnitude

    def _describe(self, claim: Claim, place: Place) -> str:
        record = self._record
        labels = claim.evaluation.fragment.labels()
        what = labels[0] if len(labels) == 1 else f"a kernel of {', '.join(labels)}"
        where = f"{place.module} ({place.source})" if all(place) else "".join(place)
        rank = record.current_rank()
        parts = [f"{what} at {where}" if where else what, f"in call {record.call_number} of those like it"]
        return ", ".join(
            parts + [f"on rank {rank}"] * (rank >= 0) + [f"in {record.test}"] * bool(record.test)
        )


def _in_float64(oracle: Oracle, claim: Claim, results: list[int]) -> str:
    try:
        exact = claim.evaluation.run(Runner(oracle))
    except CannotJudge:
        return "It has no fp64 value."
    magnitude = magnitude_of(exact[i] for i in results)
    if not math.isfinite(magnitude):
        return f"In fp64 it is {'NaN' if math.isnan(magnitude) else 'infinite'} too."
    dtype = next(x.dtype for i in results if not math.isfinite(magnitude_of([x := claim.observed[i]])))
    fits = "fits" if magnitude <= torch.finfo(dtype).max else "does not fit"
    return f"In fp64 it is finite, at most {magnitude:.3g}, which {fits} {dtype_name(dtype)}."
