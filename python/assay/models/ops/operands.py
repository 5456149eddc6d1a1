"""Describes a form's tensors to the generator, and makes the tensors that it asks for."""

import math

import torch

from assay import _native
from assay._native import Arrangement, CallOperand, Domain, Filling, Placement, VariedOperand
from assay.adapter.opinfo import Bounds
from assay.adapter.ops import has_plain_storage
from assay.ir.dtypes import is_inexact
from assay.ir.tensors import copy_into
from assay.models.ops.calls import Trace

# In gaps and guard bands. Few ops leave it as it is, whereas most would leave a NaN.
_FILLER = -85.3


def describe(
    tensor: torch.Tensor,
    bounds: Bounds | None,
    trace: Trace,
    *,
    is_elementwise: bool,
    is_first: bool,
) -> CallOperand:
    is_integer = not is_inexact(tensor.dtype) and tensor.dtype != torch.bool
    is_bounded = bounds is None or (bounds.low, bounds.high) != (None, None)
    is_index = is_integer and is_bounded and not is_elementwise
    is_packed = tensor.is_floating_point() and tensor.element_size() == 1
    domain = None if bounds is None or is_index or is_packed else _domain(tensor.dtype, bounds)
    repeats = is_index and any(row.takes_any_indices for row in trace.rows)
    is_count = not is_first and any(row.iterates for row in trace.rows)
    return CallOperand(tensor.shape, domain, is_index, repeats, id(tensor) in trace.written, is_count)


def _domain(dtype: torch.dtype, bounds: Bounds) -> Domain:
    domain = Domain()
    domain.excludes_zero, domain.is_whole = bounds.excludes_zero, not is_inexact(dtype)
    domain.is_complex = dtype.is_complex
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


def make(
    given: torch.Tensor, bounds: Bounds | None, varied: VariedOperand, placement: Placement | None
) -> torch.Tensor:
    if placement is None or not has_plain_storage(given):
        return given
    tensor = allocate(placement, given)
    if tensor.numel():
        copy_into(tensor, _values(given.detach(), bounds, varied, tensor.shape).to(given.dtype))
    return tensor.requires_grad_(given.requires_grad)


def _values(
    given: torch.Tensor, bounds: Bounds | None, varied: VariedOperand, shape: torch.Size
) -> torch.Tensor:
    if varied.index_bound:
        bounds = Bounds(0, varied.index_bound, False)
    elif varied.filling is None:
        return (
            given
            if given.shape == shape
            else given.cpu().take(torch.arange(shape.numel()) % given.numel()).view(shape)
        )
    assert bounds
    count = shape.numel() * (2 if given.is_complex() else 1)
    drawn = _native.draw_values(
        _domain(given.dtype, bounds), varied.filling or Filling.ORDINARY, count, varied.seed
    )
    values = torch.frombuffer(drawn, dtype=torch.float64)
    return (values.view(torch.complex128) if given.is_complex() else values).view(shape)


def arranged(arrangement: Arrangement, seed: int, values: torch.Tensor) -> torch.Tensor:
    """A copy, with the first along an expanded axis standing for all."""
    tensor = allocate(_native.place_with_guard_bands(values.shape, arrangement, seed), values)
    copy_into(tensor, values)
    return tensor


def allocate(placement: Placement, like: torch.Tensor) -> torch.Tensor:
    filler = _FILLER if is_inexact(like.dtype) else int(_FILLER)
    memory = torch.tensor(filler).to(like.dtype).repeat(placement.storage).to(like.device)
    return memory.as_strided(placement.shape, placement.strides, placement.offset).detach()
