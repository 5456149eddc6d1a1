"""Runs ops in one lane: in fp64, with whatever rounding the lane simulates."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import torch

from assay import _native
from assay.adapter.ops import with_autograd, with_conjugation
from assay.audit.oracle import Oracle
from assay.errors import describe, is_out_of_memory
from assay.ir.dtypes import code_of, is_fp8, is_inexact, saturated, wide
from assay.ir.fragment import Node, Ref, call_as_graph_means
from assay.ir.gap import CannotJudge, Reason
from assay.ir.op import Kind, Op
from assay.ir.trees import flatten, substitute, tensors_in, with_tensors
from assay.semantics import reference_for
from assay.semantics.context import Context, Taken
from assay.semantics.second_opinions import second_opinion_for, witness_for

EXACT = _native.Lane()
_FUNCTION = _native.row_of("", True)
_CPU = torch.device("cpu")

# Gives an argument's value in the lane, and its dtype in the real program.
Fetch = Callable[[Any], tuple[Any, torch.dtype | None]]
Operand = tuple[torch.Tensor, torch.dtype]


def site_of(node: Node, operands: Sequence[Operand], results: Any, constant: bool = False) -> _native.Site:
    model = _native.model_of(node.op.row, [], [])
    floats = [(tensor, dtype) for tensor, dtype in operands if is_inexact(dtype)]
    if node.op.row.kind is Kind.ROUNDED and node.op.is_pointwise and any(d.is_complex for _, d in floats):
        model = _native.model_of(
            _FUNCTION, [], []
        )  # each part of a complex product is a sum, which may cancel
    if model.accumulates:
        shapes = [[tensor.shape for tensor in tensors_in(side)] for side in (operands, results)]
        model = _native.model_of(node.op.row, *shapes)
        candidates = [dtype for _, dtype in floats[:1]]
    else:
        # As in type promotion, a zero-dimensional operand counts only if there is no other.
        candidates = [dtype for tensor, dtype in floats if tensor.dim()] or [dtype for _, dtype in floats]
    candidates = (
        candidates or [dtype for dtype in node.dtypes if dtype and is_inexact(dtype)] or [torch.float32]
    )
    return _native.Site(model, code_of(max(candidates, key=lambda dtype: dtype.itemsize)), constant)


def is_whole(node: Node) -> bool:
    """Whether the node computes, and gives only whole numbers."""
    return node.computes and not any(dtype and is_inexact(dtype) for dtype in node.dtypes)


def _whatever_the_default_dtype(
    node: Node, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]] | None:
    """The arguments with which a call on no floats is in fp64 by itself, if there are any such."""
    op, dtype = node.op, next(iter(node.dtypes), None)
    if is_whole(node):
        return None if any(isinstance(x, float) for x in flatten((args, kwargs))) else (args, kwargs)
    if dtype and is_inexact(dtype) and "dtype" in list(op.defaults)[len(args) :]:
        return args, kwargs | {"dtype": wide(dtype)}
    if op.is_pointwise and not (op.overwrites or op.takes_indices) and isinstance(args[0], torch.Tensor):
        return (args[0].double(), *args[1:]), kwargs
    return None


class Runner:
    def __init__(
        self,
        oracle: Oracle,
        lane: _native.Lane = EXACT,
        *,
        second_opinion: bool = False,
        independent: bool = False,
    ) -> None:
        """With `independent`, a call with only whole numbers in it is not computed by its own kernel."""
        self._independent = independent
        self.oracle = oracle
        self.lane = lane
        self.exact = lane.exact
        self._second_opinion = second_opinion
        self._draws = 0
        self.operand_dtypes: list[torch.dtype] = []  # of the op that is being applied

    def _draw(self) -> int:
        self._draws += 1
        return self._draws

    def stored(self, tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        return self.oracle.widen(tensor, self.lane.on_stored(code_of(dtype), self._draw()))

    def reread(self, value: torch.Tensor, dtype: torch.dtype, by: Op) -> torch.Tensor:
        """One loop of a kernel may reduce a value before it is rounded, and the next one load it rounded."""
        value = self.stored(value, dtype)
        if by.row.centres:
            value.add_(value.abs(), alpha=self.lane.shared_rounding(code_of(dtype), self._draw()))
        return value

    def apply(self, node: Node, fetch: Fetch, site: _native.Site | None, taken: Taken | None = None) -> Any:
        """The node's result in this lane. An exact lane needs no `site`."""
        op = node.op
        noisy = None if self.exact else site
        written = op.written(node.args, node.kwargs)
        overwritten: list[Operand] = []
        dtypes: list[torch.dtype] = []
        stays_whole = noisy and not noisy.is_narrow and is_whole(node)  # or else it may be cast to a float

        def convert(leaf: Any) -> Any:
            if isinstance(leaf, Ref | torch.Tensor):
                value, dtype = fetch(leaf)
                if dtype is None or not isinstance(value, torch.Tensor):
                    return value
                dtypes.append(dtype)
                if not noisy or (not is_inexact(dtype) and stays_whole):
                    return value
                in_place = any(leaf is target for target in written)
                if in_place:
                    overwritten.append((value, dtype))
                if op.row.coordinates >= 0 and leaf is node.args[op.row.coordinates]:
                    return self.oracle.widen(
                        value, self.lane.on_coordinates(noisy, code_of(dtype), self._draw())
                    )
                return self._disturb_input(op, noisy, value, dtype, in_place)
            if isinstance(leaf, torch.dtype):
                return wide(leaf)
            if isinstance(leaf, torch.device) and self.oracle.on_cpu:
                return _CPU
            if noisy and isinstance(leaf, float):
                return self.lane.on_scalar(noisy, leaf, self._draw())
            return leaf

        args, kwargs = substitute((node.args, node.kwargs), convert)
        self.operand_dtypes = dtypes
        floats = [dtype for dtype in dtypes if is_inexact(dtype)]
        dtype = floats[0] if floats else torch.float32
        drawn = [fetch(draw)[0] for draw in node.draws]
        context = Context(
            node,
            dtype,
            self.oracle.device,
            drawn,
            taken,
            with_autograd,
            self.lane,
            dtypes,
        )
        with with_conjugation() if any(dtype.is_complex for dtype in floats) else nullcontext():
            result = self._call(args, kwargs, context, bool(floats) or not op.is_dispatched)
        if node.is_cast and (cast_to := node.dtypes[0]) and is_fp8(cast_to):
            # Quantising is part of what a program means.
            result = (saturated(result, cast_to) if self.lane.saturates else result).to(cast_to).double()
        if not noisy:
            return result
        for value, dtype in overwritten:
            rounded_to = (node.dtypes[0] if op.outs and len(node.dtypes) == 1 else None) or dtype
            if is_inexact(dtype) and (noise := self.lane.on_output(noisy, code_of(rounded_to), self._draw())):
                self.oracle.disturb(value, noise)
        declared = iter(node.dtypes)

        def disturb_output(value: Any) -> Any:
            dtype = next(declared, None)
            if dtype is None or not isinstance(value, torch.Tensor) or not is_inexact(value.dtype):
                return value
            if any(value is target for target, _ in overwritten):
                return value
            noise = self.lane.on_output(noisy, code_of(dtype), self._draw())
            return self.oracle.widen(value, noise) if noise else value

        return substitute(result, disturb_output)

    def _disturb_input(
        self, op: Op, site: _native.Site, value: torch.Tensor, dtype: torch.dtype, in_place: bool
    ) -> Any:
        if not is_inexact(dtype) and (dtype == torch.bool or in_place or not op.is_pointwise):
            return value
        noise = self.lane.on_input(site, code_of(dtype), self._draw())
        if noise is None:
            return value
        if in_place:
            self.oracle.disturb(value, noise)
            return value
        return self.oracle.widen(value if is_inexact(dtype) else value.double(), noise)

    def _function(self, context: Context, in_whole_numbers: bool) -> Callable[..., Any]:
        op = context.node.op
        if op.reference:
            return op.reference
        is_distrusted = (op, in_whole_numbers) in self.oracle.distrusted
        if in_whole_numbers and (self._independent or is_distrusted):
            return witness_for(op, context)
        if not (self._second_opinion or is_distrusted):
            return reference_for(op, context)
        function = second_opinion_for(op, not self.oracle.on_cpu)
        if function is None:
            raise CannotJudge(Reason.OWN_WITNESS, op.label)
        return function

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any], context: Context, has_floats: bool) -> Any:
        node, op = context.node, context.node.op
        function = self._function(context, not has_floats and is_whole(node))
        # Factories and integer arithmetic give the default dtype. Other threads see it, so it is seldom set.
        spelt_out = (args, kwargs) if has_floats else _whatever_the_default_dtype(node, args, kwargs)
        default = None if spelt_out else torch.get_default_dtype()
        args, kwargs = spelt_out or (args, kwargs)
        try:
            if default:
                torch.set_default_dtype(torch.float64)
            return _here_or_on_host(op, function, args, kwargs)
        except CannotJudge:
            raise
        except Exception as error:
            if is_out_of_memory(error):
                raise
            raise context.no_reference(describe(error)) from error
        finally:
            if default:
                torch.set_default_dtype(default)


def _here_or_on_host(
    op: Op, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """A device's fp64 kernel may refuse a layout or a size that its narrower ones take."""
    try:
        return call_as_graph_means(op, function, args, kwargs)
    except RuntimeError as error:
        devices = [tensor.device for tensor in tensors_in((args, kwargs)) if not tensor.is_cpu]
        if not devices or is_out_of_memory(error):
            raise
    moved = with_tensors((args, kwargs), torch.Tensor.cpu)
    result = call_as_graph_means(op, function, *moved)
    for lane, written in zip(op.written(args, kwargs), op.written(*moved), strict=True):
        lane.copy_(written)
    return with_tensors(result, lambda tensor: tensor.to(devices[0]))
