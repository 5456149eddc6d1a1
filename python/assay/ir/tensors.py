"""Copying and describing tensors without losing their layout."""

from collections.abc import Iterator
from typing import Any

import torch
from torch.utils.dlpack import to_dlpack

from assay import _native
from assay.ir.dtypes import dtype_name

WIDEST_VECTOR = 64


def span_of(tensor: torch.Tensor) -> torch.Tensor:
    """The stretch of storage from the tensor's first element to its last."""
    reach = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.as_strided((reach + 1 if tensor.numel() else 0,), (1,))


def copy_of(tensor: torch.Tensor) -> torch.Tensor:
    """A copy with the same strides, gaps and overlaps."""
    if tensor.is_contiguous():
        return tensor.clone()
    return span_of(tensor).clone().as_strided(tensor.shape, tensor.stride())


def copies_of(values: list[Any]) -> list[Any]:
    return [copy_of(value) if isinstance(value, torch.Tensor) else value for value in values]


def whole_storage(tensor: torch.Tensor) -> torch.Tensor:
    """Flat, and real even for complex data."""
    real = (
        torch.view_as_real(tensor.conj() if tensor.is_conj() else tensor) if tensor.is_complex() else tensor
    )
    return real.as_strided((real.untyped_storage().nbytes() // real.element_size(),), (1,), 0)


def view_like(flat: torch.Tensor, tensor: torch.Tensor) -> torch.Tensor:
    """Views `flat` as `tensor` views its own storage."""
    if tensor.is_complex():
        view = torch.view_as_complex(flat.view(-1, 2)).as_strided(
            tensor.shape, tensor.stride(), tensor.storage_offset()
        )
        return view.conj() if tensor.is_conj() else view
    view = flat.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
    return -view if tensor.is_neg() else view


def copy_into(target: torch.Tensor, values: torch.Tensor) -> None:
    """The target may be broadcast, with one element of storage for a whole axis."""
    once = tuple(slice(None if stride else 1) for stride in target.stride())
    target[once] = values[once]


def lay_out(tensor: torch.Tensor, strides: list[int]) -> torch.Tensor:
    """The tensor with the strides it was traced with, for a consumer that addresses its storage."""
    if list(tensor.stride()) == strides or 0 in strides:
        return tensor
    return tensor.new_empty_strided(tensor.shape, strides).copy_(tensor)


def lend(tensor: torch.Tensor) -> Any:
    """The tensor as the native kernels take it."""
    if tensor.is_complex():
        tensor = torch.view_as_real(tensor.resolve_conj())
    return to_dlpack(tensor.resolve_neg() if tensor.is_neg() else tensor)


def pieces_of(tensor: torch.Tensor) -> Iterator[torch.Tensor]:
    """Views that are small enough to make temporary copies of."""
    most = _native.DEVICE_SLAB_ELEMENTS if tensor.is_cuda else _native.HOST_SLAB_ELEMENTS
    if tensor.numel() <= most:
        yield tensor
        return
    axis = next(axis for axis, extent in enumerate(tensor.shape) if extent > 1)
    for piece in tensor.split(max(1, most * tensor.shape[axis] // tensor.numel()), axis):
        yield from pieces_of(piece)


def checksum(tensor: torch.Tensor) -> torch.Tensor:
    """Stays on the device."""
    dtype = torch.int32 if tensor.dtype.to_real().itemsize == 4 else torch.int64
    first, *others = (bits_of(piece).sum(dtype=dtype) for piece in pieces_of(tensor))
    return sum(others, first)


def fingerprint(tensor: torch.Tensor) -> torch.Tensor:
    """A few floats that change when its bits or their order do. They are all NaN if its elements are."""

    def mark(piece: torch.Tensor) -> torch.Tensor:
        piece = piece if piece.is_cuda else piece.cpu()
        total = bits_of(piece).flatten().cumsum(0, dtype=torch.int64).sum()
        return (
            torch.stack([total >> 32, total & (2**32 - 1)])
            .double()
            .masked_fill(piece.isnan().all(), torch.nan)
        )

    return torch.cat([*map(mark, pieces_of(tensor))])


def same_bits(a: torch.Tensor, b: torch.Tensor) -> bool:
    pairs = zip(pieces_of(a), pieces_of(b), strict=True)
    return (
        a.shape == b.shape
        and a.dtype == b.dtype
        and all(torch.equal(bits_of(x), bits_of(y)) for x, y in pairs)
    )


def bits_of(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.is_complex():
        tensor = torch.view_as_real(tensor.resolve_conj())
    return tensor.resolve_neg().view(
        {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[tensor.element_size()]
    )


def facts_of(tensor: torch.Tensor) -> _native.TensorFacts:
    address = tensor.data_ptr() | WIDEST_VECTOR
    return _native.TensorFacts(dtype_name(tensor.dtype), tensor.shape, tensor.stride(), address & -address)


def without_unset(observed: torch.Tensor, exact: torch.Tensor) -> torch.Tensor:
    """Memory that the program never sets may hold anything. The lane has NaN there, and so will this."""
    if not (exact.is_floating_point() and observed.is_floating_point()):
        return observed
    return torch.where(exact.isnan().to(observed.device), observed.new_full((), torch.nan), observed)


def agreeing_where_neither_is_finite(observed: torch.Tensor, exact: torch.Tensor) -> torch.Tensor:
    """Two formulas for one op may differ on whether an infinity in it ends as one, or as NaN."""
    if not exact.is_floating_point() or observed.itemsize == 1:
        return observed
    observed = observed.to(exact.device)
    return torch.where(exact.isfinite() | observed.isfinite(), observed, exact.to(observed.dtype))


def poison(tensor: torch.Tensor) -> torch.Tensor:
    """Makes memory that nobody goes on to write stand out."""
    if tensor.dtype in (torch.float64, torch.float32, torch.float16, torch.bfloat16):
        span_of(tensor).fill_(torch.nan)
    elif tensor.dtype in (torch.int64, torch.int32):
        span_of(tensor).fill_(-1)
    return tensor
