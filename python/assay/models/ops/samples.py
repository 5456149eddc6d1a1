"""The samples of one op in one dtype and mode."""

import sys
import traceback
import zlib

import torch

from assay import _native
from assay._native import CaseKey, Destination, SampleId
from assay.adapter.numerics import seed_libraries
from assay.adapter.opinfo import Form
from assay.errors import CaseFailure, describe, failing_as, is_out_of_memory
from assay.ir.dtypes import dtype_name, is_inexact
from assay.ir.trees import flatten, tensors_in
from assay.models.ops.calls import Call
from assay.models.ops.names import entry_named
from assay.models.ops.variations import (
    Refused,
    Variations,
    refuse_if_all_overflows,
    refuse_if_watching_loses_out,
    with_out,
)
from assay.subject import Sample, Unimplemented


class OpSamples:
    def __init__(self, key: CaseKey) -> None:
        """Raises `Unimplemented` if OpInfo says that the op does not take this dtype or mode."""
        self._entry = entry = entry_named(key.model)
        self._dtype = torch.float32 if key.dtype.startswith("amp") else getattr(torch, key.dtype)
        self._device, self._is_training = key.device, key.mode == "training"
        self._forms: dict[int, list[Form]] = {}
        self._elements: list[int] = []  # of each form's largest operand
        self._variations: dict[int, Variations] = {}  # by form
        where = f"in {dtype_name(self._dtype)} on {key.device}"
        if not entry.takes(self._dtype, key.device, backward=False):
            raise Unimplemented(f"OpInfo does not list it {where}.")
        has_gradient = is_inexact(self._dtype) and entry.takes(self._dtype, key.device, backward=True)
        if self._is_training and not has_gradient:
            raise Unimplemented(f"OpInfo lists no gradient for it {where}.")

    def __call__(self, seed: int, number: int) -> Sample:
        forms = self._forms_for(seed)
        own_seed = (seed * 2**32 + zlib.crc32(self._entry.name.encode())) % 2**64
        form = _native.form_of_sample(SampleId(own_seed, number, 0), self._elements)
        if form not in self._variations:
            self._variations[form] = Variations(self._entry, forms[form], is_training=self._is_training)
        last = _native.VARIATION_ATTEMPTS - 1
        absent = []
        for attempt in range(last + 1):
            try:
                sample = self._try(
                    self._variations[form], SampleId(own_seed, number, attempt), attempt == last
                )
            except Refused:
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
                except RuntimeError as error:
                    if not _is_unimplemented(error):
                        raise
                    raise Unimplemented(f"Its arguments cannot be made: {_first_line(error)}") from error
            self._forms, self._variations = {seed: forms}, {}
            self._elements = [max((tensor.numel() for tensor in form.tensors), default=0) for form in forms]
        if not self._forms[seed]:
            raise Unimplemented(f"OpInfo has no arguments for it on {self._device}.")
        return self._forms[seed]

    def _try(self, variations: Variations, id: SampleId, is_valid: bool) -> Sample:
        varied, call = variations.draw(id)
        try:
            if varied.destination is Destination.OUT:
                call = with_out(varied, call)
            refuse_if_all_overflows(varied, call, call.run())
            if varied.destination is Destination.OUT:
                refuse_if_watching_loses_out(call)
        except Refused:
            raise
        except Exception as error:
            if _is_unimplemented(error):
                raise Unimplemented(_first_line(error)) from error
            # Whether a singular matrix is noticed depends on rounding.
            if isinstance(error, torch.linalg.LinAlgError) and not is_valid:
                raise Refused from error
            if not (is_valid or "INTERNAL ASSERT" in str(error) or self._runs_elsewhere(call)):
                raise Refused from error
            traceback.print_exc()
            print(f"in {variations.words(varied, call)}", file=sys.stderr)
            raise CaseFailure("OOM" if is_out_of_memory(error) else "eager_fail_to_run", error) from error
        return Sample(call.subject(), variations.words(varied, call))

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


def _is_unimplemented(error: Exception) -> bool:
    signs = ("not implemented", "unimplemented", "is only supported on", "no autograd formula was registered")
    return isinstance(error, NotImplementedError) or any(sign in str(error).lower() for sign in signs)


def _first_line(error: Exception) -> str:
    return describe(error).partition("\n")[0][:200]
