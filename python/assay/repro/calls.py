"""The calls of a finding's culprit, caught in another execution of its step, as programs."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch

from assay._native import Finding, Scope
from assay.adapter.ops import has_plain_storage
from assay.adapter.triton_launch import Launch, launch_in
from assay.adapter.user_calls import UserCall, user_calls_reported
from assay.adapter.watcher import Args, Kwargs, Watcher, unwatched
from assay.audit.checks.eager_call import EagerCall
from assay.audit.evidence import require_storable
from assay.audit.locator import Locator
from assay.audit.oracle import Oracle
from assay.audit.step import Step
from assay.ir.copying import Mover
from assay.ir.dtypes import is_inexact
from assay.ir.op import Op
from assay.ir.trees import tensors_in, with_tensors
from assay.repro.program import Program
from assay.repro.symptoms import derivatives, draws, identities, launches, memory, references, structured

_MOST_CALLS = 8  # inside the finding's module, and as many elsewhere


def programs_of_calls(oracle: Oracle, step: Step, finding: Finding) -> Iterator[Program]:
    instance = step.prepare()
    catcher = _Catcher(oracle, finding, Locator(instance.module))
    with user_calls_reported(catcher, catcher.user_call):
        step.run(instance, watcher=catcher)
    for programs in (*catcher.caught[True], *catcher.caught[False]):
        yield from programs


def in_two_layouts(make: Callable[[], Step], label: str, device: str) -> Iterator[Program]:
    """Two of a sample's calls of the op that differ only in their strides, in either order.

    What the first leaves behind may last as long as the process, and then only one order fails here.
    """
    calls: dict[Any, dict[Any, tuple[Args, Kwargs]]] = defaultdict(dict)  # by op and shapes, then by strides

    class Collecting(Watcher):
        def call(self, op: Op, args: Args, kwargs: Kwargs) -> Any:
            if op.label == label:
                copies = _copies(with_tensors((args, kwargs), torch.detach))
                tensors = tensors_in(copies)
                calls[(op, *(x.shape for x in tensors))][tuple(x.stride() for x in tensors)] = copies
            return op.target(*args, **kwargs)

    with Collecting():
        step = make()
        step.run(step.prepare())
    for (op, *_), alike in reversed(calls.items()):
        for pair in itertools.permutations(alike.values(), 2):
            args, kwargs = _copies(pair[1])
            program = Program.of_calls(op, pair, device).returning(op.target(*args, **kwargs))
            yield replace(program, is_aten=True)


def _copies(tree: Any) -> Any:
    """With their strides, their aliases and the memory around them."""
    require_storable(filter(has_plain_storage, tensors_in(tree)))
    return with_tensors(tree, Mover(always_copy=True))


class _Catcher(Watcher):
    def __init__(self, oracle: Oracle, finding: Finding, locator: Locator) -> None:
        super().__init__()
        self._oracle, self._finding, self._locator = oracle, finding, locator
        self._device = oracle.device.type
        # By whether they are in its module. Nothing is computed until one is iterated.
        self.caught: dict[bool, list[Iterator[Program]]] = {True: [], False: []}

    def _room_for(self, label: str) -> list[Iterator[Program]] | None:
        kept = self.caught[self._locator.here()[0].module == self._finding.module]
        return kept if label == self._finding.ops[0] and len(kept) < _MOST_CALLS else None

    def user_call(self, call: UserCall) -> Callable[[Any], None]:
        if call.reference and not call.op and (kept := self._room_for(call.label)) is not None:
            with unwatched():
                args, kwargs = _copies((call.args, call.kwargs))
            for tensor in tensors_in((args, kwargs)):
                tensor.requires_grad &= torch.is_grad_enabled()
            is_cast = torch.is_autocast_enabled(self._device)
            autocast = torch.get_autocast_dtype(self._device) if is_cast else None
            kept.append(references.programs(call._replace(args=args, kwargs=kwargs), self._device, autocast))
        return lambda result: None

    def call(self, op: Op, args: Args, kwargs: Kwargs) -> Any:
        if (kept := self._room_for(op.label)) is not None:
            if launch := launch_in(op, args):
                copy = Launch(launch.kernel, _copies(launch.given), launch.grid)
                kept.append(launches.programs(self._oracle, copy))
            else:
                kept.append(self._programs_of(op, *_copies((args, kwargs))))
        return op.target(*args, **kwargs)

    def _programs_of(self, op: Op, args: Args, kwargs: Kwargs) -> Iterator[Program]:
        tensors = tensors_in((args, kwargs))
        varied = [x for x in tensors if x.requires_grad] or [x for x in tensors if is_inexact(x.dtype)]
        for tensor in tensors:
            tensor.requires_grad_(False)
        spent_args, spent_kwargs = _copies((args, kwargs))
        call = EagerCall(op, spent_args, spent_kwargs)
        result = op.target(*spent_args, **spent_kwargs)
        if not all(map(has_plain_storage, tensors_in((args, kwargs, result)))):
            yield structured.program(op, args, kwargs, result, self._device)
            return
        program = Program.of_calls(op, [(args, kwargs)], self._device).returning(result)
        if self._finding.gate == "distribution":
            yield from draws.programs(program)
            return
        if "is not its derivative" in self._finding.reason:
            for tensor in varied:
                tensor.requires_grad_()
            yield derivatives.differentiated(program.tidied(program.inputs), self._finding.backward)
            return
        if op.is_view or op.is_allocator:
            yield replace(program, symptom=memory.Views(program))
            return
        if not op.is_random and (claim := call.claim(result, Scope.LIBRARY_OP)):
            whole = Program(claim.evaluation.fragment, [], self._device, is_aten=True)
            yield identities.if_factorised(whole.tidied(tensors))
        if call.overwritten:
            yield replace(program, symptom=memory.GuardBands(program))
