from functools import cache

import torch

from assay import _native


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


@cache
def code_of(dtype: torch.dtype) -> int:
    return _native.dtype_code(dtype_name(dtype.to_real() if dtype.is_complex else dtype))


def is_inexact(dtype: torch.dtype) -> bool:
    return dtype.is_floating_point or dtype.is_complex


def is_narrow(dtype: torch.dtype | None) -> bool:
    return dtype is not None and dtype.is_floating_point and dtype.itemsize < 4


def wide(dtype: torch.dtype) -> torch.dtype:
    if dtype.is_complex:
        return torch.complex128
    return torch.float64 if dtype.is_floating_point else dtype


# PyTorch converts nothing to or from packed fp4. In a lane, each element is the number of its byte.
PACKED_FP4 = torch.float4_e2m1fn_x2


def in_float64(tensor: torch.Tensor) -> torch.Tensor:
    return (tensor.view(torch.uint8) if tensor.dtype == PACKED_FP4 else tensor).double()


def is_fp8(dtype: torch.dtype | None) -> bool:
    return dtype is not None and dtype.is_floating_point and dtype.itemsize == 1 and dtype != PACKED_FP4


def saturated(lane: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Brings values into the range of an fp8 dtype. That of scales has no sign."""
    limits = torch.finfo(dtype)
    return (lane.abs() if limits.min > 0 else lane).clamp(limits.min, limits.max)


def narrowed(lane: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """A lane's values in their real dtype."""
    if dtype == PACKED_FP4:
        return lane.to(torch.uint8).view(dtype)
    return (torch.where(lane.isinf(), lane, saturated(lane, dtype)) if is_fp8(dtype) else lane).to(dtype)
