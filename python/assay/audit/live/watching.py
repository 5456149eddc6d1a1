"""Sees every op of one thread, and hands the checks those that sampling chooses."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch

from assay._native import Scope
from assay.adapter.collectives import is_collective, is_recipe_of_collectives
from assay.adapter.imports import is_in_awaited_import
from assay.adapter.ops import composite_kernel, has_plain_storage
from assay.adapter.resident import Resident, is_capturing
from assay.adapter.triton_launch import launch_in
from assay.adapter.watcher import Args, Kwargs, Watcher
from assay.audit.checks.eager_call import EagerCall
from assay.audit.lanes.tracking import Tracking, plain_tensors
from assay.audit.live.eager import device_of, follow_precision
from assay.audit.live.overflow import can_overflow, magnitude_of
from assay.audit.live.process import ProcessAudit
from assay.audit.live.sites import form_of
from assay.ir.gap import Gap, Reason, gap_from
from assay.ir.op import Op, Role
from assay.ir.tensors import whole_storage
from assay.ir.trees import flatten, tensors_in

_recipe_of = cache(composite_kernel)
_CALLS_UNTIL_WRITTEN = 200  # a kernel that is no op writes its results soon after they are allocated


class LiveWatcher(Resident, Tracking):
    def __init__(self, audit: ProcessAudit) -> None:
        super().__init__(audit)
        self.audit = audit
        self.is_in_graph = False  # whose ops the Kernels check answers for
        self._unwritten = audit.unwritten
        self._calls_since_allocation = 0

    @contextmanager
    def in_graph(self, is_in_graph: bool = True) -> Iterator[None]:
        before, self.is_in_graph = self.is_in_graph, is_in_graph
        try:
            yield
        finally:
            self.is_in_graph = before

    def call(self, op: Op, args: Args, kwargs: Kwargs) -> Any:
        audit = self.audit
        if not audit.is_on:
            return op.target(*args, **kwargs)
        if audit.collectives.in_flight and not op.is_view:
            audit.before_touching(tensors_in((args, kwargs)))
        if is_recipe_of_collectives(op):
            return self._follow_recipe(op, args, kwargs)
        if is_collective(op):
            self.forget(args)
            return audit.issue(op, args, kwargs)
        if self.is_in_graph or not audit.judges_ops:
            return op.target(*args, **kwargs)
        if (recipe := _recipe_of(op)) and not op.is_view and all(map(has_plain_storage, tensors_in(args))):
            with self:  # in inference mode, an op that is made of others arrives whole
                return recipe(*args, **kwargs)
        if self._unwritten:
            self._calls_since_allocation += 1
            if self._calls_since_allocation > _CALLS_UNTIL_WRITTEN or is_capturing():
                self._unwritten.clear()
        return super().call(op, args, kwargs)

    def _follow_recipe(self, op: Op, args: Args, kwargs: Kwargs) -> Any:
        with self.in_graph():  # the copies that it makes for the collective are part of that
            result = Watcher.call_composed(self, op, args, kwargs)
        self.forget((args, result))
        return result

    def call_composed(self, op: Op, args: Args, kwargs: Kwargs) -> Any:
        audit = self.audit
        if not audit.is_on or (self.is_in_graph and not op.is_dispatched):
            return Watcher.call_composed(self, op, args, kwargs)
        with self.in_graph(False):
            if not (audit.judges_ops and op.is_dispatched and self._is_due(op, args, kwargs)[0]):
                return Watcher.call_composed(self, op, args, kwargs)
            result = super().call_composed(op, args, kwargs)
        audit.save()
        return result

    def _is_due(self, op: Op, args: Args, kwargs: Kwargs) -> tuple[bool, int]:
        """With the signature of the call."""
        audit = self.audit
        audit.follow_test()
        launch = launch_in(op, args)
        form = hash(
            (op, form_of(list(launch.arguments.values()) if launch else args), form_of([*kwargs.values()]))
        )
        signature, sampler = hash((form, audit.sites.site_of(op, args), audit.test)), audit.record.sampler
        if not sampler.is_due(signature, op.label, False):
            if not (audit.has_references and audit.is_inside_reference()):
                return False, signature
            sampler.overrule(signature, True)
        if is_in_awaited_import():  # of PyTorch's own modules, whose calls are not the program's
            sampler.overrule(signature, False)
            return False, signature
        if not is_capturing():
            audit.forms_judged.add(form)
            return True, signature
        sampler.overrule(signature, False)
        if form not in audit.forms_judged and not op.is_allocator:
            audit.miss(Gap(Reason.UNWATCHED, op.label, "it was only ever recorded into a CUDA graph"))
        return False, signature

    def follow(self, op: Op, args: Args, kwargs: Kwargs) -> Any:
        audit = self.audit
        if audit.has_work_waiting and not self._custom_calls:
            audit.catch_up_if_it_is_time()
        if op.is_view:
            audit.sites.site_of(op, args, is_view=True)
            is_new = audit.sites.is_new_node and not (is_capturing() or is_in_awaited_import())
            return self._judged(op, args, kwargs, None) if is_new else op.target(*args, **kwargs)
        if op.is_allocator or op.role in (Role.READS_VALUE, Role.MEASURES):
            return op.target(*args, **kwargs)
        is_due, signature = self._is_due(op, args, kwargs)
        if is_due:
            return self._judged(op, args, kwargs, signature)
        if op.is_random:
            with audit.lock:  # a check in another thread may have set the generator aside
                return op.target(*args, **kwargs)
        first = next(flatten(args), None)
        if isinstance(first, torch.Tensor) and first.is_cpu and can_overflow(op, args):
            return self._scanned(op, args, kwargs, signature)
        return op.target(*args, **kwargs)

    def _judged(self, op: Op, args: Args, kwargs: Kwargs, signature: int | None) -> Any:
        audit = self.audit
        with audit.judging(signature):
            try:
                ops = audit.ops_on(device_of(tensors_in(args), kwargs))
                follow_precision(ops.oracle, op)
                ops.derivatives.catch_up(audit.sites.is_recorded)
                ops.magnitude = 0
                result = ops.call(op, args, kwargs)
            except Exception as error:
                if launch_in(op, args):
                    raise
                failure = error  # of the op, or else of what Assay does before it
            else:
                if signature is not None:
                    audit.record.sampler.has_outgrown(signature, ops.magnitude)
                return result
            result = op.target(*args, **kwargs)
            audit.miss(gap_from(failure, op.label))
            return result

    def _scanned(self, op: Op, args: Args, kwargs: Kwargs, signature: int) -> Any:
        """On the CPU it costs little to look at every result, and judge one that has grown or overflowed."""
        audit, call = self.audit, None
        if op.written(args, kwargs):
            call = EagerCall(op, args, kwargs)
        result = op.target(*args, **kwargs)
        try:
            results = call.overwritten if call and op.overwrites else tensors_in(result)
            magnitude = magnitude_of(x for x in results[: None if op.row.foreach else 1] if x.is_cpu)
            has_grown = audit.record.sampler.has_outgrown(signature, magnitude)
            if has_grown or (not math.isfinite(magnitude) and audit.overflows.is_sought(magnitude)):
                with audit.judging(signature):
                    claim = (call or EagerCall(op, args, kwargs)).claim(result, Scope.LIBRARY_OP)
                    place = audit.sites.here()[0]
                    if claim and (has_grown or audit.overflows.is_origin(claim, magnitude, place)):
                        audit.record.sampler.overrule(signature, True)
                        audit.ops_on(torch.device("cpu")).judge_after_all(claim)
        except Exception as error:
            audit.miss(gap_from(error, op.label))
        return result

    # Fresh memory is remembered as it is. To fill it would change a program that reads it.

    def note_allocation(self, op: Op, args: Args, kwargs: Kwargs, tensor: torch.Tensor) -> None:
        if self.audit.is_worth_remembering(op, args, kwargs):
            self._calls_since_allocation = 0
            self.audit.contents[tensor.untyped_storage()] = _digest(tensor)
            self._note_unwritten(tensor)

    def is_as_allocated(self, tensor: torch.Tensor) -> bool:
        return bool(self.audit.contents.pop(tensor.untyped_storage()) == _digest(tensor))

    def forget(self, tree: Any) -> None:
        """Something that is judged by other means is about to write to them."""
        for tensor in plain_tensors(tree) if self._unwritten else ():
            self._unwritten.pop(tensor.untyped_storage(), None)

    def before_numpy(self, tensor: torch.Tensor) -> None:
        super().before_numpy(tensor)
        self.audit.before_touching([tensor])


def _digest(tensor: torch.Tensor) -> torch.Tensor:
    """In words of eight bytes, since a sum of narrower ones would copy them all."""
    memory = whole_storage(tensor).view(torch.uint8)
    words, rest = memory.tensor_split([len(memory) // 8 * 8])
    return words.view(torch.int64).sum() + rest.sum()
