"""A piece of a program as plain data: one eager op, the nodes behind one kernel, or a whole graph."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import torch

from assay.ir.dtypes import is_narrow
from assay.ir.op import Op
from assay.ir.trees import flatten, substitute


@dataclass(frozen=True, slots=True)
class Ref:
    """An input or a node's result; with `item`, one of the node's flattened results."""

    id: int
    item: int | None = None

    def __repr__(self) -> str:
        return f"v{self.id}" if self.item is None else f"v{self.id}[{self.item}]"


class Place(NamedTuple):
    """Where in the user's model something happens."""

    module: str = ""
    source: str = ""


@dataclass(slots=True)
class Node:
    id: int
    op: Op
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    dtypes: tuple[torch.dtype | None, ...]  # of its flattened results, as the real program has them
    origin: str = ""  # the op of the user's program that it came from
    place: Place = field(default_factory=Place)
    draws: tuple[Ref, ...] = ()  # what a random op really drew
    overwritten: tuple[int, ...] = ()  # positions among its flattened arguments that its subgraphs write to

    @property
    def label(self) -> str:
        if self.is_cast:
            return "aten._to_copy"  # most decompositions hold casts, and a faulty cast is not their fault
        is_step_of_origin = self.origin and not self.op.label.startswith("aten.")
        return self.origin if is_step_of_origin else self.op.label

    @property
    def is_cast(self) -> bool:
        return self.op.row.casts

    @property
    def rounds_elements(self) -> bool:
        """Whether it gives a 16-bit result element by element, which a fused kernel may leave unrounded."""
        return (self.is_cast or self.op.is_pointwise) and is_narrow(next(iter(self.dtypes), None))

    @property
    def computes(self) -> bool:
        op = self.op
        return (
            op.is_dispatched or op.is_higher_order or op.is_lowering or bool(op.reference)
        ) and not op.is_view

    @property
    def can_be_at_fault(self) -> bool:
        """Most views only change an index, but one that addresses storage needs a whole layout kept."""
        return self.computes or self.op.row.addresses_storage

    def written(self) -> list[Any]:
        if not self.overwritten:
            return self.op.written(self.args, self.kwargs)
        leaves = list(flatten(self.args))
        return [leaves[position] for position in self.overwritten]

    def reads(self) -> list[int]:
        return [ref.id for ref in flatten((self.args, self.kwargs, self.draws)) if isinstance(ref, Ref)]


def pick(values: dict[int, Any], leaf: Any) -> Any:
    if not isinstance(leaf, Ref):
        return leaf
    return values[leaf.id] if leaf.item is None else list(flatten(values[leaf.id]))[leaf.item]


@dataclass
class Fragment:
    inputs: list[int]
    nodes: list[Node]
    outputs: list[Any]  # references, or plain values
    constants: dict[int, Any] = field(default_factory=dict)
    packs: Callable[[list[Any]], Any] = tuple  # its outputs, as a subgraph returns them

    @cached_property
    def expiries(self) -> list[list[int]]:
        """For each node, the values that nothing needs after it."""
        last_use = {read: i for i, node in enumerate(self.nodes) for read in (node.id, *node.reads())}
        for output in flatten(self.outputs):
            if isinstance(output, Ref):
                last_use.pop(output.id, None)
        expiries: list[list[int]] = [[] for _ in self.nodes]
        for value, i in last_use.items():
            expiries[i].append(value)
        return expiries

    def walk(self, values: dict[int, Any], step: Callable[[Node, dict[int, Any]], Any]) -> None:
        """Fills `values` with `step` of each node, keeping only what is still needed."""
        for node, expired in zip(self.nodes, self.expiries, strict=True):
            values[node.id] = step(node, values)
            for value in expired:
                values.pop(value, None)

    def run(self, inputs: Sequence[Any], announce: Callable[[Node], None] = lambda node: None) -> list[Any]:
        """Runs the real ops, eagerly."""
        return self.run_on(dict(zip(self.inputs, inputs, strict=True)), announce)

    def call(self, announce: Callable[[Node], None], *operands: Any) -> Any:
        return self.packs(self.run(operands, announce))

    def run_on(self, values: dict[int, Any], announce: Callable[[Node], None]) -> list[Any]:
        values.update(self.constants)
        self.walk(values, lambda node, known: run_node(node, known, announce))
        return [substitute(output, lambda leaf: pick(values, leaf)) for output in self.outputs]

    def behind(self, output: Ref) -> list[Node]:
        """The nodes that one output depends on."""
        needed, nodes = {output.id}, []
        views = {node.id for node in self.nodes if node.op.is_view}  # a write through one may reach anything
        for node in reversed(self.nodes):
            writes = any(ref.id in needed or ref.id in views for ref in node.written())
            if node.id in needed or writes:
                needed.update(node.reads())
                nodes.append(node)
        return nodes[::-1]

    def labels(self) -> list[str]:
        return list(dict.fromkeys(node.label for node in self.nodes if node.can_be_at_fault))


def run_node(node: Node, values: dict[int, Any], announce: Callable[[Node], None] = lambda node: None) -> Any:
    def resolve(leaf: Any) -> Any:
        value = pick(values, leaf)
        return partial(value.call, announce) if isinstance(value, Fragment) else value

    announce(node)
    args, kwargs = substitute((node.args, node.kwargs), resolve)
    return call_as_graph_means(node.op, node.op.target, args, kwargs)


def _overlap(target: Any, source: Any) -> bool:
    are_strided = all(isinstance(x, torch.Tensor) and x.layout == torch.strided for x in (target, source))
    return are_strided and target.untyped_storage() is source.untyped_storage()


def call_as_graph_means(
    op: Op, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Final graphs use two things that eager lacks: overlapping writes, and results of foreach updates."""
    row = op.row
    if row.copies_into or (row.in_place and op.takes_indices):
        args = (args[0], *(x.clone() if _overlap(args[0], x) else x for x in args[1:]))
    if function is torch.ops.prims.convert_element_type.default:
        return args[0].to(*args[1:], **kwargs, copy=True)  # the same, without a slow layer of Python
    result = function(*args, **kwargs)
    return args[0] if result is None and op.row.foreach else result
