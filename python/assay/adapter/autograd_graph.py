"""The gradients that enter and leave one call's part of the autograd graph."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.autograd.graph import get_gradient_edge

Gradients = list[torch.Tensor | None]


def has_tangents() -> bool:
    """Whether the running code is being differentiated in forward mode."""
    return forward_ad._current_level >= 0


def edges_of(tensors: Sequence[torch.Tensor]) -> list[Any]:
    """Where each tensor's gradient goes."""
    return [tuple(get_gradient_edge(x))[:2] if x.requires_grad else None for x in tensors]


class Subgraph:
    """The nodes numbered from `first` on that lead from `outputs` back to the inputs with these edges."""

    def __init__(self, first: int, inputs: list[Any], outputs: Sequence[torch.Tensor]) -> None:
        self._inputs, self._outputs = inputs, edges_of(outputs)
        self._nodes: dict[Any, None] = {}
        waiting = [edge[0] for edge in self._outputs if edge]
        while waiting:
            node = waiting.pop()
            # A leaf's node has the highest number of all, and leads nowhere.
            if node and node not in self._nodes and node.next_functions and node._sequence_nr() >= first:
                self._nodes[node] = None
                waiting += [edge[0] for edge in node.next_functions]
        self.numbers = {node._sequence_nr() for node in self._nodes}

    @property
    def is_separable(self) -> bool:
        """Whether each output's gradient comes only from outside, and each input's goes to it alone."""
        inner = {edge for node in self._nodes for edge in node.next_functions}
        inputs, outputs = ([edge for edge in edges if edge] for edges in (self._inputs, self._outputs))
        is_made_here = all(edge[0] in self._nodes for edge in outputs)
        return bool(self._nodes) and is_made_here and inner.isdisjoint(outputs) and bool(inputs)

    @property
    def is_closed(self) -> bool:
        """Whether it gives gradients to nothing but those inputs."""
        edges = (edge for node in self._nodes for edge in node.next_functions)
        return all(edge[0] is None or edge[0] in self._nodes or edge in self._inputs for edge in edges)

    def listen(
        self,
        on_entering: Callable[[int, torch.Tensor], None],
        on_leaving: Callable[[int, torch.Tensor], None],
    ) -> None:
        """Each is told of a position and a gradient, or part of one. Of equal tensors, the first is named."""

        def before(positions: dict[int, int], gradients: Gradients) -> None:
            for slot, position in positions.items():
                if (gradient := gradients[slot]) is not None:
                    on_entering(position, gradient)

        def after(positions: dict[int, int], gradients: Gradients, _: Gradients) -> None:
            for slot, position in positions.items():
                if (gradient := gradients[slot]) is not None:
                    on_leaving(position, gradient)

        for node in self._nodes:
            entering = {e[1]: self._outputs.index(e) for e in self._outputs if e and e[0] is node}
            leaving = {
                i: self._inputs.index(e) for i, e in enumerate(node.next_functions) if e in self._inputs
            }
            node.register_prehook(partial(before, entering))
            node.register_hook(partial(after, leaving))
