"""Ops that OpInfo does not know, with the example calls that their authors register."""

from collections.abc import Callable
from typing import Any

import torch

from assay.adapter.opinfo import Bounds, Form
from assay.adapter.ops import name_in_torch_ops
from assay.adapter.watcher import Args, Kwargs
from assay.ir.copying import Mover
from assay.ir.trees import tensors_in, with_tensors


class Examples:
    """Stands where an entry of OpInfo would."""

    in_place = None
    takes_out = is_elementwise = addresses_storage = False

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.name, self.function = name, function
        self.aten_names = name.split(".")[1:2] if name.startswith("aten.") else []
        self.calls: list[tuple[Args, Kwargs]] = []

    def takes(self, dtype: torch.dtype, device: str, *, backward: bool) -> bool:
        return any(_can_be_in(dtype, call) for call in self.calls)

    def forms(self, dtype: torch.dtype, device: str, *, requires_grad: bool) -> list[Form]:
        return [_form(call, dtype, device, requires_grad) for call in self.calls if _can_be_in(dtype, call)]


REGISTERED: dict[str, Examples] = {}


def register(function: Callable[..., Any], args: Args, kwargs: Kwargs) -> None:
    name = name_in_torch_ops(function) or function.__qualname__
    REGISTERED.setdefault(name, Examples(name, function)).calls.append((args, kwargs))


def _leading_dtype(call: tuple[Args, Kwargs]) -> torch.dtype:
    dtypes = [tensor.dtype for tensor in tensors_in(call)]
    return next((dtype for dtype in dtypes if dtype.is_floating_point), dtypes[0])


def _can_be_in(dtype: torch.dtype, call: tuple[Args, Kwargs]) -> bool:
    leading = _leading_dtype(call)
    return dtype == leading or (dtype.is_floating_point and leading.is_floating_point)


def _form(call: tuple[Args, Kwargs], dtype: torch.dtype, device: str, requires_grad: bool) -> Form:
    """Tensors of other dtypes, such as float32 scales beside bfloat16 values, keep theirs."""
    leading, cast, move = _leading_dtype(call), Mover(device, dtype, True), Mover(device, None, True)

    def place(tensor: torch.Tensor) -> torch.Tensor:
        placed = (cast if tensor.dtype == leading else move)(tensor)
        return placed.requires_grad_(requires_grad and placed.dtype == dtype)

    args, kwargs = with_tensors(call, place)
    tensors = list({id(tensor): tensor for tensor in tensors_in((args, kwargs))}.values())
    return Form(args, kwargs, tensors, [*map(_bounds, tensors)], broadcasts_input=False)


def _bounds(example: torch.Tensor) -> Bounds | None:
    """Whole numbers may be indices. Values of one sign may be all that the op takes."""
    if not example.is_floating_point() or not example.numel():
        return None
    low, high = (float(end) for end in example.detach().cpu().float().aminmax())
    if low < 0 < high:
        return Bounds(None, None, False)
    return Bounds(low, high, False) if low <= high else None
