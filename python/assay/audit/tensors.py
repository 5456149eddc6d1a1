"""Copying and describing tensors without losing their layout."""

from typing import Any

import torch

from assay.audit.oracle import dtype_name
from assay.models.placement import Mover

WIDEST_VECTOR = 64
Facts = tuple[torch.dtype, tuple[int, ...], tuple[int, ...], int]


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


def copies_keeping_aliases(values: list[Any]) -> list[Any]:
    copy = Mover(always_copy=True)
    return [copy(value.detach()) if isinstance(value, torch.Tensor) else value for value in values]


def same_bits(a: torch.Tensor, b: torch.Tensor) -> bool:
    return a.shape == b.shape and a.dtype == b.dtype and torch.equal(bits_of(a), bits_of(b))


def bits_of(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.is_complex():
        tensor = torch.view_as_real(tensor.resolve_conj())
    return tensor.view(
        {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[tensor.element_size()]
    )


def facts_of(tensor: torch.Tensor) -> Facts:
    address = tensor.data_ptr() | WIDEST_VECTOR
    return tensor.dtype, tensor.shape, tensor.stride(), address & -address


def facts_as_json(facts: Facts) -> dict[str, Any]:
    dtype, shape, strides, alignment = facts
    return {
        "dtype": dtype_name(dtype),
        "shape": list(shape),
        "strides": list(strides),
        "alignment": alignment,
    }


def poison(tensor: torch.Tensor) -> torch.Tensor:
    """Makes memory that nobody goes on to write stand out."""
    if tensor.dtype in (torch.float64, torch.float32, torch.float16, torch.bfloat16):
        span_of(tensor).fill_(torch.nan)
    elif tensor.dtype in (torch.int64, torch.int32):
        span_of(tensor).fill_(-1)
    return tensor
