"""FX graphs as fragments, which no later pass can change."""

import contextlib
import itertools
import operator
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import sympy
import torch
from torch import fx

from assay.adapter import packed
from assay.adapter.ops import op_of
from assay.ir.fragment import Fragment, Node, Place, Ref, run_node
from assay.ir.op import Op, Role
from assay.ir.tensors import lay_out
from assay.ir.trees import dtypes_in, flatten, substitute

aten = torch.ops.aten
_LIBRARIES = (Path(torch.__file__).parent, Path(__file__).parents[1], Path(contextlib.__file__))
_FRAME = re.compile(r'File "([^"]+)", line (\d+)')
_ROOT = re.compile(r"^L\['args'\]\[\d+\]|^[LG]\['\w+'\]")
_MODULE_STEP = re.compile(r"\._modules\['([^']+)'\]|\[(\d+)\]")
# A pass may have changed the strides that these were traced with.
_RESHAPES = {aten.view.default: aten.reshape.default, aten._unsafe_view.default: aten.reshape.default}


@cache
def is_library_file(filename: str) -> bool:
    """Whether the file is generated, PyTorch's or Assay's own, and so not where a user would look."""
    return filename.startswith("<") or any(map(Path(filename).is_relative_to, _LIBRARIES))


@cache
def _place(path: str, stack_trace: str) -> Place:
    frames = [frame for frame in _FRAME.findall(stack_trace) if not is_library_file(frame[0])]
    module = _MODULE_STEP.sub(lambda step: f".{step[1] or step[2]}", _ROOT.sub("", path)).lstrip(".")
    return Place(module, f"{Path(frames[-1][0]).name}:{frames[-1][1]}" if frames else "")


def place_of(node: fx.Node) -> Place:
    modules = node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack")
    path = next(reversed(modules.values()))[0] if modules else ""
    return _place(path, node.meta.get("stack_trace") or "")


def evaluate_size(expression: sympy.Expr, symbols: dict[sympy.Symbol, int]) -> int:
    return int(expression.xreplace({symbol: sympy.Integer(value) for symbol, value in symbols.items()}))


Row = tuple[fx.Node, Any, Any, Any]


def rows_of(nodes: Iterable[fx.Node]) -> list[Row]:
    return [(node, node.target, node.args, node.kwargs) for node in nodes]


def _body_of(
    target: Any, args: Any, kwargs: Any, attributes: dict[fx.Node, Any]
) -> tuple[list[Row], dict[fx.Node, Any]] | None:
    """For a node that only wraps or fuses other nodes: those nodes, and what their operands now are."""
    if op_of(target).role is Role.ORDERS:
        rows = rows_of(attributes[args[1]].graph.nodes)
        calls = [row for row in rows if row[0].op == "call_function"]
        inputs = [row[0] for row in rows if row[0].op == "placeholder"]
        return (calls, dict(zip(inputs, args[2:], strict=True))) if len(calls) == 1 else None
    match = target.args[0] if isinstance(target, partial) and target.args else None
    if match is None or not hasattr(match, "assay_rows"):
        return None
    pairs = zip(flatten((match.args, match.kwargs)), flatten((args, kwargs)), strict=True)
    return match.assay_rows, {then: now for then, now in pairs if isinstance(then, fx.Node)}


def _viewed_by(node: fx.Node) -> fx.Node | None:
    """The node that this one is a view of, in the same dtype."""
    source = node.args[0] if callable(node.target) and op_of(node.target).is_view else None
    is_alike = isinstance(source, fx.Node) and source.meta["val"].dtype == node.meta["val"].dtype
    return source if is_alike and isinstance(source, fx.Node) else None


def _cone_of(result: fx.Node) -> list[fx.Node]:
    found, pending = {result}, [result]
    while pending:
        reads = set(pending.pop().all_input_nodes) - found
        found |= reads
        pending += reads
    return sorted(found)


class Fold(NamedTuple):
    """A constant that freezing computed, and the nodes that it stands for."""

    constant: torch.Tensor
    recipe: "Snapshot"

    @property
    def is_packed(self) -> bool:
        return any(packed.packs_first(row[1]) or packed.packs_each(row[1]) for row in self.recipe.rows)

    def fragment(self) -> Fragment:
        """From the constants that it was really computed from."""
        fragment = Converter(self.recipe).fragment

        def annotate(node: Node, values: dict[int, Any]) -> Any:
            result = run_node(node, values)
            node.dtypes = dtypes_in(result)  # which a pass need not record for nodes that it means to fold
            return result

        fragment.walk(dict(fragment.constants), annotate)
        return fragment


def folds_in(module: fx.GraphModule) -> dict[int, Fold]:
    """By the id of the constant."""
    folds: dict[int, Fold] = module.meta.setdefault("assay_folds", {})
    return folds


class Snapshot:
    """A graph at one moment of its compilation. Taking one is cheap: most are never converted."""

    def __init__(self, module: fx.GraphModule, result: fx.Node | None = None) -> None:
        """With `result`, only that node and those behind it."""
        self.rows = rows_of(_cone_of(result) if result else module.graph.nodes)
        self.result = result
        self.attributes = {
            node: operator.attrgetter(target)(module)
            for node, target, _, _ in self.rows
            if node.op == "get_attr"
        }
        # A later pass may edit one of these in place.
        self.subgraphs = {
            node: Snapshot(x) for node, x in self.attributes.items() if isinstance(x, fx.GraphModule)
        }
        self.input_names = [row[0].name for row in self.rows if row[0].op == "placeholder"]
        self.folds: dict[int, Fold] = module.meta.get("assay_folds", {})
        # AOTInductor keeps the buffers that a graph writes to as attributes.
        self.state: list[str] = sorted(module.meta.get("mutated_named_buffers", ()))

    def is_like(self, other: "Snapshot") -> bool:
        mine, theirs = (itertools.chain(*one.rows, one.attributes.values()) for one in (self, other))
        is_alike = len(self.rows) == len(other.rows) and all(map(operator.is_, mine, theirs))
        return is_alike and all(map(Snapshot.is_like, self.subgraphs.values(), other.subgraphs.values()))

    def folds_behind(self) -> list[Fold]:
        """Each comes after those that it was computed from."""
        folds = [self.folds[id(value)] for value in self.attributes.values() if id(value) in self.folds]
        every = (one for fold in folds for one in (*fold.recipe.folds_behind(), fold))
        return list({id(fold): fold for fold in every}.values())

    @cached_property
    def fragment(self) -> Fragment:
        return Converter(self, unfolds=True).fragment


class Converter:
    def __init__(
        self,
        snapshot: Snapshot,
        *,
        unrolls: bool = False,
        unfolds: bool = False,
        new_id: Callable[[], int] | None = None,
    ) -> None:
        """With `unrolls`, a foreach op becomes one node for each tensor, which can be computed alone.

        With `unfolds`, a folded constant is computed again, so that in fp64 it has none of its rounding.
        """
        self._unrolls, self._unfolds = unrolls, unfolds
        self._subgraphs = snapshot.subgraphs
        self._unrolled: dict[Ref, list[Ref]] = {}
        self._packed: dict[fx.Node, Any] = {}  # what each node packs
        self.ids: dict[fx.Node, int] = {}
        self.library_parts: dict[fx.Node, int] = {}  # of a node whose bias a later kernel may add
        self.input_dtypes: dict[int, torch.dtype] = {}
        self.new_id: Callable[[], int] = new_id or itertools.count().__next__
        self.fragment = Fragment([], [], [])
        self._attributes, self._folds = snapshot.attributes, snapshot.folds
        self._symbols: dict[sympy.Symbol, Ref] = {}
        state = {name: self.new_id() for name in snapshot.state}
        for node, target, args, kwargs in snapshot.rows:
            self.ids[node] = self.new_id()
            if node.op == "placeholder":
                self._add_input(node)
            elif node.op == "get_attr" and target in state:
                self.ids[node] = state[target]
                self.input_dtypes[state[target]] = snapshot.attributes[node].dtype
            elif node.op == "get_attr":
                self._add_constant(node, snapshot.attributes[node])
            elif node.op == "output":
                self.fragment.outputs = list(flatten(self._refer(args[0])))
                kinds = (kind for kind in (list, tuple) if isinstance(args[0], kind))
                self.fragment.packs = next(kinds, operator.itemgetter(0))
            else:
                self._add_call(node, target, args, kwargs)
        if snapshot.result:
            self.fragment.outputs = [Ref(self.ids[snapshot.result])]
        else:
            self.fragment.inputs += state.values()

    def _add_constant(self, node: fx.Node, value: Any) -> None:
        fold = self._folds.get(id(value))
        if fold and (self._unfolds or fold.is_packed):
            recipe = Converter(fold.recipe, unfolds=self._unfolds, new_id=self.new_id)
            self.fragment.nodes += recipe.fragment.nodes
            self.fragment.constants |= recipe.fragment.constants
            self.input_dtypes |= recipe.input_dtypes
            self.ids[node] = recipe.fragment.outputs[0].id
            return
        subgraph = self._subgraphs.get(node)
        self.fragment.constants[self.ids[node]] = subgraph.fragment if subgraph else value
        if isinstance(value, torch.Tensor):
            self.input_dtypes[self.ids[node]] = value.dtype

    def _add_unpacked(self, node: fx.Node, target: Any, args: Any) -> bool:
        """Whether the node packs weights or reads packed ones, and now stands for plain ops."""
        if packed.packs_first(target) or packed.packs_each(target):
            self.ids[node], self._packed[node] = self.ids[args[0]], args
            return True
        if target is operator.getitem and args[0] in self._packed:
            self.ids[node] = self.ids[self._packed[args[0]][args[1]]]
            return True
        meaning = packed.meaning_of(target, args)
        if meaning is None or getattr(self.fragment.constants.get(self.ids[args[1]]), "is_mkldnn", False):
            return False  # nothing says what that weight was packed from
        value, origin = node.meta["val"], node.meta.get("original_aten")

        def add(step: Any, *operands: Any) -> Ref:
            op, id = op_of(step), self.new_id()
            label = op_of(origin).label if origin else ""
            self.fragment.nodes.append(Node(id, op, operands, {}, (value.dtype,), label, place_of(node)))
            if not op.is_view:
                self.library_parts.setdefault(node, id)
            return Ref(id)

        shape = [self._size(size, self.new_id()) for size in value.shape]
        steps = packed.Steps(add, [-1 if size is None else size for size in shape])
        self.ids[node] = meaning(steps, *self._refer(args)).id
        return True

    def _add_input(self, node: fx.Node) -> None:
        self.fragment.inputs.append(self.ids[node])
        value = node.meta.get("val")
        if isinstance(value, torch.Tensor):
            self.input_dtypes[self.ids[node]] = value.dtype
        if isinstance(value, torch.SymInt) and isinstance(value.node.expr, sympy.Symbol):
            self._symbols[value.node.expr] = Ref(self.ids[node])

    def _refer(self, tree: Any) -> Any:
        return substitute(tree, lambda leaf: Ref(self.ids[leaf]) if isinstance(leaf, fx.Node) else leaf)

    def _size(self, size: Any, id: int) -> Any:
        """A size in terms of the graph's inputs, so that it depends on no tensor. None if it cannot be."""
        if not isinstance(size, torch.SymInt):
            return size
        expression = size.node.expr
        if not expression.free_symbols <= self._symbols.keys():
            return None
        symbols = {symbol: self._symbols[symbol] for symbol in expression.free_symbols}
        self.fragment.nodes.append(Node(id, op_of(evaluate_size), (expression, symbols), {}, (None,)))
        return Ref(id)

    def _add_call(self, node: fx.Node, target: Any, fx_args: Any, fx_kwargs: Any) -> None:
        if body := _body_of(target, fx_args, fx_kwargs, self._attributes):
            self._inline(node, *body)
            return
        if self._add_unpacked(node, target, fx_args):
            return
        id, value = self.ids[node], node.meta.get("val")
        op = op_of(_RESHAPES.get(target, target))
        if op.role is Role.MEASURES and isinstance(value, torch.SymInt) and self._size(value, id):
            return
        args, kwargs = self._refer((fx_args, fx_kwargs))
        if op.row.addresses_storage:
            args, kwargs = self._addressing(op, fx_args[0], args, kwargs)
        if value is None:
            # Some passes leave a node with several results unannotated.
            picked: dict[Any, Any] = {
                user.args[1]: user.meta.get("val") for user in node.users if user.target is operator.getitem
            }
            value = [picked.get(i) for i in range(max(picked, default=0) + 1)]
        origin = node.meta.get("original_aten")
        label = op_of(origin).label if origin else ""
        if target is operator.getitem and args[0] in self._unrolled:
            args = (self._unrolled[args[0]][args[1]], 0)
        whole = Node(id, op, args, kwargs, dtypes_in(value), label, place_of(node))
        if op.is_higher_order:
            whole.overwritten = self._written_by_subgraphs(args)
        is_unrollable = op.row.foreach and not any(isinstance(arg, Ref) for arg in args[2:])
        self.fragment.nodes += self._unroll(whole) if self._unrolls and is_unrollable else [whole]

    def _written_by_subgraphs(self, args: Any) -> tuple[int, ...]:
        """A subgraph's inputs are the last of its op's arguments."""
        leaves, positions = list(flatten(args)), set()
        for leaf in leaves:
            body = self.fragment.constants.get(leaf.id) if isinstance(leaf, Ref) else None
            if isinstance(body, Fragment):
                written = {ref.id for node in body.nodes for ref in node.written()}
                positions |= {
                    i for i, id in enumerate(body.inputs, len(leaves) - len(body.inputs)) if id in written
                }
        return tuple(sorted(positions))

    def _unroll(self, whole: Node) -> list[Node]:
        parts = [
            replace(
                whole,
                id=self.new_id(),
                args=tuple(arg[i : i + 1] if isinstance(arg, list) else arg for arg in whole.args),
                dtypes=whole.dtypes[i : i + 1],
            )
            for i in range(next(len(arg) for arg in whole.args if isinstance(arg, list)))
        ]
        self._unrolled[Ref(whole.id)] = [Ref(part.id) for part in parts]
        return parts

    def _inline(self, node: fx.Node, rows: list[Row], operands: dict[fx.Node, Any]) -> None:
        """Adds the nodes that `node` stands for. The last of them takes its place."""
        for row in rows:
            inner = node if row is rows[-1] else row[0]
            self.ids.setdefault(inner, self.new_id())
            args, kwargs = substitute(row[2:], lambda x: operands.get(x, x) if isinstance(x, fx.Node) else x)
            self._add_call(inner, row[1], args, kwargs)

    def _addressing(self, op: Op, source: fx.Node, args: Any, kwargs: Any) -> tuple[Any, Any]:
        """A window on a view may see all that the view was cut from, so it is put on that instead."""
        root = source
        while op.is_view and (viewed := _viewed_by(root)):
            root = viewed
        named = op.bind(args, kwargs)
        offset = named["storage_offset"]
        if root is source or (
            offset is None
            and (offset := self._size(source.meta["val"].storage_offset(), self.new_id())) is None
        ):
            return (self._laid_out(source), *args[1:]), kwargs
        return (self._laid_out(root), named["size"], named["stride"], offset), {}

    def _laid_out(self, source: fx.Node) -> Ref:
        value, ref = source.meta["val"], Ref(self.ids[source])
        strides = [self._size(stride, self.new_id()) for stride in value.stride()]
        if None in strides:
            return ref
        self.fragment.nodes.append(Node(self.new_id(), op_of(lay_out), (ref, strides), {}, (value.dtype,)))
        return Ref(self.fragment.nodes[-1].id)
