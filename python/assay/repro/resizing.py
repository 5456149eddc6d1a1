"""The same program on smaller inputs. Which sizes to try is decided in core/repro/shrinking.h."""

from collections.abc import Callable
from typing import Any

import torch

from assay import _native
from assay.ir.tensors import WIDEST_VECTOR, copy_into
from assay.repro.program import Program


def _is_aliased(tensor: torch.Tensor, program: Program) -> bool:
    return sum(x.untyped_storage() is tensor.untyped_storage() for x in program.inputs) > 1


def operands_of(program: Program) -> list[_native.Operand]:
    def holds_indices(x: torch.Tensor) -> bool:
        return x.dtype in (torch.int64, torch.int32) and x.dim() > 0

    return [
        _native.Operand(x.shape, x.stride(), holds_indices(x), _is_aliased(x, program))
        for x in program.inputs
    ]


def resized(program: Program, resize: _native.Resize) -> Program | None:
    """With the first guess that eager accepts at which arguments name the sizes that changed."""
    inputs = [
        _window_of(x, window, _is_aliased(x, program))
        for x, window in zip(program.inputs, resize.windows, strict=True)
    ]
    checks_meta = program.runs(on_meta=True)

    def guess(change: Callable[[int], int]) -> Program:
        def change_integers(leaf: Any) -> Any:
            return change(leaf) if type(leaf) is int else leaf

        return program.edited(change_integers, inputs=inputs)

    guesses = map(guess, (int, resize.as_size, resize.as_product))
    return next((one for one in guesses if (not checks_meta or one.runs(on_meta=True)) and one.runs()), None)


def _window_of(tensor: torch.Tensor, window: _native.Window, is_aliased: bool) -> torch.Tensor:
    part = tensor.detach()[
        tuple(slice(at, at + size) for at, size in zip(window.starts, window.shape, strict=True))
    ]
    if not is_aliased and part.numel():
        offset = tensor.storage_offset() % (WIDEST_VECTOR // tensor.element_size())
        reach = sum((size - 1) * stride for size, stride in zip(window.shape, window.strides, strict=True))
        laid_out = tensor.new_zeros(offset + reach + 1).as_strided(window.shape, window.strides, offset)
        copy_into(laid_out, part)
        part = laid_out
    return part.detach().requires_grad_(tensor.requires_grad)
