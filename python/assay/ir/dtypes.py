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


def narrowed(lane: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """A lane's values in their real dtype. What is past the end of fp8's range stays at that end."""
    if dtype == PACKED_FP4:
        return lane.to(torch.uint8).view(dtype)
    if dtype.is_floating_point and dtype.itemsize == 1:
        limit = torch.finfo(dtype).max
        lane = torch.where(lane.isinf(), lane, lane.clamp(-limit, limit))
    return lane.to(dtype)
