"""Composite ops, judged whole: a recipe of sound ops can still be a wrong way to compute its function."""

from typing import Any

import torch

from assay import _native
from assay.adapter.ops import Op, Watcher
from assay.audit.casebook import Casebook
from assay.audit.checks.ops import EagerCall, blame_eager
from assay.audit.fragment import flatten
from assay.audit.locator import Locator
from assay.audit.oracle import Oracle, is_inexact
from assay.audit.references import is_defined


class CompositesCheck(Watcher):
    """Composites reach a watcher whole only under `torch.inference_mode`."""

    def __init__(self, oracle: Oracle, book: Casebook, locator: Locator) -> None:
        super().__init__()
        self._oracle = oracle
        self._book = book
        self._locator = locator
        self._parts: list[Op] = []
        self._signatures: set[Any] = set()

    def call(self, op: Op, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        recipe = op.composite_kernel()
        if recipe is None:
            if not (op.is_view or op.is_allocator):
                self._parts.append(op)
            return op.target(*args, **kwargs)
        tensors = [leaf for leaf in flatten(args) if isinstance(leaf, torch.Tensor)]
        signature = (op, *((tensor.dtype, tensor.dim()) for tensor in tensors))
        if (
            op.is_view
            or signature in self._signatures
            or not any(is_inexact(tensor.dtype) for tensor in tensors)
        ):
            self._parts.append(op)
            return op.target(*args, **kwargs)
        self._signatures.add(signature)
        call, first = EagerCall(op, args, kwargs), len(self._parts)
        with self:
            result = recipe(*args, **kwargs)
        if call.is_plain and self._is_on_its_own(self._parts[first:]):
            claim = call.claim(result, _native.Scope.COMPOSITE)
            ruling = claim.judge(self._oracle) if claim and call.is_plain else None
            if claim and ruling and ruling.outcome == "wrong":
                blame_eager(self._oracle, self._book, claim, ruling, *self._locator.here())
                self._parts.append(op)
        return result

    def _is_on_its_own(self, parts: list[Op]) -> bool:
        """Whether an error would be the recipe's: it has several steps, each well defined and sound."""
        blamed = {finding["ops"][0] for finding in self._book.wrong_ones(side="eager")}
        steps = [part for part in parts if part.name not in ("_to_copy", "clone", "to", "contiguous")]
        return len(steps) > 1 and all(is_defined(part) and part.label not in blamed for part in parts)
