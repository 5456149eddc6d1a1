"""A value for an op that does not come from the op's own kernel, which may be wrong in every dtype."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch

from assay.ir.dtypes import dtype_name, is_inexact
from assay.ir.gap import CannotJudge, Reason
from assay.ir.op import INDEXING_ARGUMENTS, Kind, Op, Role
from assay.ir.trees import substitute, tensors_in, with_tensors
from assay.semantics import numpy_formulas, reference_for
from assay.semantics.context import Context
from assay.semantics.native_convolution import convolution, convolution_backward

CONVOLUTIONS: dict[str, Callable[..., Any]] = {
    "convolution": convolution,
    "convolution_backward": convolution_backward,
}
# The steps in which kernels that compute in their storage dtype round, where the decomposition has others.
IN_STEPS: dict[str, Callable[..., Any]] = {"sigmoid_backward": lambda gradient, y: gradient * (1 - y) * y}
_FEW_TENSORS = 4
_SMALL_ROWS = 64
_SMALL_ELEMENTS = 2**16


def _on_host(
    op: Op, function: Callable[..., Any], to_operand: Callable[[torch.Tensor], Any]
) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        device = next((tensor.device for tensor in tensors_in(args)), torch.device("cpu"))
        out = kwargs.pop("out", args[0] if op.row.in_place or op.overwrites == ["self"] else None)
        moved, moved_kwargs = with_tensors((args, kwargs), lambda tensor: to_operand(tensor.cpu()))
        with np.errstate(all="ignore"):
            result = function(*moved, **moved_kwargs)
        if result is None:
            raise CannotJudge(Reason.OWN_WITNESS, op.label)
        result = substitute(
            result, lambda value: None if value is None else torch.as_tensor(value).to(device)
        )
        return result if out is None else out.copy_(result)

    return call


@cache
def second_opinion_for(op: Op, on_gpu: bool) -> Callable[..., Any] | None:
    """For a call with floats in it."""
    row = op.row
    if not op.is_dispatched or op.is_composed or op.is_random or row.second_opinion == "none":
        return None
    if row.second_opinion in CONVOLUTIONS:
        return _on_host(op, CONVOLUTIONS[row.second_opinion], torch.Tensor.detach)
    if row.second_opinion and (formula := numpy_formulas.FOR_ALL_DTYPES.get(row.plain_name)):
        return _on_host(op, formula, torch.Tensor.numpy)
    if row.chosen >= 0 or row.why_no_reference:
        return None
    on_cpu = _on_host(op, op.target, torch.Tensor.detach) if on_gpu and not op.overwrites else None
    return op.decomposition or on_cpu


def witness_for(op: Op, context: Context) -> Callable[..., Any]:
    """For a call with only whole numbers in it, where a lane would call the very kernel under test."""
    row, dtype = op.row, next(iter(context.node.dtypes), None)
    if row.second_opinion == "numpy" and dtype:  # in a graph, `item` gives no tensor
        formula = numpy_formulas.FOR_WHOLE_NUMBERS[row.plain_name]
        return _on_host(
            op,
            lambda *args, **kwargs: np.asarray(formula(*args, **kwargs)).astype(dtype_name(dtype)),
            lambda tensor: (tensor if tensor.dtype == torch.bool else tensor.long()).numpy(),
        )
    reference = reference_for(op, context)
    if row.keeps_whole or row.foreach:
        return lambda *args, **kwargs: _through_float64(op, reference, args, kwargs)
    if row.reference or op.role is not Role.COMPUTES:
        return reference
    if op.decomposition is None:
        raise CannotJudge(Reason.OWN_WITNESS, op.label, "it has only whole numbers in it")
    return op.decomposition


def _through_float64(op: Op, reference: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    """The op's float64 kernel is another one. Its own still supplies the digits that float64 cannot hold."""

    def as_floats(name: str, value: Any) -> Any:
        return value if name in INDEXING_ARGUMENTS else with_tensors(value, torch.Tensor.double)

    float_args = [as_floats(name, value) for name, value in zip(op.defaults, args, strict=False)]
    float_kwargs = {name: as_floats(name, value) for name, value in kwargs.items()}
    if "dtype" in list(op.defaults)[len(args) :]:
        float_kwargs["dtype"] = torch.float64
    witnessed = tensors_in([reference(*float_args, **float_kwargs), op.written(float_args, float_kwargs)])
    result = reference(*args, **kwargs)
    for own, witness in zip(tensors_in([result, op.written(args, kwargs)]), witnessed, strict=True):
        whole = (witness.long() if is_inexact(witness.dtype) else witness).to(own.dtype)
        if own.shape == witness.shape:
            # A mean of whole numbers is rounded down by some ops, and towards zero by others.
            own.copy_(torch.where((own.double() - witness.double()).abs() < 1, own, whole))
        else:
            own.resize_(witness.shape).copy_(whole)
    return result


def small_version(op: Op, args: tuple[Any, ...]) -> tuple[Any, ...]:
    """A corner of the call, for the ops whose second opinion would cost more than the rest of the audit."""
    if op.row.second_opinion in CONVOLUTIONS:
        batched = 1 if op.row.adds_bias else 2
        return (*(tensor[:1] for tensor in args[:batched]), *args[batched:])
    if op.row.kind is Kind.PRODUCT and op.row.second_opinion:
        *bias, left, right = args
        rows = slice(_SMALL_ROWS)
        return (*(b[rows] if b.dim() == 2 else b for b in bias), left[..., rows, :], right)
    if op.row.foreach:
        if any(isinstance(arg, torch.Tensor) and arg.dim() for arg in args):
            return args  # it holds one scalar for each tensor
        return tuple([*map(_corner, arg[:_FEW_TENSORS])] if isinstance(arg, list) else arg for arg in args)
    if not op.is_pointwise:
        return args
    shape = torch.broadcast_shapes(*(arg.shape for arg in args if isinstance(arg, torch.Tensor)))
    return tuple(_corner(arg, shape) for arg in args)


def _corner(operand: Any, shape: torch.Size | None = None) -> Any:
    """The part of an operand that the first few elements of a result of this shape depend on."""
    if not isinstance(operand, torch.Tensor):
        return operand
    shape = operand.shape if shape is None else shape
    lengths = [max(1, _SMALL_ELEMENTS // max(1, math.prod(shape[axis + 1 :]))) for axis in range(len(shape))]
    return operand[tuple(map(slice, lengths[len(shape) - operand.dim() :]))]
