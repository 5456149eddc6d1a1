"""The samples of one op in one dtype and mode."""

import contextlib
import math
import sys
import traceback
import zlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from assay import _native
from assay._native import (
    Arrangement,
    CallForm,
    CaseKey,
    Destination,
    Filling,
    Placement,
    SampleId,
    VariedCall,
)
from assay.adapter.numerics import seed_libraries
from assay.adapter.opinfo import Form
from assay.adapter.ops import has_plain_storage
from assay.errors import CaseFailure, describe, failing_as, is_out_of_memory
from assay.ir.dtypes import dtype_name, is_inexact
from assay.ir.trees import flatten, tensors_in, with_tensors
from assay.models.ops import operands
from assay.models.ops.calls import Call, Trace
from assay.models.ops.names import entry_named
from assay.models.ops.wording import call_in_words, traits
from assay.subject import Sample, Unimplemented

_MOST_RESULT_ELEMENTS = 2**20
_TRIAL_EXTENTS = (12, 24)  # at which to see how a result grows


class _Refused(Exception):
    """The variation is outside the op's domain, or too large."""


class OpSamples:
    def __init__(self, key: CaseKey) -> None:
        """Raises `Unimplemented` if OpInfo says that the op does not take this dtype or mode."""
        self._entry = entry = entry_named(key.model)
        self._dtype = torch.float32 if key.dtype.startswith("amp") else getattr(torch, key.dtype)
        self._device, self._is_training = key.device, key.mode == "training"
        self._keeps_layouts = entry.addresses_storage
        self._forms: dict[int, list[Form]] = {}
        self._traces: dict[int, Trace] = {}  # by the id of a form
        where = f"in {dtype_name(self._dtype)} on {key.device}"
        if not entry.takes(self._dtype, key.device, backward=False):
            raise Unimplemented(f"OpInfo does not list it {where}.")
        has_gradient = is_inexact(self._dtype) and entry.takes(self._dtype, key.device, backward=True)
        if self._is_training and not has_gradient:
            raise Unimplemented(f"OpInfo lists no gradient for it {where}.")

    def __call__(self, seed: int, number: int) -> Sample:
        forms = self._forms_for(seed)
        own_seed = (seed * 2**32 + zlib.crc32(self._entry.name.encode())) % 2**64
        elements = [max((tensor.numel() for tensor in form.tensors), default=0) for form in forms]
        form = forms[_native.form_of_sample(SampleId(own_seed, number, 0), elements)]
        described, last = self._describe(form), _native.VARIATION_ATTEMPTS - 1
        absent = []
        for attempt in range(last + 1):
            try:
                sample = self._try(form, described, SampleId(own_seed, number, attempt), attempt == last)
            except _Refused:
                continue
            except Unimplemented as absence:
                absent.append(str(absence))
                continue
            sample.subject.notes = [f"Some of its forms are not implemented: {why}" for why in absent]
            return sample._replace(refusals=attempt)
        raise Unimplemented(absent[-1])  # the last attempt is never refused

    def _forms_for(self, seed: int) -> list[Form]:
        if seed not in self._forms:
            seed_libraries(seed)
            with failing_as("model_fail_to_load", passing=Unimplemented):
                try:
                    forms = self._entry.forms(self._dtype, self._device, requires_grad=self._is_training)
                except NotImplementedError as error:
                    raise Unimplemented(f"Its arguments cannot be made: {_first_line(error)}") from error
            self._forms, self._traces = {seed: forms}, {}
        if not self._forms[seed]:
            raise Unimplemented(f"OpInfo has no arguments for it on {self._device}.")
        return self._forms[seed]

    def _describe(self, form: Form) -> CallForm:
        entry, destinations = self._entry, [Destination.FRESH]
        if not self._is_training:  # autograd refuses both on its leaves
            is_writable = torch.is_tensor(form.args[0]) and not form.broadcasts_input
            destinations += [Destination.IN_PLACE] * bool(entry.in_place and is_writable)
            destinations += [Destination.OUT] * (entry.takes_out and "out" not in form.kwargs)
        trace = self._trace_of(form) if len(form.tensors) > 1 else Trace()
        described = [
            operands.describe(
                tensor, form.bounds[i], trace, is_elementwise=entry.is_elementwise, is_first=i == 0
            )
            for i, tensor in enumerate(form.tensors)
        ]
        return CallForm(described, destinations, self._keeps_layouts)

    def _trace_of(self, form: Form) -> Trace:
        """Of its forward pass, which is where its own arguments arrive."""
        if id(form) not in self._traces:
            self._traces[id(form)] = Trace()
            with contextlib.suppress(Exception), torch.no_grad():  # the form's own sample reports that
                self._traces[id(form)] = Call(self._entry.function, form.args, form.kwargs).trace()
        return self._traces[id(form)]

    def _try(self, form: Form, described: CallForm, id: SampleId, is_valid: bool) -> Sample:
        varied = _native.vary(described, id)
        call, labels = self._call(form, varied)
        if varied.extent >= 0:
            self._refuse_if_misshapen(form, call)
        if varied.extent > _TRIAL_EXTENTS[-1]:
            self._refuse_if_too_large(form, described, id, varied.extent)
        if any(operand.index_bound for operand in varied.operands):
            _refuse_if_out_of_range(call)
        if varied.earlier:
            with contextlib.suppress(Exception):  # only what it leaves behind matters
                self._call(form, varied, varied.earlier)[0].run()
        try:
            if varied.destination is Destination.OUT:
                call = _with_out(call, varied, labels)
            _refuse_if_all_overflows(call, varied, call.run())
        except _Refused:
            raise
        except Exception as error:
            if _is_unimplemented(error):
                raise Unimplemented(_first_line(error)) from error
            if not (is_valid or "INTERNAL ASSERT" in str(error) or self._runs_elsewhere(call)):
                raise _Refused from error
            traceback.print_exc()
            print(f"in {self._words(call, varied, labels)}", file=sys.stderr)
            raise CaseFailure("OOM" if is_out_of_memory(error) else "eager_fail_to_run", error) from error
        return Sample(call.subject(), self._words(call, varied, labels))

    def _call(
        self, form: Form, varied: VariedCall, placements: Sequence[Placement] = ()
    ) -> tuple[Call, dict[int, str]]:
        """The call, and the traits of its tensors by their ids."""
        made, labels = {}, {}
        for i, (given, operand) in enumerate(zip(form.tensors, varied.operands, strict=True)):
            placement = placements[i] if placements else operand.placement
            tensor = made[id(given)] = operands.make(given, form.bounds[i], operand, placement)
            if placement and tensor is not given:
                labels[id(tensor)] = traits(placement.arrangement, operand.filling)
        args, kwargs = with_tensors((form.args, form.kwargs), lambda given: made[id(given)])
        in_place = self._entry.in_place if varied.destination is Destination.IN_PLACE else None
        arrange = partial(operands.arranged, varied.gradient_arrangement, varied.extent + 1)
        return Call(
            in_place or self._entry.function,
            args,
            kwargs,
            arrange if self._arranges_gradient(varied) else None,
        ), labels

    def _arranges_gradient(self, varied: VariedCall) -> bool:
        return self._is_training and varied.gradient_arrangement is not Arrangement.CONTIGUOUS

    def _words(self, call: Call, varied: VariedCall, labels: dict[int, str]) -> str:
        text = call_in_words(self._entry.name, call, labels)
        text += ", in place" * (varied.destination is Destination.IN_PLACE)
        text += f", gradient{traits(varied.gradient_arrangement)}" * self._arranges_gradient(varied)
        return text + ", after the same call in another layout" * bool(varied.earlier)

    def _refuse_if_misshapen(self, form: Form, call: Call) -> None:
        """Some kernels trust their caller to make the operands agree, and read out of bounds if not."""
        if len(form.tensors) < 2 or self._entry.is_elementwise or call.has_valid_shapes():
            return
        if Call(self._entry.function, form.args, form.kwargs).has_valid_shapes():
            raise _Refused

    def _refuse_if_too_large(self, form: Form, described: CallForm, id: SampleId, extent: int) -> None:
        """A result can grow with a power of its operands' size, as an outer product does."""
        try:
            trials = [_native.vary(described, id, trial) for trial in _TRIAL_EXTENTS]
            has_new_indices = any(operand.index_bound for varied in trials for operand in varied.operands)
            calls = [self._call(form, varied)[0] for varied in trials]
            small, large = ((call.on_cpu() if has_new_indices else call).trace().sizes for call in calls)
        except Exception as error:
            raise _Refused from error
        for key, size in large.items():
            power = math.log2(max(size / small.get(key, size), 1))
            if size * (extent / _TRIAL_EXTENTS[-1]) ** power > _MOST_RESULT_ELEMENTS:
                raise _Refused

    def _runs_elsewhere(self, call: Call) -> bool:
        """If the CPU takes what a device refused, or float64 what a narrower dtype did, it is valid."""
        if self._device != "cpu":
            witness = call.on_cpu()
        else:
            leaves = list(flatten((call.args, call.kwargs)))
            floats = {tensor.dtype for tensor in tensors_in(leaves) if is_inexact(tensor.dtype)}
            if floats != {self._dtype} or any(isinstance(leaf, torch.dtype) for leaf in leaves):
                return False  # the error may be about the dtypes themselves
            witness = call.on_cpu(torch.float64)
        try:
            witness.run()
        except Exception:
            return False
        return True


def _refuse_if_out_of_range(call: Call) -> None:
    """A device does not check its indices, or is lost when one is bad."""
    try:
        call.on_cpu().run()
    except Exception as error:
        raise _Refused from error


def _refuse_if_all_overflows(call: Call, varied: VariedCall, result: Any) -> None:
    """A result that its dtype cannot hold anywhere says nothing of the kernel."""
    if not any(operand.filling in (Filling.HUGE, Filling.CLUSTERED) for operand in varied.operands):
        return
    parts = [part for part in tensors_in(result) if has_plain_storage(part) and part.is_floating_point()]
    if not parts or not parts[0].numel() or parts[0].detach().cpu().isfinite().any():
        return
    with contextlib.suppress(Exception), torch.no_grad():  # it may not take float64
        if tensors_in(call.on_cpu(torch.float64).run())[0].to(parts[0].dtype).isfinite().any():
            return
    raise _Refused


def _with_out(call: Call, varied: VariedCall, labels: dict[int, str]) -> Call:
    result = call.run()
    parts = list(result) if isinstance(result, list | tuple) else [result]
    if not all(torch.is_tensor(part) and has_plain_storage(part) for part in parts):
        raise _Refused
    outs = []
    for i, part in enumerate(parts):
        placement = _native.place_with_guard_bands(part.shape, varied.out_arrangement, i)
        outs.append(operands.allocate(placement, part))
        labels[id(outs[-1])] = traits(placement.arrangement)
    return replace(call, kwargs=call.kwargs | {"out": outs[0] if torch.is_tensor(result) else tuple(outs)})


def _is_unimplemented(error: Exception) -> bool:
    signs = ("not implemented for", "is only supported on", "no autograd formula was registered")
    return isinstance(error, NotImplementedError) or any(sign in str(error) for sign in signs)


def _first_line(error: Exception) -> str:
    return describe(error).partition("\n")[0][:200]
