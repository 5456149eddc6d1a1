"""Registers `onnxruntime`, an opaque torch.compile backend: inference only, on the CPU provider.

    assay run timm:test_resnet -d cpu --preload examples/onnxruntime_backend.py --backend onnxruntime

It needs the onnxruntime and onnxscript packages.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._dynamo import register_backend


class _TensorsOnly(torch.nn.Module):
    """The graph with its other arguments, such as dynamic sizes, fixed."""

    def __init__(self, graph: torch.fx.GraphModule, arguments: Sequence[Any]) -> None:
        super().__init__()
        self.graph = graph
        self.fixed = {i: value for i, value in enumerate(arguments) if not torch.is_tensor(value)}

    def forward(self, *tensors: torch.Tensor) -> Any:
        arguments = list(tensors)
        for position, value in self.fixed.items():
            arguments.insert(position, value)
        return self.graph(*arguments)


@register_backend
def onnxruntime(graph: torch.fx.GraphModule, example_inputs: Sequence[Any]) -> Callable[..., Any]:
    programs: dict[tuple[Any, ...], Any] = {}

    # Exports on first use of each set of shapes, since an export cannot run inside a compilation.
    def run(*arguments: Any) -> Any:
        tensors = [value for value in arguments if torch.is_tensor(value)]
        if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors):
            raise NotImplementedError("the onnxruntime backend runs inference only")
        inputs = tuple(tensor.detach().clone(memory_format=torch.contiguous_format) for tensor in tensors)
        key = tuple(value.shape if torch.is_tensor(value) else value for value in arguments)
        if key not in programs:
            programs[key] = torch.onnx.export(_TensorsOnly(graph, arguments).eval(), inputs, verbose=False)
        return programs[key](*inputs)

    return run
