"""Watches a real execution of compiled code for its cut points, and for the ops that it leaves to eager."""

from collections.abc import Callable
from typing import Any

import torch

from assay.adapter.ops import running_autograd_node
from assay.adapter.watcher import Args, Kwargs
from assay.audit.lanes import cuts
from assay.audit.lanes.runner import Runner
from assay.audit.lanes.tracking import Tracking
from assay.audit.oracle import Oracle
from assay.ir.fragment import Node
from assay.ir.gap import Gap
from assay.ir.op import Op
from assay.ir.trees import dtypes_in
from assay.semantics.context import Taken


class Observer(Tracking):
    def __init__(self, oracle: Oracle, is_in_graph: Callable[[], bool] = lambda: False) -> None:
        super().__init__()
        self._oracle = oracle
        self._is_in_graph = is_in_graph
        self.cuts = cuts.CutList()
        self.eager_ops = 0

    def _add(self, cut: cuts.Cut | None) -> None:
        if cut:
            cut.is_compiled = True
            self.cuts.add(cut)

    def follow(self, op: Op, args: Args, kwargs: Kwargs) -> Any:
        is_forward = not (op.is_view or op.is_allocator) and running_autograd_node() is None
        self.eager_ops += is_forward and not self._is_in_graph()
        gap = self._oracle.opaque.get(op.label) or cuts.gap_for_layout(op, args, kwargs)
        value_of = cuts.before_overwriting(self, op, args, kwargs, torch.clone) if gap else torch.clone
        state = cuts.state_before(op, args, kwargs)
        result = op.target(*args, **kwargs)
        if gap := gap or cuts.gap_for_layout(op, result):
            self._add(cuts.opaque_cut(op, args, kwargs, result, gap, value_of))
        elif op.row.draws:
            self._add(cuts.draw_cut(op, args, kwargs, result, state, value_of))
        elif cuts.is_choice(op, args, kwargs):
            self._add(
                cuts.choice_cut(op, args, kwargs, self._right_choice(op, args, kwargs, result), value_of)
            )
        return result

    def _right_choice(self, op: Op, args: Args, kwargs: Kwargs, result: Any) -> torch.Tensor:
        """No lane may follow it where it is not a right answer."""
        node = Node(0, op, args, kwargs, dtypes_in(result))
        taken = Taken(self._oracle.home(result[op.row.chosen]), is_binding=False)
        right = Runner(self._oracle).apply(node, lambda x: (self._oracle.widen(x), x.dtype), None, taken)
        chosen: torch.Tensor = right[op.row.chosen]
        return chosen

    def follow_custom(self, op: Op, args: Args, kwargs: Kwargs) -> tuple[Any, Gap | None]:
        value_of = cuts.before_overwriting(self, op, args, kwargs, torch.clone)
        result, gap = super().follow_custom(op, args, kwargs)
        self._add(cuts.opaque_cut(op, args, kwargs, result, gap, value_of) if gap else None)
        return result, gap
