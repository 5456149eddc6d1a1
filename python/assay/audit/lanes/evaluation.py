"""Runs one fragment in any lane."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import torch

from assay import _native
from assay.adapter.numerics import forked_generators
from assay.adapter.watcher import bypasses_reported
from assay.audit.lanes.formula import formula_of, in_lane
from assay.audit.lanes.runner import Fetch, Runner, site_of
from assay.audit.lanes.shadow import Shadow
from assay.ir.dtypes import is_inexact, is_narrow
from assay.ir.fragment import Fragment, Node, Ref, pick, run_node
from assay.ir.gap import CannotJudge
from assay.ir.op import Op, Role
from assay.ir.tensors import copies_of, copy_into, copy_of, view_like, whole_storage
from assay.ir.trees import flatten, with_tensors
from assay.semantics.context import Taken


class Evaluation:
    """One fragment on one set of real inputs, ready to run in any lane. The exact lane must run first."""

    def __init__(
        self, fragment: Fragment, inputs: Sequence[Any], stored: frozenset[int] | None = None
    ) -> None:
        self.fragment = fragment
        self.inputs = list(inputs)
        # For a generated kernel: the inputs that compiled code computed earlier in the same graph.
        self.stored = stored
        self.sites: dict[int, _native.Site] = {}

    def rerun(self) -> list[Any]:
        """Runs the real ops again. The inputs keep their addresses unless an op would overwrite them."""
        writes = any(node.written() for node in self.fragment.nodes)
        return self.fragment.run(copies_of(self.inputs) if writes else self.inputs)

    @cached_property
    def _rounded(self) -> dict[int, torch.dtype]:
        """The values that compiled code computes in 16 bits, and their wider copies."""
        if self.stored is None:
            return {}
        given = zip(self.fragment.inputs, self.inputs, strict=True)
        rounded = {
            id: x.dtype for id, x in given if id in self.stored and is_narrow(getattr(x, "dtype", None))
        }
        for node in self.fragment.nodes:
            dtype = next(iter(node.dtypes), None)
            if dtype is None or not is_inexact(dtype):
                continue
            if node.rounds_elements:
                rounded[node.id] = dtype
            elif (node.is_cast or node.op.is_view or node.op.row.copies) and node.reads()[0] in rounded:
                rounded[node.id] = rounded[node.reads()[0]]
        return rounded

    @cached_property
    def _derived(self) -> dict[int, torch.dtype]:
        """Those, and what is computed from them element by element, such as scores plus a float32 mask."""
        derived = dict(self._rounded)
        for node in self.fragment.nodes:
            sources = [derived[read] for read in node.reads() if read in derived]
            is_elementwise = node.is_cast or node.op.is_pointwise or node.op.is_view
            if sources and is_elementwise and node.dtypes[0] and node.dtypes[0].is_floating_point:
                derived.setdefault(node.id, sources[0])
        return derived

    def model(self) -> _native.OpModel:
        model = _native.OpModel()
        for site in self.sites.values():
            model = model.loosest(site.model)
        return model

    def run(
        self,
        runner: Runner,
        adjust: Callable[[Node, Any], Any] | None = None,
        chosen: Mapping[int, torch.Tensor] | None = None,
    ) -> list[Any]:
        """`chosen` has, by node, what the real call chose or drew."""
        real = {**dict(zip(self.fragment.inputs, self.inputs, strict=True)), **self.fragment.constants}
        dtypes = {id: (value.dtype,) for id, value in real.items() if isinstance(value, torch.Tensor)}
        declared = {**dtypes, **{node.id: node.dtypes for node in self.fragment.nodes}}
        values: dict[int, Any] = {}

        def fetch(ref: Ref) -> tuple[Any, torch.dtype | None]:
            # Inputs are widened as late as possible, to keep the peak low.
            if ref.id not in values:
                values[ref.id] = self._enter(runner, ref.id, real[ref.id])
            return pick(values, ref), (declared.get(ref.id) or (None,))[ref.item or 0]

        def fetch_anew(op: Op, narrow: dict[int, torch.dtype], ref: Ref) -> tuple[Any, torch.dtype | None]:
            value, dtype = fetch(ref)
            return (runner.reread(value, narrow[ref.id], op) if ref.id in narrow else value), dtype

        def step(node: Node, _: dict[int, Any]) -> Any:
            site = self.sites.get(node.id)
            read: Fetch = fetch
            if site and not runner.exact and (site.model.accumulates or site.model.takes_extreme):
                read = partial(
                    fetch_anew, node.op, self._derived if site.model.takes_extreme else self._rounded
                )
            node = _with_its_reference(node, runner)
            if node.op.is_composed and not node.op.reference:
                result = _through_its_ops(runner, node, fetch, real)
            else:
                choice = (chosen or {}).get(node.id)
                taken = None if choice is None else Taken(runner.oracle.widen(choice), is_binding=False)
                result = runner.apply(node, read, site, taken)
            if node.id not in self.sites and node.computes:
                fetched = (fetch(leaf) for leaf in flatten((node.args, node.kwargs)) if isinstance(leaf, Ref))
                operands = [
                    (value, dtype) for value, dtype in fetched if dtype and isinstance(value, torch.Tensor)
                ]
                self.sites[node.id] = site_of(node, operands, result)
            return adjust(node, result) if adjust else result

        self.fragment.walk(values, step)
        return [fetch(output)[0] if isinstance(output, Ref) else output for output in self.fragment.outputs]

    def _enter(self, runner: Runner, id: int, value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        source = whole_storage(value) if self._addresses_storage else value
        is_stored = self.stored and id in self.stored and is_inexact(value.dtype)
        lane = runner.stored(source, value.dtype) if is_stored else runner.oracle.widen(source)
        if self._addresses_storage:
            return view_like(lane, value)
        # An op that mistakes the layout of its `out` mostly does so in fp64 too.
        return lane.contiguous() if id in self._outs else lane

    @cached_property
    def _outs(self) -> set[int]:
        outs = ([node.kwargs.get(name) for name in node.op.outs] for node in self.fragment.nodes)
        return {ref.id for ref in flatten(list(outs)) if isinstance(ref, Ref)}

    @cached_property
    def _addresses_storage(self) -> bool:
        return any(node.op.row.addresses_storage for node in self.fragment.nodes)


def _with_its_reference(node: Node, runner: Runner) -> Node:
    op, oracle = node.op, runner.oracle
    if formula := formula_of(op):
        return in_lane(node, formula, runner)
    if not (op.is_composed and op.label in oracle.vouched):
        return node

    def as_in_eager(*args: Any, **kwargs: Any) -> Any:
        """Its caller's reference has judged it there."""
        dtypes = iter(runner.operand_dtypes)
        real = with_tensors((args, kwargs), lambda x: x.to(oracle.device, next(dtypes)).contiguous())
        result = op.target(*real[0], **real[1])
        for lane, written in zip(op.written(args, kwargs), op.written(*real), strict=True):
            lane.copy_(written)
        return with_tensors(result, oracle.widen)

    return replace(node, op=replace(op, reference=as_in_eager))


def _through_its_ops(runner: Runner, node: Node, fetch: Fetch, real: dict[int, Any]) -> Any:
    """A custom op or control flow is a program of its own, which runs for real with a shadow."""
    oracle, written = runner.oracle, node.written()
    if gap := oracle.opaque.get(node.op.label):
        raise CannotJudge(*gap)
    operands: dict[int, Any] = {}
    for id in node.reads():
        value, dtype = fetch(Ref(id))
        if dtype is None or not isinstance(value, torch.Tensor):
            operands[id] = value
        else:
            # An earlier node of the fragment may have written to an input.
            like = real.get(id)
            operands[id] = (
                value.to(oracle.device, dtype, copy=True) if like is None else _holding(like, value)
            )
    shadow = Shadow(oracle, runner.lane)
    with forked_generators(oracle.device), bypasses_reported(), shadow:
        result = run_node(node, dict(operands))
    for cut in shadow.cuts:
        if cut.gap:
            raise CannotJudge(*cut.gap)
    for ref in written:
        fetch(ref)[0].copy_(shadow.read(operands[ref.id]).tensor)

    def lane_of(tensor: torch.Tensor) -> torch.Tensor | None:
        value = shadow.read(tensor)
        # Generator state has no right value.
        return None if node.op.role is Role.WRAPS_DRAW and not value.is_computed else value.tensor

    return with_tensors(result, lane_of)


def _holding(like: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    tensor = copy_of(like)
    copy_into(tensor, values)
    return tensor
