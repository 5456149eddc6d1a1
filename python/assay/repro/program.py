"""A candidate reproducer: a few calls and their inputs. Cutting one gives another."""

import operator
from collections.abc import Callable, Collection, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from assay import _native
from assay.adapter.ops import has_plain_storage
from assay.adapter.watcher import Args, Kwargs, Watcher
from assay.ir.copying import copies_keeping_aliases
from assay.ir.dtypes import is_narrow
from assay.ir.fragment import Fragment, Node, Ref, pick, run_node
from assay.ir.op import Op
from assay.ir.trees import dtypes_in, flatten, substitute, tensors_in
from assay.repro.symptom import Symptom


class _Dispatches(Watcher):
    def __init__(self) -> None:
        super().__init__()
        self.ops: list[Op] = []

    def call(self, op: Op, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self.ops.append(op)
        return op.target(*args, **kwargs)


def refs_in(*trees: Any) -> list[Ref]:
    return [leaf for leaf in flatten(trees) if isinstance(leaf, Ref)]


def _edited(node: Node, change: Callable[[Any], Any]) -> Node:
    return replace(node, args=substitute(node.args, change), kwargs=substitute(node.kwargs, change))


def tensors_of(node: Node, result: Any) -> dict[Ref, torch.Tensor]:
    if torch.is_tensor(result):
        return {Ref(node.id): result}
    return {Ref(node.id, i): item for i, item in enumerate(flatten(result)) if torch.is_tensor(item)}


def _likeness(tensor: torch.Tensor) -> torch.Tensor:
    if not has_plain_storage(tensor):
        return torch.empty(0, dtype=tensor.dtype, device="meta")
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")


@dataclass
class Program:
    fragment: Fragment
    inputs: list[torch.Tensor]
    device: str
    autocast: torch.dtype | None = None
    is_aten: bool = False  # its nodes are single ops, for which the audit has a tighter envelope
    second_opinion: bool = False
    build_model: Callable[[], torch.nn.Module] | None = None  # when its one call is the whole model
    weights: frozenset[int] = frozenset()  # the inputs that freezing or export would build into the code
    symptom: Symptom | None = None  # none if its results are simply compared with their fp64 values
    returns_tree: bool = False  # its output is somebody's object, whose tensors are the results
    # What `tidied` saw: the ops that each node dispatches, and a meta tensor like each value.
    dispatched: dict[int, list[Op]] = field(default_factory=dict)
    layouts: dict[Ref, torch.Tensor] = field(default_factory=dict)

    @staticmethod
    def of_calls(
        op: Op, calls: Sequence[tuple[Args, Kwargs]], device: str, symptom: Symptom | None = None
    ) -> "Program":
        """It has no outputs yet. Raises ValueError for a tensor that is not plain."""
        inputs = {id(x): x for x in tensors_in(calls)}
        if not all(map(has_plain_storage, inputs.values())):
            raise ValueError(f"an operand of {op.label} is not strided memory")
        refs = {key: Ref(i) for i, key in enumerate(inputs)}

        def refer(leaf: Any) -> Any:
            return None if isinstance(leaf, torch.Generator) else refs.get(id(leaf), leaf)

        nodes = [
            Node(i, op, args, kwargs, ())
            for i, (args, kwargs) in enumerate(substitute(calls, refer), len(refs))
        ]
        return Program(
            Fragment(list(range(len(refs))), nodes, []), [*inputs.values()], device, symptom=symptom
        )

    def arguments(self, inputs: Sequence[torch.Tensor] | None = None) -> tuple[Args, Kwargs]:
        """Of its only call."""
        (node,), values = self.fragment.nodes, self._by_id(self.inputs if inputs is None else inputs)
        args, kwargs = substitute((node.args, node.kwargs), lambda leaf: pick(values, leaf))
        return args, kwargs

    def returning(self, result: Any) -> "Program":
        """With the tensors of its last call as outputs, given a result of such a call."""
        nodes = [replace(node, dtypes=dtypes_in(result)) for node in self.fragment.nodes]
        return replace(self, fragment=Fragment(self.fragment.inputs, nodes, [*tensors_of(nodes[-1], result)]))

    @property
    def can_be_reduced(self) -> bool:
        return self.symptom is None or self.symptom.can_be_reduced

    @property
    def draws(self) -> bool:
        ops = (op for node in self.fragment.nodes for op in self.dispatched.get(node.id, ()))
        return bool(self.build_model) or any(op.is_random for op in ops)

    @property
    def is_narrow(self) -> bool:
        return bool(self.autocast) or any(is_narrow(x.dtype) for x in self.inputs)

    def is_view(self, node: Node) -> bool:
        return node.op.is_view or all(op.is_view for op in self.dispatched[node.id])

    def fresh_inputs(self) -> list[torch.Tensor]:
        with torch.no_grad():
            copies = copies_keeping_aliases(self.inputs)
        return [copy.requires_grad_(x.requires_grad) for copy, x in zip(copies, self.inputs, strict=True)]

    def _walk(self, values: dict[int, Any], step: Callable[[Node, dict[int, Any]], Any]) -> None:
        with torch.autocast(self.device, self.autocast) if self.autocast else nullcontext():
            self.fragment.walk(values, step)

    def _by_id(self, inputs: Sequence[Any]) -> dict[int, Any]:
        return dict(zip(self.fragment.inputs, inputs, strict=True)) | self.fragment.constants

    def edited(self, change: Callable[[Any], Any], **fields: Any) -> "Program":
        """With `change` applied to each argument and output."""
        nodes = [_edited(node, change) for node in self.fragment.nodes]
        fragment = replace(self.fragment, nodes=nodes, outputs=substitute(self.fragment.outputs, change))
        return replace(self, fragment=fragment, **fields)

    def runs(self, *, on_meta: bool = False) -> bool:
        """Whether eager accepts it. Meta tensors catch mismatched sizes that some kernels do not check."""
        inputs = [torch.empty_like(x, device="meta") for x in self.inputs] if on_meta else self.fresh_inputs()
        try:
            with torch.no_grad():
                self._walk(self._by_id(inputs), run_node)
        except Exception:
            return False
        has_outs = any(node.op.outs for node in self.fragment.nodes)  # one of a wrong shape is resized
        given = zip(inputs, self.inputs, strict=True)
        return not has_outs or all(x.shape == before.shape or not before.numel() for x, before in given)

    def tidied(self, inputs: Sequence[Any]) -> "Program":
        """With these inputs, sizes written in, items of tuples named directly, and only tensor calls."""
        given = self._by_id(inputs)
        tensors = {id: value for id, value in given.items() if torch.is_tensor(value)}
        meanings = given | {id: Ref(id) for id in tensors}
        tidy = replace(self, fragment=Fragment(list(tensors), [], []), inputs=list(tensors.values()))
        tidy.dispatched, tidy.layouts = {}, {Ref(id): _likeness(x) for id, x in tensors.items()}

        def meaning(leaf: Any) -> Any:
            if isinstance(leaf, slice):
                return slice(*map(meaning, (leaf.start, leaf.stop, leaf.step)))
            return meanings.get(leaf.id, leaf) if isinstance(leaf, Ref) else leaf

        def step(node: Node, values: dict[int, Any]) -> Any:
            with _Dispatches() as dispatches:
                result = run_node(
                    _edited(node, lambda leaf: meaning(leaf) if type(leaf) is slice else leaf), values
                )
            kept = replace(_edited(node, meaning), draws=())
            if not any(map(torch.is_tensor, flatten(result))) and not (result is None and kept.reads()):
                meanings[node.id] = result
            elif node.op.target is operator.getitem and node.args[0].id not in meanings:
                meanings[node.id] = Ref(node.args[0].id, node.args[1])
            else:
                meanings.update({node.id: Ref(node.id)} if torch.is_tensor(result) else {})
                tidy.fragment.nodes.append(kept)
                tidy.dispatched[node.id] = dispatches.ops
                tidy.layouts |= {ref: _likeness(x) for ref, x in tensors_of(node, result).items()}
                tidy.is_aten &= not node.draws
            return result

        self._walk(given | dict(zip(tensors, tidy.fresh_inputs(), strict=True)), step)
        tidy.fragment.outputs = refs_in(substitute(self.fragment.outputs, meaning))
        return tidy

    def graph_of(self, nodes: list[Node]) -> list[_native.GraphNode]:
        graph = []
        for node in nodes:
            ops = self.dispatched[node.id]
            names = [node.origin, *(op.name for op in (node.op, *ops))]
            result = self.layouts.get(Ref(node.id), self.layouts.get(Ref(node.id, 0)))
            heavy = [op.name for op in ops if not (op.is_view or op.is_pointwise or op.row.casts)]
            shape = () if result is None else result.shape
            graph.append(_native.GraphNode(names, *node.place, node.id, node.reads(), shape, heavy))
        return graph

    def cut(self, kept: Collection[int]) -> "Program":
        """Only these nodes. What they read of the others becomes an input, as it was when first read."""
        fragment = self.fragment
        inputs: dict[Ref, torch.Tensor] = {}
        storages: dict[torch.UntypedStorage, torch.UntypedStorage] = {}
        outputs: list[Ref] = []
        # What the rest of the program reads stays an output, so that it is stored and fused as it was.
        wanted = set(
            refs_in(fragment.outputs, [(n.args, n.kwargs) for n in fragment.nodes if n.id not in kept])
        )
        used = {id for node in fragment.nodes for id in node.reads()} | {ref.id for ref in fragment.outputs}

        def step(node: Node, values: dict[int, Any]) -> Any:
            if node.id not in kept:
                return run_node(node, values)
            for ref in refs_in(node.args, node.kwargs):
                if ref.id not in kept and ref not in inputs:
                    x = pick(values, ref)
                    if (storage := x.untyped_storage()) not in storages:
                        storages[storage] = storage.clone()
                    copy = x.new_empty(0).set_(storages[storage], x.storage_offset(), x.shape, x.stride())
                    inputs[ref] = copy.requires_grad_(x.requires_grad)
            result = run_node(node, values)
            outputs.extend(ref for ref in tensors_of(node, result) if ref in wanted or node.id not in used)
            return result

        self._walk(self._by_id(self.fresh_inputs()), step)
        renamed = {ref: Ref(-1 - i) for i, ref in enumerate(inputs)}
        piece = Fragment(
            [ref.id for ref in renamed.values()], [n for n in fragment.nodes if n.id in kept], outputs
        )
        constants = set(self.weights)
        for node in fragment.nodes:
            constants |= {node.id} if node.reads() and constants.issuperset(node.reads()) else set()
        weights = frozenset(ref.id for old, ref in renamed.items() if old.id in constants)
        return replace(self, fragment=piece, weights=weights).edited(
            lambda leaf: renamed.get(leaf, leaf) if isinstance(leaf, Ref) else leaf,
            inputs=list(inputs.values()),
            layouts=self.layouts | {ref: _likeness(inputs[old]) for old, ref in renamed.items()},
        )

    def pruned(self) -> "Program":
        """Without the nodes and inputs that no output needs."""
        fragment = self.fragment
        needed = {node.id for output in fragment.outputs for node in fragment.behind(output)}
        live = replace(fragment, nodes=[node for node in fragment.nodes if node.id in needed])
        return replace(self, fragment=live).tidied(self.inputs).cut(needed)

    def in_float32(self) -> "Program":
        def widen(leaf: Any) -> Any:
            return torch.float32 if leaf is torch.float16 or leaf is torch.bfloat16 else leaf

        inputs = [x.detach().to(widen(x.dtype)).requires_grad_(x.requires_grad) for x in self.inputs]
        return self.edited(widen, inputs=inputs, autocast=None)
