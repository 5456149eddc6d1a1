"""Moves and casts modules and inputs, keeping the strides and aliasing that faults depend on."""

from collections.abc import Iterator, MutableMapping
from typing import Any

import torch

from assay.errors import BadRequest
from assay.ir.copying import Mover, map_tensors
from assay.models.recipe import Inputs, Request

_CASTS = {torch.float32: "float", torch.float16: "half", torch.bfloat16: "bfloat16"}


def as_arguments(inputs: Any) -> Inputs:
    """Reads a tuple or list as positional arguments, and a dict as keyword arguments."""
    if isinstance(inputs, torch.Tensor):
        return (inputs,), {}
    if isinstance(inputs, tuple | list):
        return tuple(inputs), {}
    if isinstance(inputs, MutableMapping) and all(isinstance(key, str) for key in inputs):
        return (), dict(inputs)
    raise BadRequest(f"inputs must be a tuple, or a dict of keyword arguments, not {type(inputs).__name__}")


def named_tensors(module: torch.nn.Module) -> Iterator[tuple[str, torch.Tensor]]:
    """Parameters, buffers, and tensors kept as plain attributes."""
    yield from module.named_parameters()
    yield from module.named_buffers()
    for path, part in module.named_modules():
        yield from ((f"{path}.{k}", v) for k, v in vars(part).items() if isinstance(v, torch.Tensor))


def place_module(module: torch.nn.Module, request: Request) -> None:
    """Casts, then moves: every device starts from the same bits."""
    dtype = request.stored_dtype
    if dtype:
        getattr(module, _CASTS[dtype])()  # `to(dtype)` would make complex weights real
    module.to(request.device, non_blocking=request.device == "cuda")  # each copy would wait for the GPU
    move = Mover(request.device, dtype)
    for part in module.modules():
        attributes = vars(part)
        attributes.update({k: move(v) for k, v in attributes.items() if isinstance(v, torch.Tensor)})
    if request.channels_last:
        for tensor in (*module.parameters(), *module.buffers()):
            tensor.data = _channels_last(tensor.data)


def place_inputs(inputs: Inputs, request: Request, always_copy: bool = False) -> Inputs:
    placed: Inputs = map_tensors(Mover(request.device, request.stored_dtype, always_copy), inputs)
    if request.channels_last:
        placed = map_tensors(_channels_last, placed)
    return placed


def _channels_last(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.dim() != 4:
        return tensor
    return tensor.detach().to(memory_format=torch.channels_last).requires_grad_(tensor.requires_grad)
