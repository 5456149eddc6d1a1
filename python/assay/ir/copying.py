"""Copies of inputs and modules that keep the strides and aliasing that faults depend on."""

import copy
import dataclasses
from collections.abc import Callable, MutableMapping
from typing import Any

import torch


def map_tensors(change: Callable[[torch.Tensor], torch.Tensor], value: Any) -> Any:
    """A copy of nested containers with `change` applied to each tensor."""
    if isinstance(value, torch.Tensor):
        return change(value)
    if isinstance(value, tuple | list):
        items = [map_tensors(change, item) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    if isinstance(value, MutableMapping):
        mapping = copy.copy(value)
        for key, item in value.items():
            mapping[key] = map_tensors(change, item)
        return mapping
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        record = copy.copy(value)
        for field in dataclasses.fields(value):
            object.__setattr__(record, field.name, map_tensors(change, getattr(value, field.name)))
        return record
    return value


class Mover:
    """Converts whole storages, so that views of one storage stay views of one storage."""

    def __init__(
        self, device: str | None = None, dtype: torch.dtype | None = None, always_copy: bool = False
    ) -> None:
        self._device, self._dtype, self._always_copy = device, dtype, always_copy
        # Each entry holds its source too, so that no later tensor can reuse the key.
        self._tensors: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}
        self._storages: dict[tuple[Any, ...], torch.Tensor] = {}

    def __call__(self, tensor: torch.Tensor) -> torch.Tensor:
        if id(tensor) not in self._tensors:
            self._tensors[id(tensor)] = tensor, self._convert(tensor)
        return self._tensors[id(tensor)][1]

    def _convert(self, tensor: torch.Tensor) -> torch.Tensor:
        device = torch.device(self._device or tensor.device)
        dtype = self._dtype if self._dtype and tensor.is_floating_point() else tensor.dtype
        if (device.type, dtype) == (tensor.device.type, tensor.dtype) and not self._always_copy:
            return tensor
        source = tensor.detach()
        if _is_plain_view(source):
            moved = self._storage(source, device, dtype)
            moved = moved.as_strided(source.shape, source.stride(), source.storage_offset()).detach()
        else:
            moved = source.to(dtype, copy=True).to(device)
        if isinstance(tensor, torch.nn.Parameter):
            return torch.nn.Parameter(moved, tensor.requires_grad)
        return moved.requires_grad_(tensor.requires_grad)

    def _storage(self, tensor: torch.Tensor, device: torch.device, dtype: torch.dtype) -> torch.Tensor:
        storage = tensor.untyped_storage()
        key = (tensor.device, storage.data_ptr(), tensor.dtype)
        if key not in self._storages:
            whole = tensor.as_strided((storage.nbytes() // tensor.element_size(),), (1,), 0)
            self._storages[key] = whole.to(dtype).to(device, copy=dtype == tensor.dtype)
        return self._storages[key]


def _is_plain_view(tensor: torch.Tensor) -> bool:
    special = tensor.is_nested or tensor.is_quantized or tensor.is_conj() or tensor.is_neg()
    return type(tensor) is torch.Tensor and tensor.layout == torch.strided and not special


def copies_keeping_aliases(values: list[Any]) -> list[Any]:
    duplicate = Mover(always_copy=True)
    return [duplicate(value.detach()) if isinstance(value, torch.Tensor) else value for value in values]
