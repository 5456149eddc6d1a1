"""Runs a whole program for real, and beside it one fp64 lane for each storage."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import torch

from assay import _native
from assay.adapter.ops import Op, Watcher, has_plain_storage
from assay.audit.fragment import Node, flatten
from assay.audit.lane import Runner, site_of
from assay.audit.oracle import Oracle, is_inexact, wide
from assay.audit.references import NoReference, drawn_results, is_pure_draw
from assay.audit.tracer import Tracer, fingerprint

_FUNCTIONAL_WRITES = {"copy", "fill", "zero", "index_put", "index_copy"}
Execute = Callable[[Op, tuple[Any, ...], dict[str, Any]], Any]


@dataclass(slots=True)
class Shade:
    """What the shadow knows of one storage. Storages that nothing has written have none."""

    lane: torch.Tensor | None = None  # flat, and real even for complex data; None means the real values
    dtype: torch.dtype | None = None  # of the real elements
    unknown: str = ""  # why the lane cannot be trusted
    unwritten: bool = False
    constant: bool = False
    writer: int = -1  # in the trace


@dataclass
class LaneResult:
    value: torch.Tensor
    unknown: str = ""
    is_computed: bool = False
    writer: int = -1


def execute_plainly(op: Op, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return op.target(*args, **kwargs)


def _tensors_in(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in flatten(tree) if isinstance(leaf, torch.Tensor)]


def _whole_storage(tensor: torch.Tensor) -> torch.Tensor:
    real = (
        torch.view_as_real(tensor.conj() if tensor.is_conj() else tensor) if tensor.is_complex() else tensor
    )
    return real.as_strided((real.untyped_storage().nbytes() // real.element_size(),), (1,), 0)


def _view_like(flat: torch.Tensor, tensor: torch.Tensor) -> torch.Tensor:
    if tensor.is_complex():
        view = torch.view_as_complex(flat.view(-1, 2)).as_strided(
            tensor.shape, tensor.stride(), tensor.storage_offset()
        )
        return view.conj() if tensor.is_conj() else view
    view = flat.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
    return -view if tensor.is_neg() else view


@dataclass(eq=False)
class _Call:
    inputs: list[torch.Tensor]
    written: list[torch.Tensor]
    lanes: dict[int, torch.Tensor] = field(default_factory=dict)  # by the id of the real tensor


class Shadow(Watcher):
    def __init__(
        self,
        oracle: Oracle,
        lane: _native.Lane,
        *,
        execute: Execute = execute_plainly,
        tracer: Tracer | None = None,
    ) -> None:
        super().__init__()
        self._oracle = oracle
        self._runner = Runner(oracle, lane)
        self._execute = execute
        self._shades: WeakKeyDictionary[torch.UntypedStorage, Shade] = WeakKeyDictionary()
        self.tracer = tracer
        self.draws: list[torch.Tensor] = []  # a fingerprint of each random op's results

    def read(self, tensor: torch.Tensor) -> LaneResult:
        if not has_plain_storage(tensor):
            return LaneResult(tensor, "it is not plain strided memory")
        shade = self._shades.get(tensor.untyped_storage()) or Shade()
        is_computed = shade.lane is not None
        value = self._lane_of(tensor) if is_computed else self._oracle.widen(tensor)
        return LaneResult(value, self._doubt([tensor]), is_computed, shade.writer)

    def _lane_of(self, tensor: torch.Tensor, *, keep: bool = False) -> torch.Tensor:
        storage = tensor.untyped_storage()
        shade = self._shades.get(storage)
        if shade is None or shade.lane is None:
            if not keep:
                # Parameters are widened for each use, which keeps them out of the peak.
                return self._oracle.widen(tensor) if is_inexact(tensor.dtype) else self._oracle.home(tensor)
            shade = self._shades.setdefault(storage, Shade())
            whole = _whole_storage(tensor)
            shade.lane, shade.dtype = self._oracle.widen(whole), whole.dtype
        assert shade.dtype is not None
        lane, dtype = shade.lane, tensor.dtype.to_real()
        if dtype != shade.dtype:
            # A bit cast needs the bits, so the lane is rounded to its real dtype first.
            lane = self._oracle.widen(lane.to(shade.dtype).view(dtype))
        missing = storage.nbytes() // dtype.itemsize - lane.numel()
        if missing > 0:
            lane = torch.cat([lane, lane.new_zeros(missing)])
        if keep:
            shade.lane, shade.dtype = lane, dtype
        return _view_like(lane, tensor)

    def _doubt(self, tensors: list[torch.Tensor], written: list[torch.Tensor] | None = None) -> str:
        for tensor in tensors:
            shade = self._shades.get(tensor.untyped_storage())
            if shade and shade.unknown:
                return shade.unknown
            if shade and shade.unwritten and tensor.numel() and not any(tensor is w for w in written or ()):
                return "it was written by code that PyTorch does not dispatch"
        return ""

    def call(self, op: Op, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if op.is_view or op.is_allocator:
            result = self._execute(op, args, kwargs)
            if self.tracer and op.is_view and isinstance(result, torch.Tensor) and has_plain_storage(result):
                self.tracer.record_view(op, result)
            if (op.is_allocator or op.name == "lift_fresh") and has_plain_storage(result):
                self._shades[result.untyped_storage()] = Shade(
                    unwritten=op.is_allocator, constant=not op.is_allocator
                )
            return result
        call = _Call(_tensors_in((args, kwargs)), op.written(args, kwargs))
        if not all(map(has_plain_storage, call.inputs)) or op.is_higher_order:
            result = self._execute(op, args, kwargs)
            touched = call.inputs if op.name.endswith("_mutation") else call.written
            self._take_real([*_tensors_in(result), *touched], f"{op.label} cannot be repeated in fp64")
            return result
        for tensor in call.written:
            call.lanes[id(tensor)] = self._lane_of(tensor, keep=True)
        result = self._execute(op, args, kwargs)
        if op.name == "_local_scalar_dense":
            # Control flow follows the lane, so that two forms of one program take the same branches.
            return result if self._doubt(call.inputs) else type(result)(self._lane_of(args[0]).item())
        outputs = _tensors_in(result)
        if outputs or call.written:
            try:
                self._follow(op, args, kwargs, call, result)
            except NoReference as error:
                self._take_real([*outputs, *call.written], str(error))
        return result

    def _follow(
        self, op: Op, args: tuple[Any, ...], kwargs: dict[str, Any], call: _Call, result: Any
    ) -> None:
        results = list(flatten(result))
        outputs = _tensors_in(results)
        if is_pure_draw(op):
            self.draws += map(fingerprint, outputs)
            self._take_real(outputs, "")
            return
        shape_only = op.name.endswith("_like") or op.name.startswith("new_")
        read = [] if shape_only else call.inputs
        if not all(map(has_plain_storage, outputs)):
            raise NoReference(f"{op.label} gives a tensor that is not plain strided memory")
        # Functional forms of in-place ops take the tensor that they overwrite first.
        overwrites = op.name.endswith("scatter") or op.name in _FUNCTIONAL_WRITES
        if doubt := self._doubt(read, call.written or read[:overwrites]):
            raise NoReference(doubt)
        drawn = tuple(results[i] for i in drawn_results(op))
        if drawn and op.is_random and op.bind(args, kwargs).get("dropout_p", True):
            self.draws.append(fingerprint(drawn[-1]))
        shades = [self._shades.get(tensor.untyped_storage()) for tensor in read]
        constant = all(shade and (shade.constant or shade.unwritten) for shade in shades)

        def fetch(tensor: torch.Tensor) -> tuple[torch.Tensor, torch.dtype]:
            lane = call.lanes.get(id(tensor))
            return self._lane_of(tensor) if lane is None else lane, tensor.dtype

        dtypes = tuple(value.dtype if isinstance(value, torch.Tensor) else None for value in results)
        node = Node(0, op, args, kwargs, dtypes, draws=drawn)
        site = (
            None
            if self._runner.exact
            else site_of(node, [(t, t.dtype) for t in call.inputs], outputs, constant)
        )
        values = list(flatten(self._runner.apply(node, fetch, site)))
        changed = list(call.written)
        held = {tensor.untyped_storage() for tensor in call.inputs}
        for position, (real, value) in enumerate(zip(results, values, strict=False)):
            if not isinstance(real, torch.Tensor) or real.untyped_storage() in held or value is None:
                continue
            if value.shape == real.shape:
                self._adopt(real, value, shades)
                changed.append(real)
            elif position == 0 or value.numel() * real.numel():
                raise NoReference(f"rounding changes the shape of {op.label}")
        parents = [shade.writer for shade in shades if shade and shade.writer >= 0]
        for tensor in changed:
            shade = self._shades[tensor.untyped_storage()]
            shade.constant, shade.unwritten = constant, False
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
            # A broadcast result has one element of storage for a whole axis.
            once = tuple(slice(None if stride else 1) for stride in real.stride())
            _view_like(flat, real)[once] = value[once]
        self._shades[real.untyped_storage()] = Shade(flat, dtype)

    def _take_real(self, tensors: list[torch.Tensor], unknown: str) -> None:
        for tensor in filter(has_plain_storage, tensors):
            shade = self._shades.get(tensor.untyped_storage())
            if (
                unknown
                or shade is None
                or shade.lane is None
                or tensor.nbytes == tensor.untyped_storage().nbytes()
            ):
                self._shades[tensor.untyped_storage()] = Shade(unknown=unknown)
            else:
                self._lane_of(tensor, keep=True).copy_(tensor)
                shade.constant = shade.unwritten = False
