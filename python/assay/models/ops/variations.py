"""The calls that one argument form can become, inside its op's domain."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from assay import _native
from assay._native import Arrangement, CallForm, Destination, Filling, Placement, SampleId, VariedCall
from assay.adapter.opinfo import Entry, Form
from assay.adapter.ops import has_plain_storage
from assay.ir.trees import tensors_in, with_tensors
from assay.models.ops.calls import Call, Trace
from assay.models.ops.examples import Examples
from assay.models.ops.operands import Operand, arranged, placed
from assay.models.ops.wording import call_in_words, traits


class Refused(Exception):
    """The variation is outside the op's domain, or too large."""


class Variations:
    def __init__(self, entry: Entry | Examples, form: Form, *, is_training: bool) -> None:
        self._entry, self._form, self._is_training = entry, form, is_training
        self._function = entry.function
        if is_training and (finish := form.before_gradient):
            self._function = lambda *args, **kwargs: finish(entry.function(*args, **kwargs))
        self._as_given = Call(entry.function, form.args, form.kwargs)
        self._trace = Trace()
        # The forward pass is where its own arguments arrive. If that raises, so will the form's own sample.
        with contextlib.suppress(Exception), torch.no_grad():
            self._trace = self._as_given.trace()
        self._operands = [
            Operand(
                tensor,
                bounds,
                self._trace,
                is_elementwise=entry.is_elementwise,
                is_last=i == len(form.tensors) - 1,
            )
            for i, (tensor, bounds) in enumerate(zip(form.tensors, form.bounds, strict=True))
        ]
        destinations = [Destination.FRESH]
        if not is_training:  # autograd refuses the others on its leaves
            is_writable = bool(form.args) and torch.is_tensor(form.args[0]) and not form.broadcasts_input
            destinations += [Destination.IN_PLACE] * bool(entry.in_place and is_writable)
            destinations += [Destination.OUT] * (entry.takes_out and "out" not in form.kwargs)
        self._checks_shapes = (
            len(form.tensors) > 1 and not entry.is_elementwise and self._as_given.has_valid_shapes()
        )
        self._described = CallForm(
            [x.described for x in self._operands],
            destinations,
            entry.addresses_storage,
            self._checks_shapes or entry.is_elementwise,
        )

    def draw(self, id: SampleId) -> tuple[VariedCall, Call]:
        """Raises `Refused` for a call that is not safe to make."""
        varied = _native.vary(self._described, id)
        call = self._call(varied)
        if varied.extent >= 0:
            self._refuse_if_misshapen(call)
            self._refuse_if_too_large(id, varied)
        self._refuse_if_out_of_range(varied, call)
        if varied.earlier:
            with contextlib.suppress(Exception):  # only what it leaves behind matters
                self._call(varied, varied.earlier).run()
        return varied, call

    def _call(self, varied: VariedCall, placements: Sequence[Placement] = ()) -> Call:
        made, labels = {}, {}
        for i, (operand, change) in enumerate(zip(self._operands, varied.operands, strict=True)):
            placement = placements[i] if placements else change.placement
            tensor = made[id(operand.given)] = operand.make(change, placement)
            if placement and tensor is not operand.given:
                labels[id(tensor)] = traits(placement.arrangement, change.filling)
        args, kwargs = with_tensors((self._form.args, self._form.kwargs), lambda given: made[id(given)])
        in_place = self._entry.in_place if varied.destination is Destination.IN_PLACE else None
        call = Call(in_place or self._function, args, kwargs, labels)
        if self._is_training and varied.gradient_arrangement is not Arrangement.CONTIGUOUS:
            call.arrange_gradient = partial(arranged, varied.gradient_arrangement, varied.extent + 1)
        return call

    def words(self, varied: VariedCall, call: Call) -> str:
        text = call_in_words(self._entry.name, call)
        text += ", in place" * (varied.destination is Destination.IN_PLACE)
        text += f", gradient{traits(varied.gradient_arrangement)}" * bool(call.arrange_gradient)
        return text + ", after the same call in another layout" * bool(varied.earlier)

    def _refuse_if_misshapen(self, call: Call) -> None:
        """Some kernels trust their caller to make the operands agree, and read out of bounds if not."""
        if self._checks_shapes and not call.has_valid_shapes():
            raise Refused

    def _refuse_if_out_of_range(self, varied: VariedCall, call: Call) -> None:
        """A device does not check its indices, or is lost when one is bad. The CPU raises an error."""
        takes_indices = any(op.takes_indices or op.row.takes_any_indices for op, _ in self._trace.sizes)
        is_changed = varied.extent >= 0 or any(change.filling is not None for change in varied.operands)
        if takes_indices and is_changed and not all(x.given.is_cpu for x in self._operands):
            try:
                call.on_cpu().run()
            except Exception as error:
                raise Refused from error

    def _refuse_if_too_large(self, id: SampleId, varied: VariedCall) -> None:
        """Its cost can grow with a power of its operands' size, as an outer product's does."""
        if not _native.may_be_too_large(varied) or (self._entry.is_elementwise and len(self._operands) == 1):
            return
        trials = [_native.vary(self._described, id, growth) for growth in _native.trial_growths()]
        costs = []
        for trial in trials:
            call = self._call(trial)
            self._refuse_if_out_of_range(trial, call)
            try:
                costs.append(call.trace().sizes)
            except Exception as error:
                raise Refused from error
        small, large = costs
        if any(
            _native.is_too_large(varied, trials[0], trials[1], small.get(key, cost), cost)
            for key, cost in large.items()
        ):
            raise Refused


def with_out(varied: VariedCall, call: Call) -> Call:
    result = call.run()
    parts = list(result) if isinstance(result, list | tuple) else [result]
    if not all(torch.is_tensor(part) and has_plain_storage(part) for part in parts):
        raise Refused
    placements = [
        _native.place_with_guard_bands(x.shape, varied.out_arrangement, i) for i, x in enumerate(parts)
    ]
    outs = tuple(map(placed, placements, parts))
    call.traits |= {id(out): traits(at.arrangement) for out, at in zip(outs, placements, strict=True)}
    return replace(call, kwargs=call.kwargs | {"out": outs[0] if torch.is_tensor(result) else outs})


def refuse_if_watching_loses_out(call: Call) -> None:
    """Under a watcher, some composite ops take a path that was never meant for an `out`."""
    with contextlib.suppress(Exception):
        if id(tensors_in(call.kwargs["out"])[0]) in call.trace().written:
            return
    raise Refused


def refuse_if_all_overflows(varied: VariedCall, call: Call, result: Any) -> None:
    """A result that its dtype cannot hold anywhere says nothing of the kernel."""
    if not any(change.filling in (Filling.HUGE, Filling.CLUSTERED) for change in varied.operands):
        return
    parts = [part for part in tensors_in(result) if has_plain_storage(part) and part.is_floating_point()]
    if not parts or not parts[0].numel() or parts[0].detach().cpu().isfinite().any():
        return
    with contextlib.suppress(Exception), torch.no_grad():  # it may not take float64
        if tensors_in(call.on_cpu(torch.float64).run())[0].to(parts[0].dtype).isfinite().any():
            return
    raise Refused
