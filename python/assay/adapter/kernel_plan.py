"""A final graph, reshaped so that as many of its buffers as possible hold exactly one node's value."""

import operator
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from assay import _native
from assay.adapter.ops import op_of
from assay.ir.fragment import Fragment, Node, Place, Ref
from assay.ir.op import Kind, Role
from assay.ir.tensors import lay_out
from assay.ir.trees import flatten, substitute

aten = torch.ops.aten


@dataclass
class Step:
    """One loop nest or library call. See `judge::Step`."""

    launch: int = -1
    probe: int = 0
    observes: list[int] = field(default_factory=list)
    feeds: list[int] = field(default_factory=list)
    escapes: bool = False
    loads: list[int] = field(default_factory=list)


@dataclass
class Launch:
    name: str
    is_library: bool
    bodies: list[int] = field(default_factory=list)  # for control flow: the numbers of their plans


@dataclass
class HandWritten:
    """A probe that shows the arguments of a hand-written kernel, and no node."""

    kwargs: dict[str, Any]  # of its node. A reference is the position of one of the values shown.
    place: Place
    has_run: bool


@dataclass
class KernelCheck:
    fragment: Fragment
    launches: list[int]
    own_launch: int
    releases: list[int]


@dataclass
class KernelPlan:
    launches: list[Launch]
    probes: list[tuple[list[int], list[KernelCheck]]]  # the nodes each shows, and the checks that then run
    inputs: list[int]  # of the graph
    overwritten: set[int]  # inputs that the graph changes, or whose memory it reuses
    unreachable: set[int]  # launches
    uncounted: set[int]  # launches that only draw random numbers, or are judged against their own source
    handwritten: dict[int, HandWritten] = field(default_factory=dict)  # by probe


def _picks(node: Node) -> bool:
    return node.op.target is operator.getitem


def _only_draws(node: Node) -> bool:
    if node.op.role is Role.WRAPS_DRAW:
        wrapped = next(filter(callable, node.args))
        return op_of(wrapped).row.kind is not Kind.ATTENTION
    return node.op.role is Role.DRAWS


def _draw_launches(steps: list[Step], targets: list[list[int]]) -> set[int]:
    """Those that only draw random numbers, or prepare the memory for a draw."""
    is_draw = [False] * len(steps)
    for i, step in reversed(list(enumerate(steps))):
        is_used = bool(step.observes or step.feeds)
        is_draw[i] = is_used and not targets[i] and all(is_draw[reader] for reader in step.feeds)
    working = {step.launch for step, draws in zip(steps, is_draw, strict=True) if not draws}
    return {step.launch for step in steps} - working - {-1}


class KernelGraph:
    def __init__(self, fragment: Fragment, first_free_id: int, input_dtypes: dict[int, torch.dtype]) -> None:
        self.fragment = fragment
        self.nodes = {node.id: node for node in fragment.nodes}
        self._input_dtypes = input_dtypes
        self._free_id = first_free_id
        self._last = [-1, *fragment.inputs, *fragment.constants, *self.nodes][-1]
        self._inserted: dict[int, list[Node]] = defaultdict(list)  # by the node that they follow
        self._redirects: dict[int | None, dict[int, int]] = defaultdict(dict)  # by consumer; None for all
        self._roots: dict[int, int] = {}
        self._writers: dict[int, list[int]] = defaultdict(list)
        self.drawn: set[int] = set()
        for node in fragment.nodes:
            self._trace_storage(node)
            self._trace_draws(node)
        # A mutated storage can be observed only in its final state, for which a node is added.
        self.settled = {root: self._settle(root) for root in self._writers}
        # The scheduler does not know when a subgraph writes to these, so no probe could wait for that.
        self.left_by_subgraph = {
            root for root, ids in self._writers.items() if self.nodes[ids[-1]].overwritten
        }

    def root_of(self, id: int) -> int:
        return self._roots.get(id, id)

    def is_unset(self, copy: int) -> bool:
        """Whether the node copies memory that nothing has written yet."""
        root, order = self.root_of(self.nodes[copy].reads()[0]), [node.id for node in self.fragment.nodes]
        is_written = not set(self._writers.get(root, ())).isdisjoint(order[: order.index(copy)])
        return root in self.nodes and self.nodes[root].op.is_allocator and not is_written

    def _trace_storage(self, node: Node) -> None:
        written = [ref for ref in node.written() if isinstance(ref, Ref)]
        for ref in written:
            self._writers[self.root_of(ref.id)].append(node.id)
        source = next((leaf for leaf in flatten(node.args) if isinstance(leaf, Ref)), None)
        if source is None:
            return
        parent = self.nodes.get(source.id)
        if _picks(node) and parent and parent.op.row.foreach and source.id in self._roots:
            self._roots[node.id] = self.root_of(parent.args[0][node.args[1]].id)
        elif _picks(node):
            if source.id in self._roots:
                self._roots[node.id] = self._roots[source.id]
        elif node.op.is_view or node.op.target is lay_out or (written and node.op.row.in_place):
            self._roots[node.id] = self.root_of(source.id)

    def _is_recomputable(self, node: Node | None) -> bool:
        """Whether it is a 16-bit value, or a wider copy of one, that a kernel may compute again unrounded."""
        if node is None or node.op.row.copies:
            return False
        return node.rounds_elements or (
            node.is_cast and self._is_recomputable(self.nodes.get(node.reads()[0]))
        )

    def _trace_draws(self, node: Node) -> None:
        parent = self.nodes.get(node.args[0].id) if _picks(node) else None
        if _only_draws(node) or node.op.is_allocator or (parent and parent.id in self.drawn):
            self.drawn.add(node.id)
        elif parent and node.args[1] in parent.op.row.drawn:
            self.drawn.add(node.id)
            parent.draws += (Ref(node.id),)
        elif parent and node.args[1] in parent.op.row.scratch:
            self.drawn.add(node.id)

    def _insert(self, after: int, like: int, target: Callable[..., Any], args: tuple[Any, ...]) -> Node:
        self._free_id += 1
        model = self.nodes.get(like)
        node = Node(
            self._free_id,
            op_of(target),
            args,
            {},
            model.dtypes[:1] if model else (self._input_dtypes.get(like),),
        )
        if model:
            node.origin, node.place = model.origin or model.label, model.place
        self._inserted[after].append(node)
        self.nodes[node.id] = node
        return node

    def _settle(self, root: int) -> int:
        return self._insert(self._writers[root][-1], root, aten.alias.default, (Ref(root),)).id

    def add_copy(self, source: int, consumer: int | None) -> int:
        """A node for a second buffer with the value of `source`, which `consumer` (or every one) reads."""
        copy = self._insert(source, source, aten.clone.default, (Ref(source),))
        copy.origin = ""
        self._redirects[consumer][source] = copy.id
        return copy.id

    def add_result_copy(self, source: int) -> int:
        """A node for a copy that only leaves the graph, made after any write to `source`."""
        copy = self._insert(self._last, source, aten.clone.default, (Ref(source),))
        copy.origin = ""
        return copy.id

    def split_bias(self, id: int, rank: int) -> int:
        """Leaves the convolution without its bias, and gives the node that adds it."""
        node = self.nodes[id]
        bias = self._insert(id, id, aten.reshape.default, (node.args[2], [-1] + [1] * (rank - 2)))
        total = self._insert(id, id, aten.add.Tensor, (Ref(id), Ref(bias.id)))
        node.args = (*node.args[:2], None, *node.args[3:])
        self._redirects[None][id] = total.id
        self._redirects[bias.id] = self._redirects[id]  # a copy of the bias is made for the convolution
        return total.id

    def _in_order(self, ids: Iterable[int]) -> Iterable[int]:
        for id in ids:
            yield id
            yield from self._in_order([node.id for node in self._inserted.get(id, ())])

    def _rewired(self) -> Iterable[tuple[int, Node | None, list[int]]]:
        """Each value in order, with what it reads: its arguments, and whatever wrote into them before."""
        fragment = self.fragment
        current: dict[int, int] = {}  # where a value is now best read from
        replaced_by = {new: old for old, new in self._redirects[None].items()}
        settles = {new: root for root, new in self.settled.items()}
        written: dict[int, list[int]] = defaultdict(list)
        writes: dict[int, list[int]] = defaultdict(list)
        for root, writers in self._writers.items():
            for writer in writers:
                writes[writer].append(root)
        for id in self._in_order(
            [*fragment.inputs, *fragment.constants, *(node.id for node in fragment.nodes)]
        ):
            node = self.nodes.get(id)
            if node is None:
                yield id, None, []
                continue

            def redirect(leaf: object, own: dict[int, int] = self._redirects.get(id, {})) -> object:  # noqa: B008
                if not isinstance(leaf, Ref):
                    return leaf
                target = own.get(leaf.id, leaf.id)
                while target in current:
                    target = current[target]
                return Ref(target)

            args, kwargs = substitute((node.args, node.kwargs), redirect)
            node = replace(node, args=args, kwargs=kwargs)
            reads = node.reads()
            yield (
                id,
                node,
                reads + [writer for read in reads for writer in written.get(self.root_of(read), ())],
            )
            for root in writes.get(id, ()):
                written[root].append(id)
            if id in replaced_by:
                current[replaced_by[id]] = id
            if id in settles:
                root = settles[id]
                in_place = [w for w in self._writers[root] if self.nodes[w].args[0] == Ref(root)]
                current.update(
                    dict.fromkeys([root, *(w for w in in_place if self._roots.get(w) == root)], id)
                )

    def plan(
        self, launches: list[Launch], steps: list[Step], probes: list[list[int]], donated: set[int]
    ) -> KernelPlan:
        ids, nodes, reads = zip(*self._rewired(), strict=True)
        position = {id: i for i, id in enumerate(ids)}
        shown = {id: number for number, probe in enumerate(probes) for id in probe}
        given = [
            node is None or (id in self.drawn and id in shown) for id, node in zip(ids, nodes, strict=True)
        ]
        targets = [[id for id in step.observes if id not in self.drawn] for step in steps]
        draws = _draw_launches(steps, targets)

        def positions(some: list[int]) -> list[int]:
            return [position[id] for id in some]

        native = _native.plan_kernel_checks(
            [
                _native.PlanNode(positions(read), known, self._is_recomputable(node), shown.get(id, -1))
                for id, node, read, known in zip(ids, nodes, reads, given, strict=True)
            ],
            [
                _native.PlanStep(
                    step.launch, step.probe, positions(own), step.feeds, step.escapes, positions(step.loads)
                )
                for step, own in zip(steps, targets, strict=True)
            ],
        )
        plan = KernelPlan(
            launches,
            [(probe, []) for probe in probes],
            self.fragment.inputs,
            donated | (self._writers.keys() & set(self.fragment.inputs)),
            set(native.unreachable) - draws,
            draws,
        )
        constants = self.fragment.constants
        for check in native.checks:
            inputs, step = [ids[i] for i in check.inputs], steps[check.step]
            fragment = Fragment(
                [id for id in inputs if id not in constants],
                [nodes[i] for i in check.nodes],
                [Ref(id) for id in targets[check.step]],
                {id: constants[id] for id in inputs if id in constants},
            )
            releases = [ids[i] for i in check.releases]
            plan.probes[step.probe][1].append(KernelCheck(fragment, check.launches, step.launch, releases))
        return plan
