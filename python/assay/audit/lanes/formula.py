"""Somebody's reference, run in a lane: in fp64, with each of its ops rounding as it would in float32."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from assay.adapter.user_calls import reference_of
from assay.adapter.watcher import Args, Kwargs, Watcher
from assay.audit.lanes.runner import Runner, site_of
from assay.errors import describe, is_out_of_memory
from assay.ir.dtypes import is_inexact, is_narrow, wide
from assay.ir.fragment import Node
from assay.ir.gap import CannotJudge, Reason
from assay.ir.op import Op, Role
from assay.ir.trees import flatten, substitute, tensors_in
from assay.semantics import has_one_answer


def _as_computed(dtype: torch.dtype) -> torch.dtype:
    return {torch.float64: torch.float32, torch.complex128: torch.complex64}.get(dtype, dtype)


class _InLane(Watcher):
    def __init__(self, runner: Runner, label: str, is_float64: bool) -> None:
        super().__init__()
        self._runner = runner
        self._label = label
        self._computed_in = (lambda dtype: dtype) if is_float64 else _as_computed

    def _widened(self, leaf: Any) -> Any:
        """A reference may cast to float32, or hold weights of its own."""
        oracle = self._runner.oracle
        if isinstance(leaf, torch.Tensor):
            return oracle.home(leaf) if leaf.dtype == wide(leaf.dtype) else oracle.widen(leaf.detach())
        if isinstance(leaf, torch.device) and oracle.on_cpu:
            return torch.device("cpu")
        return wide(leaf) if isinstance(leaf, torch.dtype) else leaf

    def call(self, op: Op, args: Args, kwargs: Kwargs) -> Any:
        if op.is_view:
            return op.target(*args, **kwargs)
        if op.role is Role.DRAWS:
            raise CannotJudge(Reason.NO_REFERENCE, self._label, "its reference draws random numbers")
        cast = kwargs.get("dtype") if op.row.casts and is_narrow(kwargs.get("dtype")) else None
        args, kwargs = substitute((args, kwargs), self._widened)
        result = op.target(*args, **kwargs)
        outputs = tensors_in(result)
        if self._runner.exact or op.written(args, kwargs) or op.is_allocator or not has_one_answer(op):
            return result
        if not any(is_inexact(output.dtype) for output in outputs):
            return result
        dtypes = tuple(
            cast or self._computed_in(x.dtype) if torch.is_tensor(x) else None for x in flatten(result)
        )
        node = Node(0, op, args, kwargs, dtypes)
        operands = [(x, self._computed_in(x.dtype)) for x in tensors_in((args, kwargs))]
        noisy = flatten(
            self._runner.apply(
                node, lambda x: (x, self._computed_in(x.dtype)), site_of(node, operands, outputs)
            )
        )
        for own, value in zip(flatten(result), noisy, strict=False):
            if torch.is_tensor(own) and value is not None and value.shape == own.shape:
                own.copy_(value)
        return result


def formula_of(op: Op) -> Callable[..., Any] | None:
    return op.reference if op.is_formula else reference_of(op)


def in_lane(node: Node, reference: Callable[..., Any], runner: Runner) -> Node:
    """The node, with this reference in place of its own."""
    label = node.op.label

    def run(*args: Any, **kwargs: Any) -> Any:
        try:
            with _InLane(runner, label, torch.float64 in node.dtypes):
                return reference(*args, **kwargs)
        except Exception as error:
            if isinstance(error, CannotJudge) or is_out_of_memory(error):
                raise
            raise CannotJudge(
                Reason.NO_REFERENCE, label, f"its reference raised {describe(error)}"
            ) from error

    return replace(node, op=replace(node.op, reference=run))
