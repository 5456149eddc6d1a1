"""Writes a probe into Inductor's wrapper after each kernel. Fusion is over by then, so no kernel changes."""

from collections import Counter
from typing import Any

import sympy
from torch import fx
from torch._inductor import ir
from torch._inductor.scheduler import NopKernelSchedulerNode, OutputNode
from torch._inductor.utils import sympy_index_symbol

from assay.adapter.fx_graphs import Converter, Snapshot
from assay.adapter.kernel_plan import KernelGraph, KernelPlan, Launch, Step
from assay.adapter.wrappers import PROBE


def _buffer_under(value: Any) -> tuple[Any, bool]:
    """The buffer that holds a lowered value, if it was realised, and whether the value is a view of it."""
    is_view = False
    while isinstance(value, ir.MutableBox | ir.BaseView):
        is_view = is_view or isinstance(value, ir.BaseView)
        value = value.data
    return (value if isinstance(value, ir.Buffer) else None), is_view


class ProbeWriter:
    """Follows one graph through lowering, then through code generation."""

    def __init__(self, lowering: Any, snapshot: Snapshot) -> None:
        self._lowering = lowering
        self._converter = Converter(snapshot, unrolls=True)
        self._values: dict[fx.Node, list[Any]] = {}  # as lowered, then as laid out for its users
        self._created: dict[fx.Node, list[Any]] = {}
        self._copies: list[tuple[fx.Node, fx.Node, Any]] = []  # source, consumer, copy
        self._fresh: list[Any] = []
        self._graph: KernelGraph | None = None
        self._owners: dict[
            str, tuple[int, Any]
        ] = {}  # by buffer: the node it holds, and the view that gives it
        self._pending_writes: Counter[str] = Counter()
        self._steps: dict[str, Step] = {}
        self._unobserved: list[tuple[Step, Any]] = []
        self._launches: list[Launch] = []
        self._probes: list[list[int]] = []
        self._lines_seen = 0

    def lowered(self, node: fx.Node, value: Any, created: list[Any] | None = None) -> None:
        if node not in self._converter.ids:
            return  # it belongs to a subgraph
        self._values.setdefault(node, []).append(value)
        if created:
            self._created[node] = created

    def copied(self, original: Any, copy: Any) -> None:
        consumer = self._lowering.current_node
        for source in consumer.all_input_nodes if consumer else ():
            value = self._values.get(source, [None])[-1] if consumer in self._converter.ids else None
            if original is value or original is getattr(value, "data", None):
                self._copies.append((source, consumer, copy))

    def scheduled(self, node: Any) -> None:
        self._fresh.append(node)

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
        ids = self._converter.ids
        graph = KernelGraph(self._converter.fragment, self._converter.new_id(), self._converter.input_dtypes)
        for node, values in self._values.items():
            id = ids[node]
            if id in graph.left_by_subgraph:
                continue
            if id in graph.settled and node.op == "placeholder":
                self._owners[str(node.target)] = (graph.settled[id], None)
            elif id in graph.settled and self._is_unowned(values[-1]):
                self._own(values[-1], graph.settled[id])
            elif graph.root_of(id) not in graph.settled:
                self._own_values(graph, node, values)
        for source, consumer, copy in self._copies:
            if self._is_unowned(copy) and graph.root_of(ids[source]) not in graph.settled:
                self._own(copy, graph.add_copy(ids[source], ids[consumer]))
        for node in scheduler.nodes:
            for part in node.get_nodes():
                self._pending_writes.update(self._written_by(scheduler, part))
        return graph

    def _own_values(self, graph: KernelGraph, node: fx.Node, values: list[Any]) -> None:
        id = self._converter.ids[node]
        if id in graph.nodes and graph.nodes[id].op.row.adds_bias and graph.nodes[id].args[2] is not None:
            # Off the CPU, the library convolves and a later kernel adds the bias.
            calls = [
                b for b in self._created.get(node, ()) if isinstance(b, ir.ExternKernel | ir.TemplateBuffer)
            ]
            if (
                len(calls) == 1
                and calls[0] is not _buffer_under(values[0])[0]
                and calls[0].get_size() == values[0].get_size()
            ):
                self._own(calls[0], id)
                id = graph.split_bias(id, len(calls[0].get_size()))
        is_owner = node.op != "call_function"
        for value in values:
            if self._is_unowned(value):
                self._own(value, graph.add_copy(id, None) if is_owner else id)
                is_owner = True

    @staticmethod
    def _written_by(scheduler: Any, node: Any) -> set[str]:
        names = set()
        for buffer in node.get_outputs():
            real = {scheduler.mutation_real_name.get(name, name) for name in buffer.get_mutations()}
            names |= real or {buffer.get_name()}
        return names

    def _step_of(self, scheduler: Any, node: Any) -> Step:
        while isinstance(node.node, ir.MultiOutput):
            whole: Any = node.node.inputs[0]
            node = scheduler.name_to_buf[whole.get_name()].defining_op
        fused = scheduler.name_to_fused_node.get(node.get_name(), node)
        return self._steps.setdefault(fused.get_name(), Step())

    def _expression(self, name: str) -> str | None:
        """Wrapper code for the value that a buffer holds, or None if that cannot be seen here."""
        lowering = self._lowering
        gone = (lowering.removed_buffers, lowering.inplaced_to_remove, lowering.wrapper_code.freed)
        if name not in self._owners or any(name in names for names in gone):
            return None
        view = self._owners[name][1]
        if view is None:
            return name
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
        text = lowering.wrapper_code.codegen_python_shape_tuple
        return f"reinterpret_tensor({name}, {text(view.get_size())}, {text(strides)}, {text([offset])}[0])"

    def _launch_for(self, node: Any, generated: list[str], latest: int) -> int:
        if isinstance(node, NopKernelSchedulerNode) or isinstance(node.node, ir.MultiOutput):
            return -1
        if node.is_extern() and any(isinstance(part, ir.Subgraph) for part in vars(node.node).values()):
            self._launches.append(Launch(type(node.node).__name__, is_library=False))
        elif node.is_extern() and not generated:
            name = getattr(node.node, "python_kernel_name", None)
            if name is None:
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
        wrapper = self._lowering.wrapper_code
        lines, self._lines_seen = wrapper.lines[self._lines_seen :], len(wrapper.lines)
        generated = [line.kernel_name for line in lines if type(line).__name__ == "KernelCallLine"]
        fresh, self._fresh = list(dict.fromkeys(self._fresh)), []
        shown: dict[int, str] = {}
        launch = -1
        for node in fresh:
            step = self._step_of(scheduler, node)
            if (own := self._launch_for(node, generated, launch)) >= 0:
                step.launch = launch = own
            step.loads += [
                self._owners[dep.name][0] for dep in node.read_writes.reads if dep.name in self._owners
            ]
            is_observed = True
            for name in sorted(self._written_by(scheduler, node)):
                self._pending_writes[name] -= 1
                expression = None if self._pending_writes[name] else self._expression(name)
                is_observed = is_observed and expression is not None
                if expression is not None:
                    shown[self._owners[name][0]] = expression
                    step.observes.append(self._owners[name][0])
                    step.probe = len(self._probes)
            if not is_observed:
                self._unobserved += [(step, buffer) for buffer in node.get_outputs()]
        if shown:
            wrapper.writeline(f"{PROBE}({len(self._probes)}, {', '.join(shown.values())})")
            self._probes.append(list(shown))

    def plan(self) -> KernelPlan:
        scheduler = self._lowering.scheduler
        graph = self._graph or self._find_owners(scheduler)
        steps = list(self._steps.values())
        number = {id(step): i for i, step in enumerate(steps)}
        for step, buffer in self._unobserved:
            for user in buffer.users:
                if isinstance(user.node, OutputNode):
                    # A slice of a concatenation leaves the graph only within the whole, which is judged.
                    step.escapes = step.escapes or not (buffer.get_mutations() or buffer.get_aliases())
                elif not user.is_weak:
                    reader = number.get(id(self._step_of(scheduler, user.node)), -1)
                    step.feeds += [reader] * (reader > number[id(step)])
        inputs = graph.fragment.inputs
        donated = (
            {inputs[i] for i in self._lowering.bw_donated_idxs or ()} if self._lowering.is_backward else set()
        )
        if any(node.op.is_higher_order for node in graph.fragment.nodes):
            donated = set(inputs)  # a subgraph may reuse the memory of other inputs than those
        return graph.plan(self._launches, steps, self._probes, donated)
