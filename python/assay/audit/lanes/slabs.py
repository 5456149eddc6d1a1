"""Cuts an evaluation on large tensors into slabs, each of which is an evaluation of its own."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from assay import _native
from assay._native import Merge, Stretch
from assay.audit.lanes.evaluation import Evaluation
from assay.audit.lanes.runner import Runner, site_of
from assay.ir.dtypes import code_of, is_inexact
from assay.ir.fragment import Fragment, Node, Ref, pick
from assay.ir.op import Kind
from assay.ir.trees import flatten, substitute, tensors_in
from assay.semantics.draws import is_drawing

_MERGES: dict[Merge, Callable[[torch.Tensor, torch.Tensor], torch.Tensor]] = {
    Merge.SUM: torch.add,
    Merge.MEAN: torch.add,
    Merge.LARGEST: torch.maximum,
    Merge.SMALLEST: torch.minimum,
}
_DRAWS_AFTER_MERGING = 2**32  # beyond those of any runner


def part_of(tensor: torch.Tensor, stretch: Stretch | None) -> torch.Tensor:
    return tensor if stretch is None else tensor.narrow(stretch.axis, stretch.start, stretch.length)


@dataclass
class Outline:
    """A fragment's tensors as shapes. Everything else in it names them by their place in `shapes`."""

    shapes: list[list[int]] = field(default_factory=list)
    calls: list[_native.FlowCall] = field(default_factory=list)
    written: list[int] = field(default_factory=list)
    given: dict[int, int] = field(default_factory=dict)  # by input or constant
    results: dict[int, list[int]] = field(default_factory=dict)  # by node
    outputs: list[int] = field(default_factory=list)
    sites: dict[int, _native.Site] = field(default_factory=dict)
    on_floats: set[int] = field(default_factory=set)  # nodes

    def plan(self, slab_elements: int) -> _native.SlabPlan | None:
        return _native.plan_slabs(_native.Flow(self.shapes, self.calls, self.written), slab_elements)


def outline_of(evaluation: Evaluation, observed: Sequence[torch.Tensor]) -> Outline | None:
    """None if its shapes cannot be worked out, or if it depends on more than its tensors' values."""
    fragment = evaluation.fragment
    ops = [node.op for node in fragment.nodes]
    if any(op.is_composed or op.is_lowering or op.reference or op.row.addresses_storage for op in ops):
        return None
    tracing = _Tracing(dict(zip(fragment.inputs, evaluation.inputs, strict=True)) | fragment.constants)
    try:
        for node in fragment.nodes:
            # A single op may have no meta kernel, and needs none.
            tracing.add(node, dict(zip(fragment.outputs, observed, strict=True)) if len(ops) == 1 else None)
        outputs = [pick(tracing.values, ref) for ref in fragment.outputs]
    except Exception:
        return None
    tracing.outline.outputs = [*map(tracing.place_of, outputs)]
    is_alike = all(torch.is_tensor(x) and x.shape == y.shape for x, y in zip(outputs, observed, strict=True))
    return tracing.outline if is_alike else None


def _without_values(leaf: Any) -> Any:
    if isinstance(leaf, torch.Tensor):
        return torch.empty_strided(leaf.shape, leaf.stride(), dtype=leaf.dtype, device="meta")
    return torch.device("meta") if isinstance(leaf, torch.device) else leaf


class _Tracing:
    def __init__(self, given: dict[int, Any]) -> None:
        self.outline = Outline()
        self.values = {id: _without_values(value) for id, value in given.items()}
        self._places: dict[int, int] = {}  # by identity, so that an op in place gives what it was given
        self.outline.given = {id: self.place_of(x) for id, x in self.values.items() if torch.is_tensor(x)}

    def place_of(self, value: Any) -> int:
        shapes, is_tensor = self.outline.shapes, isinstance(value, torch.Tensor)
        place = self._places.setdefault(id(value), len(shapes)) if is_tensor else len(shapes)
        if place == len(shapes):
            shapes.append([*value.shape] if is_tensor else [])
        return place

    def add(self, node: Node, observed: Mapping[Ref, torch.Tensor] | None) -> None:
        op, outline = node.op, self.outline
        args, kwargs, drawn = substitute(
            (node.args, node.kwargs, node.draws),
            lambda leaf: pick(self.values, leaf) if isinstance(leaf, Ref) else _without_values(leaf),
        )
        named, written = op.bind(args, kwargs), op.written(args, kwargs)
        if observed is None:
            result = op.target(*args, **kwargs)
        elif op.outs or op.row.in_place:
            result = written
        else:
            items = {ref.item or 0: x for ref, x in observed.items() if ref.id == node.id}
            result = [_without_values(items.get(i)) for i in range(len(node.dtypes))]
        is_single = observed is not None and Ref(node.id) in observed
        self.values[node.id] = result[0] if is_single else result
        if not op.is_dispatched and not any(map(torch.is_tensor, args)):
            return  # it picks one of several results, or works on sizes
        operands = [(x, x.dtype) for x in tensors_in((args, kwargs))]
        if node.computes:
            outline.sites[node.id] = site_of(node, operands, result)
        if any(is_inexact(dtype) for _, dtype in operands):
            outline.on_floats.add(node.id)
        named = (
            {name: x for name, x in named.items() if name not in op.outs} if op.is_dispatched else {"": args}
        )
        held = [(name, x) for name, value in (named | {"drawn": drawn}).items() for x in tensors_in(value)]
        call = _native.CallShapes()
        # A draw that must be made again depends on each element's place.
        draws_anew = op.is_random and is_drawing(op, named) and (op.row.kind is Kind.ATTENTION or not drawn)
        if op.is_dispatched and not (op.row.foreach or draws_anew):
            call.op, call.pointwise = op.row.plain_name, op.is_pointwise
        call.names, call.settings = [name for name, _ in held], dict(_settings_in(named))
        outline.results[node.id] = results = [*map(self.place_of, flatten(result))]
        outline.calls.append(_native.FlowCall(call, [self.place_of(x) for _, x in held], results))
        outline.written += map(self.place_of, written)


def _settings_in(named: dict[str, Any]) -> Iterator[tuple[str, list[int]]]:
    for name, value in named.items():
        numbers = list(flatten(value))
        if all(type(number) is int and abs(number) < 2**63 for number in numbers):
            yield name, numbers
        elif isinstance(value, list | tuple):
            yield name, [len(value)]


class Slabs:
    """The slabs of one evaluation. Each rounds as the whole would, whose sums may be longer."""

    def __init__(
        self, whole: Evaluation, outline: Outline, plan: _native.SlabPlan, slab_elements: int
    ) -> None:
        self.whole, self.outline, self.plan = whole, outline, plan
        self._slab_elements = slab_elements
        self.merges = plan.merges
        whole.sites.update(outline.sites)

    @staticmethod
    def of(whole: Evaluation, outline: Outline | None, slab_elements: int) -> "Slabs | None":
        plan = outline and outline.plan(slab_elements)
        return Slabs(whole, outline, plan, slab_elements) if outline and plan else None

    def stretches(self, slab: int) -> list[Stretch | None]:
        """Of the outputs."""
        return [self.plan.stretch(place, slab) for place in self.outline.outputs]

    def merged_outputs(self) -> list[int]:
        return [i for i, place in enumerate(self.outline.outputs) if self.merges[place] is not Merge.NONE]

    def evaluation(self, slab: int) -> Evaluation:
        whole, outline, fragment = self.whole, self.outline, self.whole.fragment
        shapes = [[*shape] for shape in outline.shapes]
        for place, shape in enumerate(shapes):
            if stretch := self.plan.stretch(place, slab):
                shape[stretch.axis] = stretch.length

        def cut(id: int, value: Any) -> Any:
            return (
                part_of(value, self.plan.stretch(outline.given[id], slab)) if id in outline.given else value
            )

        nodes = [self._resized(node, shapes) for node in fragment.nodes]
        constants = {id: cut(id, value) for id, value in fragment.constants.items()}
        inputs = [*map(cut, fragment.inputs, whole.inputs)]
        part = Evaluation(Fragment(fragment.inputs, nodes, fragment.outputs, constants), inputs, whole.stored)
        # An operand that was not cut may be large too.
        smaller = Slabs.of(part, replace(outline, shapes=shapes), self._slab_elements)
        part.sites.update(outline.sites)
        return Assembled(smaller) if smaller else part

    def _resized(self, node: Node, shapes: list[list[int]]) -> Node:
        places = self.outline.results.get(node.id)
        if not places:
            return node
        args, kwargs, dtypes, shape = [*node.args], {**node.kwargs}, node.dtypes, shapes[places[0]]
        for position, name in enumerate(node.op.defaults if shape != self.outline.shapes[places[0]] else ()):
            if name in _native.shape_arguments():
                is_given = position < len(args)
                holder: Any = args if is_given else kwargs
                key = position if is_given else name
                holder[key] = shape if isinstance(holder[key], list | tuple) else shape[0]
        if node.id in self.outline.on_floats:
            # With no dtype a partial result gets no rounding. The merged one does.
            partial = {i for i, place in enumerate(places) if self.merges[place] is not Merge.NONE}
            dtypes = tuple(None if i in partial else dtype for i, dtype in enumerate(dtypes))
        return replace(node, args=tuple(args), kwargs=kwargs, dtypes=dtypes)


class Assembled(Evaluation):
    """Runs slab by slab, and puts the outputs together. Those that are not `wanted` are None."""

    def __init__(self, slabs: Slabs, wanted: Collection[int] | None = None) -> None:
        super().__init__(slabs.whole.fragment, slabs.whole.inputs, slabs.whole.stored)
        self.sites = slabs.whole.sites
        self._slabs = slabs
        self._wanted = range(len(self.fragment.outputs)) if wanted is None else wanted

    def run(
        self,
        runner: Runner,
        adjust: Callable[[Node, Any], Any] | None = None,
        chosen: Mapping[int, torch.Tensor] | None = None,
    ) -> list[Any]:
        slabs, outline = self._slabs, self._slabs.outline
        wholes: list[Any] = [None] * len(outline.outputs)
        nodes = {node.id: node for node in self.fragment.nodes}
        for slab in range(slabs.plan.slabs):
            choices = {
                id: part_of(x, slabs.plan.stretch(outline.results[id][nodes[id].op.row.chosen], slab))
                for id, x in (chosen or {}).items()
            }
            values = slabs.evaluation(slab).run(runner, adjust, choices)
            for i in self._wanted:
                if isinstance(values[i], torch.Tensor):
                    wholes[i] = self._joined(wholes[i], values[i], outline.outputs[i], slab)
        return [self._rounded_once(runner, whole, i) for i, whole in enumerate(wholes)]

    def _joined(self, whole: torch.Tensor | None, part: torch.Tensor, place: int, slab: int) -> torch.Tensor:
        plan, merge = self._slabs.plan, self._slabs.merges[place]
        if stretch := plan.stretch(place, slab):
            whole = part.new_empty(self._slabs.outline.shapes[place]) if whole is None else whole
            part_of(whole, stretch).copy_(part)
            return whole
        part = part * plan.share(slab) if merge is Merge.MEAN else part
        return part if whole is None or merge is Merge.NONE else _MERGES[merge](whole, part)

    def _rounded_once(self, runner: Runner, value: torch.Tensor | None, i: int) -> torch.Tensor | None:
        outline, place = self._slabs.outline, self._slabs.outline.outputs[i]
        if value is None or self._slabs.merges[place] is Merge.NONE or not is_inexact(value.dtype):
            return value
        node = next(node for node in self.fragment.nodes if place in outline.results.get(node.id, ()))
        dtype = node.dtypes[outline.results[node.id].index(place)]  # None if it is itself only a part
        noise = dtype and runner.lane.on_output(self.sites[node.id], code_of(dtype), _DRAWS_AFTER_MERGING + i)
        return runner.oracle.widen(value, noise) if noise else value
