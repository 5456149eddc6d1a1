"""Runs a whole program for real, and beside it one fp64 lane for each storage."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple
from unittest import mock
from weakref import WeakKeyDictionary

import torch

from assay import _native
from assay.adapter.ops import has_plain_storage
from assay.adapter.watcher import Args, Kwargs
from assay.audit.lanes import cuts
from assay.audit.lanes.cuts import Cut, CutList, Pairing, Script, ValueOf
from assay.audit.lanes.runner import Runner, site_of
from assay.audit.lanes.tracer import Tracer
from assay.audit.lanes.tracking import Executor, Tracking, plain_tensors
from assay.audit.oracle import Oracle
from assay.audit.results import Key
from assay.ir.dtypes import is_inexact, narrowed, wide
from assay.ir.fragment import Node, Ref
from assay.ir.gap import CannotJudge, Gap, Reason
from assay.ir.op import Kind, Op, Role
from assay.ir.structured import dense, is_structured, values_of, with_values
from assay.ir.tensors import copy_into, view_like, whole_storage
from assay.ir.trees import dtypes_in, flatten, substitute, tensors_in
from assay.semantics.context import Taken
from assay.semantics.structured import StructuredCall


class Doubt(NamedTuple):
    """Why a lane may differ from another execution with neither at fault."""

    gap: Gap
    only_for_real: bool = False  # other lanes take the same outcome, but compiled code may not


Doubts = frozenset[Doubt]
_NO_DOUBTS: Doubts = frozenset()


@dataclass(slots=True)
class Shade:
    """What the shadow knows of one storage. Storages that nothing has written have none."""

    lane: torch.Tensor | None = None  # flat, and real even for complex data; None means the real values
    dtype: torch.dtype | None = None  # of the real elements
    doubts: Doubts = _NO_DOUBTS
    constant: bool = False
    writer: int = -1  # in the trace
    mask: Taken | None = None  # for fused attention's random state: what its forward took


@dataclass
class Value:
    """One result: real, or in a lane."""

    tensor: torch.Tensor
    dtype: torch.dtype  # in the real program
    doubts: Doubts = _NO_DOUBTS
    is_computed: bool = False
    writer: int = -1


class Shadow(Tracking):
    def __init__(
        self,
        oracle: Oracle,
        lane: _native.Lane,
        *,
        script: Script | None = None,
        executor: Executor | None = None,
        tracer: Tracer | None = None,
    ) -> None:
        """With no script, each cut point takes the outcome of its own real call."""
        super().__init__(executor)
        self._oracle = oracle
        self._runner = Runner(oracle, lane)
        self._shades: WeakKeyDictionary[torch.UntypedStorage, Shade] = WeakKeyDictionary()
        self.pairing = Pairing(script) if script else None
        self.tracer = tracer
        self.cuts = CutList()
        self.given: dict[Key, Value] = {}  # to the cuts
        self._writers: dict[int, int] = {}  # of the copies that a cut is about to be given
        self.shapes_vary = False
        # They read real memory, so only then do two forms of a program give them the same values.
        self._feeds_unseen_kernels = oracle.meets_unseen_kernels and executor is None

    def read(self, tensor: torch.Tensor) -> Value:
        if is_structured(tensor):
            values = self.read(values_of(tensor))
            return replace(values, tensor=dense(with_values(tensor, values.tensor)))
        if not has_plain_storage(tensor):
            return Value(tensor, tensor.dtype)
        self.before_reading(tensor)
        shade = self._shades.get(tensor.untyped_storage()) or Shade()
        is_computed = shade.lane is not None
        value = self._lane_of(tensor) if is_computed else self._oracle.widen(tensor)
        return Value(value, tensor.dtype, shade.doubts, is_computed, shade.writer)

    def assume(self, tensor: torch.Tensor, value: torch.Tensor) -> None:
        """Gives a tensor a lane other than its real values."""
        copy_into(self._lane_of(tensor, keep=True), value)

    def _lane_of(self, tensor: torch.Tensor, *, keep: bool = False) -> torch.Tensor:
        storage = tensor.untyped_storage()
        shade = self._shades.get(storage)
        if shade is None or shade.lane is None:
            if not keep:
                # Parameters are widened for each use, which keeps them out of the peak.
                return self._oracle.widen(tensor) if is_inexact(tensor.dtype) else self._oracle.home(tensor)
            shade = self._shades.setdefault(storage, Shade())
            flat = whole_storage(tensor)
            shade.lane, shade.dtype = self._oracle.widen(flat), flat.dtype
        assert shade.dtype is not None
        lane, dtype = shade.lane, tensor.dtype.to_real()
        if dtype != shade.dtype:
            # A bit cast needs the bits, so the lane is rounded to its real dtype first.
            lane = self._oracle.widen(narrowed(lane, shade.dtype).view(dtype))
        missing = storage.nbytes() // dtype.itemsize - lane.numel()
        if missing > 0:
            lane = torch.cat([lane, lane.new_zeros(missing)])
        if keep:
            shade.lane, shade.dtype = lane, dtype
        return view_like(lane, tensor)

    def _copy_of_lane(self, tensor: torch.Tensor) -> torch.Tensor:
        copy = self._lane_of(tensor).clone()
        if self.tracer and (shade := self._shades.get(tensor.untyped_storage())):
            self._writers[id(copy)] = shade.writer
        return copy

    def _shades_of(self, tensors: list[torch.Tensor]) -> list[Shade | None]:
        return [self._shades.get(tensor.untyped_storage()) for tensor in tensors]

    # Whatever steers the program follows the lane, so that two forms of it take the same branches.

    def _make_real_follow(self, tensor: torch.Tensor) -> None:
        shade = self._shades.get(tensor.untyped_storage())
        if shade and shade.lane is not None:
            self.executor.before_writing(tensor)
            copy_into(tensor.data, self._lane_of(tensor))

    def before_numpy(self, tensor: torch.Tensor) -> None:
        super().before_numpy(tensor)
        self._make_real_follow(tensor)

    def for_tolist(self, tensor: torch.Tensor) -> torch.Tensor:
        return self._lane_of(tensor.detach())

    def on_foreign_write(self, tensor: torch.Tensor, gap: Gap) -> None:
        super().on_foreign_write(tensor, gap)
        self._oracle.meets_unseen_kernels = True
        doubts = _NO_DOUBTS if gap.what in self._oracle.vouched else frozenset([Doubt(gap)])
        self._shades[tensor.untyped_storage()] = Shade(doubts=doubts)

    def call_composed(self, op: Op, args: Args, kwargs: Kwargs) -> Any:
        if not self.tracer or op.row.kind is not Kind.ATTENTION:
            return super().call_composed(op, args, kwargs)
        with mock.patch.object(self.tracer, "within", op):
            return super().call_composed(op, args, kwargs)

    def follow_custom(self, op: Op, args: Args, kwargs: Kwargs) -> tuple[Any, Gap | None]:
        value_of = cuts.before_overwriting(self, op, args, kwargs, self._copy_of_lane)
        result, gap = super().follow_custom(op, args, kwargs)
        if gap:
            self._oracle.opaque[op.label] = gap
            self._take_opaque(op, args, kwargs, result, gap, value_of)
        return result, gap

    def follow(self, op: Op, args: Args, kwargs: Kwargs) -> Any:
        inputs = tensors_in((args, kwargs))
        if gap := cuts.gap_for_layout(op, inputs) or self._refused(op):
            value_of = cuts.before_overwriting(self, op, args, kwargs, self._copy_of_lane)
            result = self.executor.call(op, args, kwargs)
            self._take_opaque(op, args, kwargs, result, gap, value_of)
            return result
        if any(map(is_structured, inputs)):
            return self._follow_structured(op, args, kwargs)
        if op.is_view or op.is_allocator:
            return self._follow_view(op, args, kwargs)
        if op.shapes_by_value:
            self.shapes_vary = True
            for tensor in inputs:
                if not is_inexact(tensor.dtype):
                    self._make_real_follow(tensor)
        lanes = {id(tensor): self._lane_of(tensor, keep=True) for tensor in op.written(args, kwargs)}
        state = cuts.state_before(op, args, kwargs)
        result = self.executor.call(op, args, kwargs)
        if op.role is Role.READS_VALUE:
            return type(result)(self._lane_of(args[0]).item())
        if not lanes and not tensors_in(result):
            return result
        try:
            if any(map(is_structured, tensors_in(result))):
                return self._compute_structured(
                    StructuredCall(op, args, kwargs), list(map(self.read, inputs)), result
                )
            return self._compute(op, args, kwargs, result, lanes, state)
        except CannotJudge as error:
            if self._runner.exact and not self.pairing:
                self._oracle.opaque[op.label] = error.gap
            self._take_opaque(op, args, kwargs, result, error.gap, self._copy_of_lane)
            return result

    def _follow_structured(self, op: Op, args: Args, kwargs: Kwargs) -> Any:
        call = StructuredCall(op, args, kwargs)
        operands = [self.read(values_of(x)) for x in tensors_in((args, kwargs))]
        result = self.executor.call(op, args, kwargs)
        try:
            return self._compute_structured(call, operands, result)
        except CannotJudge as error:
            self._take_opaque(op, args, kwargs, result, error.gap, self._copy_of_lane)
            return result

    def _compute_structured(self, call: StructuredCall, operands: list[Value], result: Any) -> Any:
        """A sparse or nested tensor's lane is that of its values."""
        real = call.results(result)
        outputs = list(map(values_of, real))
        if all(output.untyped_storage() in call.unchanged for output in outputs):
            return result
        node = Node(0, call.on_values(real), tuple(map(Ref, range(len(operands)))), {}, dtypes_in(outputs))
        pairs = [(operand.tensor, operand.dtype) for operand in operands]
        lanes = self._runner.apply(node, lambda ref: pairs[ref.id], site_of(node, pairs, outputs))
        fresh = [
            (x, lane)
            for x, lane in zip(outputs, lanes, strict=True)
            if x.untyped_storage() not in call.unchanged
        ]
        for output, lane in fresh:
            self.assume(output, lane)
        read: list[Shade | None] = [Shade(doubts=x.doubts, writer=x.writer) for x in operands]
        self._note_written(node.op, [x for x, _ in fresh], read, _doubts_in(read), constant=False)
        return result

    def _refused(self, op: Op) -> Gap | None:
        if op.row.why_no_reference:
            self._oracle.opaque[op.label] = Gap(
                Reason.NO_REFERENCE, op.label, f"it {op.row.why_no_reference}"
            )
        return self._oracle.opaque.get(op.label)

    def _follow_view(self, op: Op, args: Args, kwargs: Kwargs) -> Any:
        result = self.executor.call(op, args, kwargs)
        if isinstance(result, torch.Tensor) and has_plain_storage(result):
            if self.tracer and op.is_view:
                self.tracer.record_view(op, result)
            if op.is_allocator or op.row.makes_constant:
                self._shades[result.untyped_storage()] = Shade(constant=True)
        return result

    def _partner(self, cut: Cut, doubts: Doubts) -> tuple[Cut | None, Doubts]:
        """The cut whose outcome is taken, and the doubts that come with that. `doubts` are its inputs'."""
        number = self.cuts.add(cut)
        found = self.pairing.partner_of(cut, number) if self.pairing else (number, cut)
        if found is None:
            return (cut, frozenset([Doubt(cut.gap)])) if cut.gap else (None, _NO_DOUBTS)
        number, partner = found
        for key, value, dtype in zip(cut.keys(number), cut.given, cut.given_dtypes, strict=True):
            self.given[key] = Value(value, dtype, doubts, writer=self._writers.pop(id(value), -1))
        is_unseen = self.pairing and cut.gap and not partner.is_compiled
        return partner, frozenset([Doubt(cut.gap, only_for_real=True)] if is_unseen and cut.gap else ())

    def _take_opaque(
        self, op: Op, args: Args, kwargs: Kwargs, result: Any, gap: Gap, value_of: ValueOf
    ) -> None:
        inherited = _doubts_in(self._shades_of(plain_tensors((args, kwargs))))
        partner, doubts = self._partner(cuts.opaque_cut(op, args, kwargs, result, gap, value_of), inherited)
        assert partner
        for real, taken in zip(cuts.opaque_outputs(op, args, kwargs, result), partner.taken, strict=True):
            self.assume(real, taken)
            shade = self._shades[real.untyped_storage()]
            is_whole = real.nbytes == real.untyped_storage().nbytes()
            shade.doubts, shade.constant = doubts if is_whole else doubts | shade.doubts, False

    def _taken(
        self, op: Op, args: Args, kwargs: Kwargs, result: Any, state: bytes | None, shades: list[Shade | None]
    ) -> tuple[Taken | None, Doubts]:
        """What the reference is to take for the call's draw or choice."""
        cut = None
        if op.row.draws:
            cut = cuts.draw_cut(op, args, kwargs, result, state, self._copy_of_lane)
        elif self.pairing and cuts.is_choice(op, args, kwargs):
            cut = cuts.choice_cut(op, args, kwargs, result[op.row.chosen], self._copy_of_lane)
        elif op.row.kind is Kind.ATTENTION:
            return next((shade.mask for shade in shades if shade and shade.mask), None), _NO_DOUBTS
        partner, doubts = self._partner(cut, _doubts_in(shades)) if cut else (None, _NO_DOUBTS)
        return Taken(self._oracle.home(partner.taken[0])) if partner else None, doubts

    def _compute(
        self,
        op: Op,
        args: Args,
        kwargs: Kwargs,
        result: Any,
        lanes: dict[int, torch.Tensor],
        state: bytes | None,
    ) -> Any:
        """Gives the results their lanes. Returns the real result, which takes the lane's shape."""
        inputs, outputs, written = tensors_in((args, kwargs)), tensors_in(result), op.written(args, kwargs)
        if gap := cuts.gap_for_layout(op, outputs):
            raise CannotJudge(*gap)
        shades = self._shades_of(inputs[op.row.reads_only_shape :])
        taken, doubts = self._taken(op, args, kwargs, result, state, shades)
        if op.role is Role.DRAWS:
            assert taken
            self.assume(outputs[0], taken.value.reshape(outputs[0].shape))
            self._note_written(op, outputs[:1], [], doubts, constant=False)
            return result

        def fetch(tensor: torch.Tensor) -> tuple[torch.Tensor, torch.dtype]:
            lane = lanes.get(id(tensor))
            return self._lane_of(tensor) if lane is None else lane, tensor.dtype

        constant = all(shade and shade.constant for shade in shades)
        node = Node(0, op, args, kwargs, dtypes_in(result))
        site = (
            None if self._runner.exact else site_of(node, [(t, t.dtype) for t in inputs], outputs, constant)
        )
        values = list(flatten(self._runner.apply(node, fetch, site, taken)))
        if not self.pairing and cuts.is_choice(op, args, kwargs):
            self._partner(
                cuts.choice_cut(op, args, kwargs, values[op.row.chosen], self._copy_of_lane), _NO_DOUBTS
            )
        if op.shapes_by_value and not written:
            remaining = iter(values)
            result = substitute(result, lambda real: _in_shape_of(real, next(remaining, None)))
        held = {tensor.untyped_storage() for tensor in inputs}
        changed = list(written)
        for position, (real, value) in enumerate(zip(flatten(result), values, strict=False)):
            if not isinstance(real, torch.Tensor) or real.untyped_storage() in held:
                continue
            if value is not None and value.shape == real.shape:
                self._adopt(real, value, shades)
                changed.append(real)
            elif position in op.row.drawn:
                self._shades[real.untyped_storage()] = Shade(mask=taken)
            elif (
                value is not None
                and position not in op.row.scratch
                and (not position or value.numel() * real.numel())
            ):
                raise CannotJudge(Reason.NO_REFERENCE, op.label, "its fp64 result has another shape")
        self._note_written(op, changed, shades, doubts | _doubts_in(shades), constant)
        return result

    def _note_written(
        self, op: Op, tensors: list[torch.Tensor], read: list[Shade | None], doubts: Doubts, constant: bool
    ) -> None:
        parents = [shade.writer for shade in read if shade and shade.writer >= 0]
        for tensor in tensors:
            shade = self._shades[tensor.untyped_storage()]
            shade.constant, shade.doubts = constant, shade.doubts | doubts
            if self._feeds_unseen_kernels:
                self._make_real_follow(tensor)
            if self.tracer:
                shade.writer = self.tracer.record(op, parents, self._lane_of(tensor))

    def _adopt(self, real: torch.Tensor, value: torch.Tensor, shades: list[Shade | None]) -> None:
        """Makes `value` the lane of a fresh tensor, with no copy if it is laid out alike and is its own."""
        storage = value.untyped_storage()
        dtype = real.dtype.to_real()
        length = real.untyped_storage().nbytes() // dtype.itemsize
        is_alike = (
            value.stride() == real.stride() and value.dtype == wide(real.dtype) and not real.is_complex()
        )
        is_own = not any(
            shade and shade.lane is not None and shade.lane.untyped_storage() is storage for shade in shades
        )
        if is_alike and is_own and length == real.numel() and storage.nbytes() == value.nbytes:
            flat = value.as_strided((length,), (1,))
        else:
            flat = torch.zeros(length, dtype=wide(dtype), device=value.device)
            copy_into(view_like(flat, real), value)
        self._shades[real.untyped_storage()] = Shade(flat, dtype)


def _doubts_in(shades: list[Shade | None]) -> Doubts:
    return _NO_DOUBTS.union(*(shade.doubts for shade in shades if shade))


def _in_shape_of(real: Any, lane: Any) -> Any:
    is_alike = not isinstance(real, torch.Tensor) or lane is None or lane.shape == real.shape
    return real if is_alike else lane.to(real.device, real.dtype, copy=True)
