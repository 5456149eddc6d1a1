"""An op on sparse or nested tensors, as an op on plain ones."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from assay.ir.dtypes import wide
from assay.ir.op import Op, plain_op
from assay.ir.structured import dense, is_structured, values_in, values_of, with_values
from assay.ir.trees import substitute, tensors_in, with_tensors


class StructuredCall:
    """Make it before the call. It keeps the structure of each operand, which the call may change."""

    def __init__(self, op: Op, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._op = op
        self._arguments = with_tensors((args, kwargs), lambda x: x.clone() if is_structured(x) else x)
        self.operands = tensors_in(self._arguments)
        self._written = op.written(args, kwargs)
        given, written = (
            {values_of(x).untyped_storage() for x in tensors_in(part)}
            for part in ((args, kwargs), self._written)
        )
        self.unchanged = given - written

    def results(self, returned: Any) -> list[Tensor]:
        return tensors_in([self._written] if self._written else returned)

    def _call(self, operands: list[Tensor], in_lane: bool) -> list[Tensor]:
        remaining = iter(operands)

        def fill(leaf: Any) -> Any:
            if isinstance(leaf, Tensor):
                return next(remaining)
            if in_lane and isinstance(leaf, torch.device) and operands:
                return operands[0].device
            return wide(leaf) if in_lane and isinstance(leaf, torch.dtype) else leaf

        args, kwargs = substitute(self._arguments, fill)
        returned = self._op.target(*args, **kwargs)
        return tensors_in(self._op.written(args, kwargs) or returned)

    def _on(self, values: list[Tensor], in_lane: bool) -> list[Tensor]:
        owned = (x.clone() if self._written else x for x in values)
        return self._call(list(map(with_values, self.operands, owned)), in_lane)

    def _as(self, run: Callable[[list[Tensor], bool], list[Tensor]]) -> Op:
        op = plain_op(self._op.label, lambda *xs: run(list(xs), False), lambda *xs: run(list(xs), True))
        return replace(op, row=self._op.row)

    def on_values(self, real: list[Tensor]) -> Op:
        """From the operands' values to those of its results, in the structures that the real results have."""

        def fitted(result: Tensor, like: Tensor) -> Tensor:
            is_alike = values_of(result).shape == values_of(like).shape and not like.is_nested
            return (
                values_of(result)
                if is_alike and _same_entries(result, like)
                else values_in(like, dense(result))
            )

        return self._as(lambda values, in_lane: list(map(fitted, self._on(values, in_lane), real)))

    def on_dense_forms(self, shapes: list[torch.Size]) -> Op:
        """From the operands' dense forms to those of its results, which have these shapes."""

        def run(wholes: list[Tensor], in_lane: bool) -> list[Tensor]:
            # A sparse product leaves out the terms in which a dense one has zero times infinity.
            if in_lane and all(whole.isfinite().all() for whole in wholes):
                with suppress(RuntimeError, TypeError, ValueError, IndexError):  # it has no dense meaning
                    results = self._dense_meaning([whole.clone() for whole in wholes], shapes)
                    if [result.shape for result in results] == shapes:
                        return results
            return list(map(dense, self._on(list(map(values_in, self.operands, wholes)), in_lane)))

        return self._as(run)

    def _dense_meaning(self, wholes: list[Tensor], shapes: list[torch.Size]) -> list[Tensor]:
        if self._op.row.copies:
            return wholes[:1]
        parts = {i: x.unbind() for i, x in enumerate(self.operands) if x.is_nested}
        if not parts:
            results = self._call(wholes, True)
            return [] if any(map(is_structured, results)) else results
        padded = [wholes[0].new_zeros(shape) for shape in shapes]
        for item in range(len(next(iter(parts.values())))):
            alone = [
                whole[(slice(item, item + 1), *map(slice, parts[i][item].shape))] if i in parts else whole
                for i, whole in enumerate(wholes)
            ]
            for whole, result in zip(padded, self._call(alone, True), strict=True):
                (only,) = result
                whole[item][tuple(map(slice, only.shape))] = only
        return padded


def _same_entries(a: Tensor, b: Tensor) -> bool:
    if not is_structured(b):
        return True
    if b.is_sparse:
        return torch.equal(a._indices().cpu(), b._indices().cpu())
    numbers = torch.arange(1, values_of(b).numel() + 1, device="cpu").view(values_of(b).shape)
    return torch.equal(dense(with_values(a, numbers)), dense(with_values(b, numbers)))
