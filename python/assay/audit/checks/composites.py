"""Composite ops, judged whole: a recipe of sound ops can still be a wrong way to compute its function."""

from dataclasses import replace
from typing import Any

import torch

from assay._native import Scope, Side
from assay.adapter.ops import composite_kernel, has_plain_storage, with_conjugation
from assay.adapter.watcher import Args, Kwargs, Watcher
from assay.audit.checks.eager_call import EagerCall
from assay.audit.checks.ops import blame_eager
from assay.audit.locator import Locator
from assay.audit.oracle import Oracle
from assay.audit.record import Record
from assay.audit.step import Step, as_written, running
from assay.errors import tolerate
from assay.ir.dtypes import is_inexact
from assay.ir.op import Op
from assay.ir.trees import tensors_in
from assay.semantics import has_one_answer


def check_composites(oracle: Oracle, record: Record, step: Step) -> None:
    """Each part of a composite is an obligation of its own, so this can only add findings."""
    if not step.has_forward:
        return
    instance = replace(step, differentiates_inputs=False).prepare()
    try:
        with (
            torch.inference_mode(),
            step.autocast(),
            running(as_written, _Composites(oracle, record, Locator(instance.module))),
        ):
            step.subject.drive(instance.module, instance)
    except Exception as error:
        tolerate(error)
        record.note(
            "Composite ops were judged only by their parts: the program does not run in inference mode."
        )


class _Composites(Watcher):
    """Composites reach a watcher whole only under `torch.inference_mode`."""

    def __init__(self, oracle: Oracle, record: Record, locator: Locator) -> None:
        super().__init__()
        self._oracle = oracle
        self._record = record
        self._locator = locator
        self._parts: list[Op] = []
        self._signatures: set[Any] = set()

    def call(self, op: Op, args: Args, kwargs: Kwargs) -> Any:
        recipe = composite_kernel(op)
        if recipe is None:
            if not (op.is_view or op.is_allocator):
                self._parts.append(op)
            return op.target(*args, **kwargs)
        tensors = tensors_in(args)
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
        with self, with_conjugation():  # a recipe may conjugate a view, even of real operands
            result = recipe(*args, **kwargs)
        is_plain = call.is_plain and all(map(has_plain_storage, tensors_in(result)))
        if is_plain and self._is_on_its_own(self._parts[first:]):
            claim = call.claim(result, Scope.COMPOSITE)
            with with_conjugation():
                assessment = claim.judge(self._oracle) if claim else None
            if claim and assessment and assessment.is_wrong:
                blame_eager(self._oracle, self._record, claim, assessment, *self._locator.here())
                self._parts.append(op)
        return result

    def _is_on_its_own(self, parts: list[Op]) -> bool:
        """Whether an error would be the recipe's: it has several steps, each well defined and sound."""
        blamed = {finding.ops[0] for finding in self._record.wrong_so_far(Side.EAGER) if finding.ops}
        steps = [part for part in parts if not (part.row.copies or part.row.casts)]
        return len(steps) > 1 and all(has_one_answer(part) and part.label not in blamed for part in parts)
