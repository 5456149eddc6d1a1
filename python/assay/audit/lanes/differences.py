"""One call's gradient or tangent, beside the derivative that fp64 differences give."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from assay import _native
from assay.adapter.numerics import forked_generators
from assay.adapter.watcher import Args, Kwargs, unwatched
from assay.audit.judge import Pair
from assay.audit.lanes.runner import EXACT
from assay.audit.lanes.shadow import Shadow
from assay.audit.lanes.tracking import Executor
from assay.audit.oracle import Oracle
from assay.audit.step import as_written, running
from assay.ir.gap import CannotJudge
from assay.ir.op import Op
from assay.ir.tensors import copy_into, copy_of, span_of
from assay.ir.trees import tensors_in, with_tensors
from assay.semantics.departures import DEPARTURES

_OF_ZEROS = 1 / 16  # how far a zero is moved, beside the typical value


@dataclass
class Sample:
    """A call that autograd recorded, with copies of its tensors."""

    function: Callable[..., Any]
    op: Op | None  # None for somebody's autograd.Function
    args: Args
    kwargs: Kwargs
    varied: list[int]  # positions among its tensors


def _real(tensor: Tensor) -> Tensor:
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def _norm(tensors: Sequence[Tensor]) -> float:
    return float(sum(float(_real(x).nan_to_num(0, 0, 0).square().sum()) for x in tensors) ** 0.5)


class Differences:
    def __init__(self, oracle: Oracle, sample: Sample, executor: Executor) -> None:
        self._oracle = oracle
        self._sample = sample
        self._executor = executor
        self._tensors = tensors_in((sample.args, sample.kwargs))
        # No lane computes a factorisation, so that is run in float64 itself.
        self._is_direct = bool(sample.op and sample.op.row.validity)
        self._home = oracle.home(self._tensors[sample.varied[0]].new_empty(0)).device
        self._generator = torch.Generator(self._home).manual_seed(oracle.seed)
        self._base: dict[int, Tensor] = {}  # by position, each as a stretch of storage
        self._direction: dict[int, Tensor] = {}
        self._is_spoilt: dict[int, Tensor] = {}  # where a gradient is not finite, though its input moves
        for i in sample.varied:
            self._base[i], self._direction[i] = self._point_near(oracle.widen(span_of(self._tensors[i])))

    def _uniform(self, like: Tensor) -> Tensor:
        return torch.rand(like.shape, generator=self._generator, dtype=like.dtype, device=self._home)

    def _point_near(self, span: Tensor) -> tuple[Tensor, Tensor]:
        """Moving values towards zero, and zeros upwards, keeps them in the domain of most ops."""
        values = _real(span)
        typical = values.nan_to_num(0, 0, 0).abs().median() if values.numel() else values.new_ones(())
        zeros = self._uniform(values) * _OF_ZEROS * torch.where(typical > 0, typical, 1)
        base = torch.where(
            values == 0, zeros, values * (1 - self._uniform(values) * _native.DERIVATIVE_JITTER)
        )
        direction = (base * (2 * self._uniform(values) - 1)).nan_to_num_(0, 0, 0)
        as_given = torch.view_as_complex if span.is_complex() else Tensor.detach
        return as_given(base), as_given(direction)

    def _viewed(self, i: int, span: Tensor) -> Tensor:
        return span.as_strided(self._tensors[i].shape, self._tensors[i].stride())

    def _point(self, steps: int) -> dict[int, Tensor]:
        return {i: self._base[i] + self._direction[i] * (steps * _native.DERIVATIVE_STEP) for i in self._base}

    def _in_float64(self, point: dict[int, Tensor]) -> list[Tensor]:
        return [
            self._viewed(i, point[i]) if i in point else self._oracle.widen(x)
            for i, x in enumerate(self._tensors)
        ]

    def _arguments(self, tensors: list[Tensor]) -> Any:
        remaining = iter(tensors)
        return with_tensors((self._sample.args, self._sample.kwargs), lambda _: next(remaining))

    def _outputs(self, result: Any) -> list[Tensor]:
        """A complex factor's phase is free, so only its size has a derivative."""
        return [y.abs().square() if self._is_direct and y.is_complex() else y for y in tensors_in(result)]

    def _call(self, tensors: list[Tensor]) -> list[Tensor]:
        op = self._sample.op
        args, kwargs = self._arguments(tensors)
        if op is None or op.written(args, kwargs) or op.row.in_place:  # which autograd refuses for a leaf
            args, kwargs = with_tensors((args, kwargs), torch.clone)
        result = self._sample.function(*args, **kwargs)
        return self._outputs(op.written(args, kwargs) if op and result is None else result)

    @contextmanager
    def _at(
        self, steps: int
    ) -> Iterator[tuple[list[Tensor], Callable[[Tensor], Tensor], Callable[..., Tensor]]]:
        """The tensors to call it with, how to read a result in fp64, and how to give a tensor a lane."""
        point = self._point(steps)
        if self._is_direct:
            yield self._in_float64(point), Tensor.detach, self._viewed
            return
        shadow = Shadow(self._oracle, EXACT, executor=self._executor)

        def holding(i: int, span: Tensor) -> Tensor:
            with unwatched():
                tensor = copy_of(self._tensors[i])
                shadow.assume(span_of(tensor), span)
            return tensor

        def read(tensor: Tensor) -> Tensor:
            with unwatched():
                return shadow.read(tensor.detach()).tensor

        tensors = [holding(i, point[i]) if i in point else x for i, x in enumerate(self._tensors)]
        with forked_generators(self._oracle.device), running(as_written, shadow):
            yield tensors, read, holding
        if gap := next((cut.gap for cut in shadow.cuts if cut.gap and not cut.is_draw), None):
            raise CannotJudge(*gap)

    def _values(self, steps: int) -> list[Tensor]:
        op = self._sample.op
        if op and op.row.differentiates:
            named, at = (op.bind(*self._arguments(self._in_float64(self._point(n)))) for n in (steps, 0))
            return self._outputs(DEPARTURES[op.row.differentiates](op, named, at))
        with self._at(steps) as (tensors, read, _), torch.no_grad():
            outputs = self._call(tensors)
        return list(map(read, outputs))

    def _derivatives(self) -> tuple[list[Tensor], list[Tensor], list[Tensor]]:
        """For each output: its value, its derivative along the direction, and how uncertain that is."""
        step = _native.DERIVATIVE_STEP
        values = [_real(y).double() for y in self._values(0)]
        near = [[_real(y).double() for y in self._values(steps)] for steps in (1, -1)]
        slopes = [(up - down) / (2 * step) for up, down in zip(*near, strict=True)]
        doubts = [(up + down - 2 * y).abs_() / step for y, up, down in zip(values, *near, strict=True)]
        near = [[_real(y).double() for y in self._values(steps)] for steps in (2, -2)]
        for doubt, slope, up, down in zip(doubts, slopes, *near, strict=True):
            doubt += ((up - down) / (4 * step) - slope).abs_()
        return values, slopes, doubts

    def _weights(self, slope: Tensor, doubt: Tensor) -> Tensor:
        """Exact in every dtype, and zero wherever the op is not smooth."""
        sizes = slope.nan_to_num(0, 0, 0).abs()
        typical = sizes.median() if sizes.numel() else 0
        is_smooth = (doubt <= _native.DERIVATIVE_ROUGHNESS * (sizes + typical)) & slope.isfinite()
        draws = self._uniform(slope)
        return (2 ** (draws * 3).floor() / 2 * (1 - 2 * (draws * 6).floor().remainder(2))) * is_smooth

    def pair(self, forward_mode: bool) -> Pair | None:
        """Both sides as one number: the derivative of a weighted sum of its results. None if it has none."""
        values, slopes, doubts = self._derivatives()
        weights = list(map(self._weights, slopes, doubts))
        used, terms = (self._by_tangents if forward_mode else self._by_gradients)(weights)
        if not used:
            return None
        if self._is_spoilt and not all(values[i].isfinite().all() for i in used):
            # A result that is not finite spoils the gradient of all that it depends on.
            for i, is_spoilt in self._is_spoilt.items():
                direction = self._viewed(i, self._direction[i])
                repeated = [axis for axis, stride in enumerate(direction.stride()) if not stride]
                copy_into(direction, direction.masked_fill(is_spoilt.any(repeated, keepdim=True), 0))
            return self.pair(forward_mode)
        right, spreads, sizes = (
            [(weights[i] * side[i]).nan_to_num_(0, 0, 0) for i in used] for side in (slopes, doubts, values)
        )
        observed, exact = (
            torch.tensor([sum(float(x.sum()) for x in side)], dtype=torch.float64) for side in (terms, right)
        )
        if self._sample.op and self._sample.op.row.cancels:  # its values' errors follow its operands
            sizes += map(_real, self._base.values())
        allowance = _native.derivative_allowance(_norm([*terms, *right]), _norm(sizes))
        return Pair(observed, exact, allowance, spread=torch.full_like(exact, _norm(spreads)))

    def _by_gradients(self, weights: list[Tensor]) -> tuple[list[int], list[Tensor]]:
        """The outputs that have a gradient, and the terms of the sum."""
        with self._at(0) as (tensors, read, _), torch.enable_grad():
            leaves = [tensors[i].requires_grad_() for i in self._base]
            outputs = self._call(tensors)
            used = [i for i, y in enumerate(outputs) if y.requires_grad]
            seeds = [_cotangent(weights[i], outputs[i]) for i in used]
            roots = [outputs[i] for i in used]
            gradients = torch.autograd.grad(roots, leaves, seeds, allow_unused=True) if used else ()
        found = {i: read(g) for i, g in zip(self._base, gradients, strict=False) if g is not None}
        moves = {i: self._viewed(i, self._direction[i]) for i in found}
        spoilt = {i: ~g.isfinite() & (moves[i] != 0) for i, g in found.items()}
        self._is_spoilt = {i: where for i, where in spoilt.items() if where.any()}
        return used, [_real(g.masked_fill(moves[i] == 0, 0)) * _real(moves[i]) for i, g in found.items()]

    def _by_tangents(self, weights: list[Tensor]) -> tuple[list[int], list[Tensor]]:
        with self._at(0) as (tensors, read, holding), forward_ad.dual_level():
            for i, direction in self._direction.items():
                tensors[i] = forward_ad.make_dual(tensors[i], holding(i, direction))
            tangents = [forward_ad.unpack_dual(y).tangent for y in self._call(tensors)]
        found = {i: _real(read(tangent)) for i, tangent in enumerate(tangents) if tangent is not None}
        return list(found), [(x * weights[i]).masked_fill_(weights[i] == 0, 0) for i, x in found.items()]


def _cotangent(weights: Tensor, like: Tensor) -> Tensor:
    whole = torch.view_as_complex(weights.contiguous()) if like.is_complex() else weights
    return whole.to(like.dtype).to(like.device)
