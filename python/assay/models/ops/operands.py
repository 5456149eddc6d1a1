"""Describes a form's tensors to the generator, and makes the tensors that it asks for."""

import math
from functools import cached_property

import torch

from assay import _native
from assay._native import Arrangement, CallOperand, Domain, Filling, Placement, VariedOperand
from assay.adapter.opinfo import Bounds
from assay.adapter.ops import has_plain_storage
from assay.ir.dtypes import is_inexact
from assay.ir.op import Kind
from assay.ir.tensors import copy_into
from assay.models.ops.calls import Trace

# In gaps and guard bands. Few ops leave it as it is, whereas most would leave a NaN.
_FILLER = -85.3
# These multiply what they should leave out by zero, or pass every element through every other.
_SPREAD_NAN = (Kind.RESAMPLE, Kind.CONVOLUTION, Kind.ATTENTION)


class Operand:
    """One tensor of a form."""

    def __init__(
        self,
        given: torch.Tensor,
        bounds: Bounds | None,
        trace: Trace,
        *,
        is_elementwise: bool,
        is_last: bool,
    ) -> None:
        self.given, rows = given, trace.rows
        is_integer = not is_inexact(given.dtype) and given.dtype != torch.bool
        is_bounded = bounds is None or (bounds.low, bounds.high) != (None, None)
        is_index = is_integer and is_bounded and not is_elementwise
        is_packed = given.is_floating_point() and given.element_size() == 1
        self._domain = None if bounds is None or is_index or is_packed else _domain(given.dtype, bounds)
        if self._domain:
            spreads = any(row.mixes or row.validity or row.kind in _SPREAD_NAN for row in rows)
            self._domain.stays_finite = (
                spreads or trace.truncates or given.is_complex() or given.requires_grad
            )
        repeats = is_index and any(row.takes_any_indices for row in rows)
        is_count = is_last and any(row.iterates for row in rows)
        self.described = CallOperand(
            given.shape, self._domain, is_index, repeats, id(given) in trace.written, is_count
        )

    @cached_property
    def _on_host(self) -> torch.Tensor:
        return self.given.detach().cpu()

    def make(self, varied: VariedOperand, placement: Placement | None) -> torch.Tensor:
        given = self.given
        if placement is None or not has_plain_storage(given):
            return given
        shape = torch.Size(placement.shape)
        values = self._values(varied, shape) if shape.numel() else None
        return placed(placement, given, values).requires_grad_(given.requires_grad)

    def _values(self, varied: VariedOperand, shape: torch.Size) -> torch.Tensor:
        dtype = self.given.dtype
        if varied.filling is None and not varied.index_bound:
            given = self._on_host
            return (
                given
                if given.shape == shape
                else given.take(torch.arange(shape.numel()) % given.numel()).view(shape)
            )
        domain = self._domain or _domain(dtype, Bounds(0, varied.index_bound, False))
        count = shape.numel() * (2 if dtype.is_complex else 1)
        drawn = _native.draw_values(domain, varied.filling or Filling.ORDINARY, count, varied.seed)
        values = torch.frombuffer(drawn, dtype=torch.float64)
        return (values.view(torch.complex128) if dtype.is_complex else values).view(shape)


def _domain(dtype: torch.dtype, bounds: Bounds) -> Domain:
    domain = Domain()
    domain.excludes_zero, domain.is_whole = bounds.excludes_zero, not is_inexact(dtype)
    if dtype == torch.bool:
        domain.lowest, domain.largest = 0, 1
        return domain
    limits = torch.iinfo(dtype) if domain.is_whole else torch.finfo(dtype)
    domain.lowest, domain.largest = limits.min, limits.max
    domain.smallest_normal = limits.tiny if isinstance(limits, torch.finfo) else 1
    for name, bound in (("low", bounds.low), ("high", bounds.high)):
        if bound is not None and math.isfinite(bound):
            setattr(domain, name, math.ceil(bound) if domain.is_whole else float(bound))
    return domain


def placed(placement: Placement, like: torch.Tensor, values: torch.Tensor | None = None) -> torch.Tensor:
    """It is laid out on the host, so that the device under test has only to take a copy of plain memory."""
    memory = torch.empty(placement.storage, dtype=like.dtype)
    if placement.storage != math.prod(placement.shape) or values is None:
        memory.fill_(torch.tensor(_FILLER if is_inexact(like.dtype) else int(_FILLER)).to(like.dtype))
    geometry = placement.shape, placement.strides, placement.offset
    if values is not None:
        copy_into(memory.as_strided(*geometry), values.to(like.dtype))
    return memory.to(like.device, non_blocking=like.is_cuda).as_strided(*geometry).detach()


def arranged(arrangement: Arrangement, seed: int, values: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    """A copy, with the first along an expanded axis standing for all."""
    return placed(_native.place_with_guard_bands(values.shape, arrangement, seed), like, values)
