"""Changes to a program that keep it in one piece, where cutting an op out would leave two kernels."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import torch

from assay import _native
from assay.adapter.ops import op_of
from assay.ir.fragment import Node, Ref, pick, run_node
from assay.ir.tensors import lay_out
from assay.repro.program import Program, refs_in

aten = torch.ops.aten
Call = tuple[Callable[..., Any], tuple[Any, ...]]  # a function, and its arguments after the tensor


def _rerouted(program: Program, old: Ref, source: Ref, calls: Sequence[Call] = ()) -> Program:
    """What read `old` now reads `source`, passed through the calls."""
    nodes = program.fragment.nodes
    after = next(i for i, node in enumerate(nodes) if node.id == old.id) + 1
    first_free = max(program.fragment.inputs + [node.id for node in nodes]) + 1
    dtypes = (program.layouts[old].dtype,)
    added = []
    for id, (function, arguments) in enumerate(calls, first_free):
        added.append(Node(id, op_of(function), (source, *arguments), {}, dtypes))
        source = Ref(id)
    changed = program.edited(lambda leaf: source if isinstance(leaf, Ref) and leaf == old else leaf)
    changed.fragment.nodes[after:after] = added
    return changed


def with_output_strides(program: Program, strides: Sequence[Sequence[int] | None]) -> Program | None:
    """A compiled program returns eager's strides, but inside a model its kernels choose their own.

    None if every output already has the given ones.
    """
    changed = program
    for ref, wanted in zip(program.fragment.outputs, strides, strict=False):
        value = program.layouts[ref]
        if not wanted or 0 in wanted or ref.id in program.fragment.inputs:
            continue
        if any(n > 1 and old != new for n, old, new in zip(value.shape, value.stride(), wanted, strict=True)):
            changed = _rerouted(changed, ref, ref, [(lay_out, (list(wanted),))])
    return None if changed is program else changed.tidied(program.inputs)


def _view_chains(program: Program) -> Iterator[tuple[Ref, list[Node], Ref]]:
    """Each run of several views that nothing else reads, with its source and its result. Longest first."""
    fragment = program.fragment
    views = {node.id: node for node in fragment.nodes if program.is_view(node) and len(node.reads()) == 1}
    read = refs_in([(node.args, node.kwargs) for node in fragment.nodes], fragment.outputs)
    readers = Counter(ref.id for ref in read)
    chains = []
    for result in dict.fromkeys(read):
        chain: list[Node] = []
        source = result
        while source.id in views and readers[source.id] == 1:
            chain.insert(0, views[source.id])
            (source,) = refs_in(chain[0].args, chain[0].kwargs)
            chains.append((source, list(chain), result))
    yield from sorted((one for one in chains if len(one[1]) > 1), key=lambda one: -len(one[1]))


def _merged(program: Program, source: Ref, chain: list[Node], result: Ref) -> list[Call] | None:
    """At most a slice for each axis and one permute that give what the chain does, if there are such."""
    base = torch.empty_like(program.layouts[source], memory_format=torch.contiguous_format)
    values: dict[int, Any] = {source.id: base if source.item is None else [base] * (source.item + 1)}
    try:
        for node in chain:
            values[node.id] = run_node(node, values)
    except RuntimeError:  # it needs other strides
        return None
    view = pick(values, result)
    if view.untyped_storage() is not base.untyped_storage() or view.dtype != base.dtype:
        return None
    box = _native.as_permuted_box(base.shape, view.shape, view.stride(), view.storage_offset())
    if box is None:
        return None
    calls: list[Call] = [
        (aten.slice.Tensor, (axis, start, start + length))
        for axis, (start, length) in enumerate(zip(box.starts, box.lengths, strict=True))
        if length < base.shape[axis]
    ]
    return calls if box.order == sorted(box.order) else [*calls, (aten.permute.default, (box.order,))]


def simplifications(program: Program) -> Iterator[tuple[Hashable, Program]]:
    """Programs that need fewer ops, each with a name that outlasts other changes. They may not run."""
    for source, chain, result in _view_chains(program):
        calls = _merged(program, source, chain, result)
        if calls is not None and len(calls) < len(chain):
            yield tuple(node.id for node in chain), _rerouted(program, result, source, calls)
    # An op is skipped by handing on one of its operands. Those that only move data go first.
    nodes = program.fragment.nodes
    for node in sorted(nodes, key=lambda node: not (program.is_view(node) or node.op.row.copies)):
        result = Ref(node.id)
        if result not in program.layouts or len(nodes) == 1:
            continue
        value = program.layouts[result]
        for source in refs_in(node.args, node.kwargs):
            operand = program.layouts[source]
            if operand.dtype == value.dtype and (operand.shape == value.shape or program.is_view(node)):
                yield node.id, _rerouted(program, result, source)
                break
