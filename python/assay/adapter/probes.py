"""Writes a probe into Inductor's wrapper after each kernel. Fusion is over by then, so no kernel changes."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import sympy
from torch import fx
from torch._inductor import ir
from torch._inductor.scheduler import NopKernelSchedulerNode, OutputNode
from torch._inductor.utils import sympy_index_symbol

from assay.adapter.fx_graphs import Converter, Snapshot
from assay.adapter.handwritten import KernelNode, is_handwritten
from assay.adapter.kernel_plan import HandWritten, KernelGraph, KernelPlan, Launch, Step
from assay.adapter.ops import op_of
from assay.adapter.probe_code import probes_for
from assay.adapter.wrappers import ENTRY

Owner = tuple[int, Any]  # the node that a buffer holds, and the view that gives it


def _buffer_under(value: Any) -> tuple[Any, bool]:
    """The buffer that holds a lowered value, if it was realised, and whether the value is a view of it."""
    is_view = False
    while isinstance(value, ir.MutableBox | ir.BaseView):
        is_view = is_view or isinstance(value, ir.BaseView)
        value = value.data
    return (value if isinstance(value, ir.Buffer) else None), is_view


def _written_as(scheduler: Any, buffer: Any) -> set[str]:
    """The memory that one result of a kernel is written to."""
    mutated = {scheduler.mutation_real_name.get(name, name) for name in buffer.get_mutations()}
    return mutated or {buffer.get_name()}


class LoweredValues:
    """What lowering made of each node of one graph."""

    def __init__(self, lowering: Any, snapshot: Snapshot) -> None:
        self.lowering, self.snapshot = lowering, snapshot
        self.converter = Converter(snapshot, unrolls=True)
        self.values: dict[fx.Node, list[Any]] = {}  # as lowered, then as laid out for its users
        self.created: dict[fx.Node, list[Any]] = {}
        self.copies: list[tuple[fx.Node, fx.Node, Any]] = []  # source, consumer, copy
        self.given: dict[fx.Node, str] = {}  # the wrapper's names for its inputs and constants

    def lowered(self, node: fx.Node, value: Any, created: list[Any] | None = None) -> None:
        if node not in self.converter.ids:
            return  # it belongs to a subgraph
        self.values.setdefault(node, []).append(value)
        if created:
            self.created[node] = created
        if node.op == "placeholder":
            self.given[node] = self.lowering.qualify_name(node.target)
        elif node.op == "get_attr" and (buffer := _buffer_under(value)[0]) is not None:
            self.given[node] = buffer.get_name()

    def copied(self, original: Any, copy: Any) -> None:
        consumer = self.lowering.current_node
        for source in consumer.all_input_nodes if consumer else ():
            value = self.values.get(source, [None])[-1] if consumer in self.converter.ids else None
            if original is value or original is getattr(value, "data", None):
                self.copies.append((source, consumer, copy))


class ProbeWriter:
    """Follows one graph through code generation. `number` is 0 unless it is a body of control flow."""

    def __init__(self, lowered: LoweredValues, number: int, numbers: Mapping[Any, list[int]]) -> None:
        """`numbers` has those of every graph written so far, by its lowering."""
        self.lowering, self.number = lowered.lowering, number
        self._lowered, self._converter = lowered, lowered.converter
        self._fresh: list[Any] = []
        self._graph: KernelGraph | None = None
        self._owners: dict[str, Owner] = {}  # by buffer
        # After each library call that claims to overwrite it, unlike the graph. None if it is in fact kept.
        self._later_owners: dict[str, list[Owner | None]] = defaultdict(list)
        self._pending_writes: Counter[str] = Counter()
        self._steps: dict[str, Step] = {}
        self._unobserved: list[tuple[Step, Any]] = []
        self._launches: list[Launch] = []
        self._probes: list[list[int]] = []
        self._numbers = numbers
        self._judged_apart: set[int] = set()  # launches
        self._handwritten: dict[int, HandWritten] = {}
        ids, new_id = self._converter.ids, self._converter.new_id
        self._kernel_nodes = {
            kernel.fx_node: KernelNode(self.lowering, kernel, ids, new_id)
            for kernel in filter(is_handwritten, self.lowering.operations)
        }
        wrapper, code = self.lowering.wrapper_code, probes_for(self.lowering)
        for line in [code.probe(number, ENTRY, self._inputs())] if number else code.prelude():
            wrapper.writeline(line)
        self._lines_seen = Counter({wrapper: len(wrapper.lines)})

    def _inputs(self) -> list[str]:
        code, inputs = probes_for(self.lowering), self.lowering.graph_inputs
        names = [name for node, name in self._lowered.given.items() if node.op == "placeholder"]
        return [
            code.number(name, inputs[name]) if isinstance(inputs[name], sympy.Basic) else code.tensor(name)
            for name in names
        ]

    def _write_probe(self, ids: list[int], shown: list[str]) -> None:
        line = probes_for(self.lowering).probe(self.number, len(self._probes), shown)
        self.lowering.wrapper_code.writeline(line)
        self._probes.append(ids)

    def _show_arguments(self, node: Any, *, has_run: bool) -> None:
        scheduler, kernel = self.lowering.scheduler, self._kernel_nodes[node.node.fx_node]
        graph = self._graph = self._graph or self._find_owners(scheduler)
        self._handwritten[len(self._probes)], shown = kernel.arguments(has_run=has_run)
        self._write_probe([], shown)
        tensors = (
            kernel.left if has_run else {id: x for id, x in kernel.given.items() if not graph.is_unset(id)}
        )
        step = self._step_of(scheduler, node)
        step.observes += tensors
        step.probe = len(self._probes)
        self._write_probe(list(tensors), list(map(kernel.code_of, tensors.values())))

    def scheduled(self, node: Any) -> None:
        """Its buffers are allocated, and its code comes next."""
        self._fresh.append(node)
        if is_handwritten(node.node):
            self._show_arguments(node, has_run=False)

    def _own(self, value: Any, id: int) -> None:
        buffer, is_view = _buffer_under(value)
        self._owners[buffer.get_name()] = (id, value if is_view else None)

    def _is_unowned(self, value: Any) -> bool:
        buffer, _ = _buffer_under(value)
        return (
            buffer is not None
            and not isinstance(buffer, ir.InputBuffer)
            and isinstance(buffer.get_output_spec(), ir.Layout)
            and buffer.get_name() not in self._owners
        )

    def _find_owners(self, scheduler: Any) -> KernelGraph:
        ids, lowered, fragment = self._converter.ids, self._lowered, self._converter.fragment
        stand_ins = {ids[node]: kernel.nodes for node, kernel in self._kernel_nodes.items()}
        nodes = [replace(part) for node in fragment.nodes for part in stand_ins.get(node.id, [node])]
        fragment = replace(fragment, nodes=nodes)  # a copy, since the graph edits it
        graph = KernelGraph(fragment, self._converter.new_id(), self._converter.input_dtypes)
        for node, values in lowered.values.items():
            id = ids[node]
            if id in graph.left_by_subgraph:
                continue
            if id in graph.settled and node in lowered.given:
                self._owners[lowered.given[node]] = (graph.settled[id], None)
            elif id in graph.settled and self._is_unowned(values[-1]):
                self._own(values[-1], graph.settled[id])
            elif graph.root_of(id) not in graph.settled:
                self._own_values(graph, node, values)
        for source, consumer, copy in lowered.copies:
            if self._is_unowned(copy) and graph.root_of(ids[source]) not in graph.settled:
                self._own(copy, graph.add_copy(ids[source], ids[consumer]))
        # A body's results, and views of mutated memory, are copied last into the caller's layouts.
        for ref, value in zip(fragment.outputs, self.lowering.graph_outputs, strict=False):
            if self._is_unowned(value) and (self.number or graph.root_of(ref.id) in graph.settled):
                self._own(value, graph.add_result_copy(ref.id))
        for node in scheduler.nodes:
            for part in node.get_nodes():
                self._pending_writes.update(self._written_by(scheduler, part))
        return graph

    def _own_values(self, graph: KernelGraph, node: fx.Node, values: list[Any]) -> None:
        id = self._converter.ids[node]
        created, result = self._lowered.created.get(node, ()), _buffer_under(values[0])[0]
        calls = [b for b in created if isinstance(b, ir.ExternKernel | ir.TemplateBuffer)]
        # A library may multiply or convolve, and leave the bias to a later kernel.
        if len(calls) == 1 and calls[0] is not result and self._is_unowned(calls[0]):
            has_bias = id in graph.nodes and graph.nodes[id].op.row.adds_bias and graph.nodes[id].args[2]
            part = self._converter.library_parts.get(node, id)
            if (has_bias or part != id) and calls[0].get_size() == values[0].get_size():
                self._own(calls[0], part)
                id = graph.split_bias(id, len(calls[0].get_size())) if has_bias else id
        if node.op == "call_function" and op_of(node.target).is_lowering:
            self._hand_on(id, values[0], created)
        is_owner = node.op != "call_function"
        for value in values:
            if self._is_unowned(value):
                self._own(value, graph.add_copy(id, None) if is_owner else id)
                is_owner = True

    def _hand_on(self, id: int, value: Any, created: Any) -> None:
        """A convolution that is fused with an addition may leave its result in the addend."""
        result, is_view = _buffer_under(value)
        for mutation in (buffer for buffer in created if isinstance(buffer, ir.MutationOutput)):
            for name in set(mutation.get_mutation_names()) & self._owners.keys():
                is_result = result is not None and name == result.get_name()
                self._later_owners[name].append((id, value if is_view else None) if is_result else None)

    @staticmethod
    def _written_by(scheduler: Any, node: Any) -> set[str]:
        return {name for buffer in node.get_outputs() for name in _written_as(scheduler, buffer)}

    def _step_of(self, scheduler: Any, node: Any) -> Step:
        while isinstance(node.node, ir.MultiOutput):
            whole: Any = node.node.inputs[0]
            node = scheduler.name_to_buf[whole.get_name()].defining_op
        fused = scheduler.name_to_fused_node.get(node.get_name(), node)
        return self._steps.setdefault(fused.get_name(), Step())

    def _expression(self, name: str, view: Any) -> str | None:
        """Wrapper code for the value that a buffer holds, or None if that cannot be seen here."""
        lowering = self.lowering
        gone = (lowering.removed_buffers, lowering.inplaced_to_remove, lowering.wrapper_code.freed)
        if any(name in names for names in gone):
            return None
        if view is None:
            return probes_for(lowering).tensor(name)
        axes = [sympy_index_symbol(f"i{axis}") for axis in range(len(view.get_size()))]
        ranges = dict(zip(axes, view.get_size(), strict=True))
        index = sympy.expand(lowering.sizevars.simplify_with_ranges(view.make_indexer()(axes), ranges))
        strides = [index.coeff(axis) for axis in axes]
        offset = (
            sympy.expand(index - sum(map(sympy.Mul, strides, axes)))
            - _buffer_under(view)[0].get_layout().offset
        )
        if any(term.has(*axes) for term in (offset, *strides) if axes):
            return None
        return probes_for(lowering).view(name, view.get_size(), strides, offset)

    def _observe(self, name: str, step: Step, shown: dict[int, str]) -> bool:
        """Notes one write to a buffer, and says whether all that it wrote is seen."""
        self._pending_writes[name] -= 1
        owners, pending = [self._owners.get(name), *self._later_owners[name]], self._pending_writes[name]
        if name not in self._owners or not 0 <= pending < len(owners):
            return False
        owner = owners[-1 - pending]
        if owner is None:
            return True
        if (expression := self._expression(name, owner[1])) is None:
            return False
        shown[owner[0]], step.probe = expression, len(self._probes)
        step.observes.append(owner[0])
        return True

    def _launch_for(self, node: Any, generated: list[str], latest: int) -> int:
        if isinstance(node, NopKernelSchedulerNode) or isinstance(node.node, ir.MultiOutput):
            return -1
        bodies = [part for part in vars(node.node).values() if isinstance(part, ir.Subgraph)]
        if node.is_extern() and bodies:
            numbers = [number for body in bodies for number in self._numbers[body.graph]]
            self._launches.append(Launch(type(node.node).__name__, is_library=False, bodies=numbers))
        elif is_handwritten(node.node):
            self._launches.append(Launch(next(iter(generated), ""), is_library=False))
            self._judged_apart.add(len(self._launches) - 1)
        elif node.is_extern() and not generated:
            name = getattr(node.node, "python_kernel_name", None)
            writes = any(
                b.get_mutations() or not isinstance(b.node.get_output_spec(), ir.NoneLayout)
                for b in node.get_outputs()
            )
            if name is None or not writes:
                return -1  # an assertion, or a scalar read back
            self._launches.append(Launch(name.removeprefix("torch.ops."), is_library=True))
        elif latest < 0 and generated:
            self._launches.append(Launch(generated[0], is_library=False))
        else:
            return latest
        return len(self._launches) - 1

    def kernels_written(self, scheduler: Any) -> None:
        """Called once the pending kernels are in the wrapper, and before any buffer is freed."""
        groups = (getattr(backend, "kernel_group", None) for backend in scheduler.backends.values())
        if not self._fresh or any(group and group.scheduled_nodes for group in groups):
            return
        self._graph = self._graph or self._find_owners(scheduler)
        wrapper = self.lowering.wrapper_code
        lines, self._lines_seen[wrapper] = wrapper.lines[self._lines_seen[wrapper] :], len(wrapper.lines)
        generated = [line.kernel_name for line in lines if type(line).__name__ == "KernelCallLine"]
        fresh, self._fresh = list(dict.fromkeys(self._fresh)), []
        shown: dict[int, str] = {}
        launch = -1
        for node in fresh:
            if is_handwritten(node.node):
                self._show_arguments(node, has_run=True)
            step = self._step_of(scheduler, node)
            if (own := self._launch_for(node, generated, launch)) >= 0:
                step.launch = launch = own
            step.loads += [
                self._owners[dep.name][0] for dep in node.read_writes.reads if dep.name in self._owners
            ]
            unseen = {
                name
                for name in sorted(self._written_by(scheduler, node))
                if not self._observe(name, step, shown)
            }
            self._unobserved += [
                (step, buffer) for buffer in node.get_outputs() if unseen & _written_as(scheduler, buffer)
            ]
        if shown:
            self._write_probe(list(shown), list(shown.values()))

    def plan(self) -> KernelPlan:
        scheduler = self.lowering.scheduler
        graph = self._graph or self._find_owners(scheduler)
        steps = list(self._steps.values())
        number = {id(step): i for i, step in enumerate(steps)}
        for step, buffer in self._unobserved:
            for user in buffer.users:
                if isinstance(user.node, OutputNode):
                    # A slice of a concatenation leaves the graph only within the whole, which is judged.
                    # A tuple leaves it only as the size that one of its items turned out to have.
                    is_tuple = isinstance(buffer.node.get_output_spec(), ir.MultiOutputLayout)
                    step.escapes |= not (buffer.get_mutations() or buffer.get_aliases() or is_tuple)
                elif not user.is_weak:
                    reader = number.get(id(self._step_of(scheduler, user.node)), -1)
                    step.feeds += [reader] * (reader > number[id(step)])
        inputs = graph.fragment.inputs
        if self.number or any(node.op.is_higher_order for node in graph.fragment.nodes):
            donated = set(inputs)  # a subgraph may reuse the memory of any input
        else:
            positions = self.lowering.bw_donated_idxs if self.lowering.is_backward else None
            donated = {inputs[i] for i in positions or ()}
        plan = graph.plan(self._launches, steps, self._probes, donated)
        return replace(plan, uncounted=plan.uncounted | self._judged_apart, handwritten=self._handwritten)
