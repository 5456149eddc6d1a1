"""Python numbers that freezing rounds to tensors, on its way to folding them into a weight."""

from typing import Any

import torch
from torch import fx

from assay.adapter.fx_graphs import Fold, Snapshot, folds_in
from assay.adapter.watcher import unwatched


def note_folded_scalars(module: fx.GraphModule, before: Snapshot) -> None:
    """Call it after a pass. A new constant that is a rounded operand of a removed node stands for that."""
    after = Snapshot(module)
    removed = (args for node, _, args, _ in before.rows if node._erased and len(args) == 2)
    numbers = [args[1] for args in removed if isinstance(args[1], int | float)]
    for node, value in after.attributes.items():
        if node not in before.attributes and isinstance(value, torch.Tensor) and not value.dim():
            with unwatched():
                exact = [x for x in numbers if torch.tensor(x, dtype=value.dtype).item() == value.item()]
            if exact:
                folds_in(module)[id(value)] = Fold(value, _recipe(exact[0], value))


def _recipe(number: Any, like: torch.Tensor) -> Snapshot:
    graph = fx.Graph()
    options: dict[str, Any] = {"dtype": like.dtype, "device": like.device}
    node = graph.call_function(torch.ops.aten.scalar_tensor.default, (number,), options)
    graph.output(node)
    return Snapshot(fx.GraphModule({}, graph), node)
