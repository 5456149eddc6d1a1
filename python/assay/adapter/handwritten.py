"""A hand-written Triton kernel in a compiled graph, which no lane can repeat.

It is judged against its source, from its arguments before and after it. To the plan, what it is given are
results to be judged, and what it leaves is taken as observed.
"""

from collections.abc import Callable
from typing import Any

import sympy
import torch
from torch._inductor import ir

from assay.adapter.fx_graphs import place_of
from assay.adapter.kernel_plan import HandWritten
from assay.adapter.ops import op_of
from assay.adapter.probe_code import probes_for
from assay.ir.fragment import Node, Ref
from assay.ir.trees import substitute

aten = torch.ops.aten


def is_handwritten(operation: Any) -> bool:
    return isinstance(operation, ir.UserDefinedTritonKernel)


def _tensor_of(argument: Any) -> Any:
    return getattr(argument, "tensor", argument)  # it may be a descriptor


class KernelNode:
    def __init__(self, lowering: Any, kernel: Any, ids: dict[Any, int], new_id: Callable[[], int]) -> None:
        self._lowering, self._kernel = lowering, kernel
        self._place = place_of(kernel.fx_node)
        self.nodes: list[Node] = []  # which stand for it
        # By node, the argument that holds it.
        self.given: dict[int, Any] = {}
        self.left: dict[int, Any] = {}

        def add(source: Any, target: Any, *rest: Ref) -> int:
            operands, dtypes = (Ref(ids[source]), *rest), (source.meta["val"].dtype,)
            self.nodes.append(Node(new_id(), op_of(target), operands, {}, dtypes, place=self._place))
            return self.nodes[-1].id

        sources = kernel.fx_node.kwargs["kwargs"].items()
        tensors = [(x, _tensor_of(kernel.kwargs[key])) for key, x in sources]
        tensors = [(source, tensor) for source, tensor in tensors if isinstance(tensor, ir.IRNode)]
        written = {name for output in kernel.get_outputs() for name in output.get_mutation_names()}
        for source, tensor in tensors:
            self.given[add(source, aten.clone.default)] = tensor
        for source, tensor in tensors:
            if tensor.get_name() in written:
                self.left[left := add(source, aten.empty_like.default)] = tensor
                add(source, aten.copy_.default, Ref(left))

    def code_of(self, tensor: Any) -> str:
        code, name = probes_for(self._lowering), tensor.get_name()
        if not isinstance(tensor, ir.ReinterpretView):
            return code.tensor(name)
        layout = tensor.get_layout()
        if layout.dtype != self._lowering.get_dtype(name):
            raise ValueError("a hand-written kernel is given a view in another dtype")
        return code.view(name, layout.size, layout.stride, layout.offset)

    def arguments(self, *, has_run: bool) -> tuple[HandWritten, list[str]]:
        """A probe, and the code of the values that it shows."""
        lowering, kernel, shown = self._lowering, self._kernel, []

        def refer(leaf: Any) -> Any:
            if isinstance(leaf, sympy.Number):
                return int(leaf) if leaf.is_Integer else float(leaf)
            if isinstance(leaf, sympy.Basic):
                shown.append(probes_for(lowering).number(lowering.wrapper_code.codegen_sizevar(leaf), leaf))
            elif isinstance(leaf, ir.IRNode):
                shown.append(self.code_of(_tensor_of(leaf)))
            else:
                return leaf
            return Ref(len(shown) - 1)

        given = kernel.fx_node.kwargs
        lowered = {"grid": list(kernel.grid), "kwargs": {key: kernel.kwargs[key] for key in given["kwargs"]}}
        return HandWritten(dict(given) | substitute(lowered, refer), self._place, has_run), shown
