"""An elementwise op as a kernel computes it that rounds each step of its formula to 16 bits."""

from typing import Any

import torch

from assay.adapter.watcher import Args, Kwargs, Watcher
from assay.audit.lanes.evaluation import Evaluation
from assay.audit.oracle import Oracle
from assay.errors import tolerate
from assay.ir.dtypes import is_narrow
from assay.ir.fragment import pick
from assay.ir.op import Kind, Op
from assay.ir.trees import substitute, with_tensors
from assay.semantics.second_opinions import IN_STEPS


class _Rounding(Watcher):
    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self._dtype = dtype
        self.steps: list[str] = []

    def call(self, op: Op, args: Args, kwargs: Kwargs) -> Any:
        result = op.target(*args, **kwargs)
        if op.is_view or getattr(result, "dtype", None) != torch.float64:
            return result
        self.steps.append(op.row.plain_name)
        return result.copy_(result.to(self._dtype))


def in_rounded_steps(oracle: Oracle, evaluation: Evaluation) -> torch.Tensor | None:
    """None unless the fragment is one such op, with a formula of several other ops."""
    fragment = evaluation.fragment
    node, dtype = fragment.nodes[0], next(iter(fragment.nodes[0].dtypes), None)
    formula = IN_STEPS.get(node.op.row.in_steps, node.op.decomposition)
    if len(fragment.nodes) > 1 or node.op.row.kind is not Kind.FUNCTION or not formula:
        return None
    if dtype is None or not is_narrow(dtype):
        return None
    given = dict(zip(fragment.inputs, evaluation.inputs, strict=True)) | fragment.constants
    args, kwargs = with_tensors(substitute((node.args, node.kwargs), lambda x: pick(given, x)), oracle.widen)
    try:
        with _Rounding(dtype) as rounding:
            result: torch.Tensor = formula(*args, **kwargs)
    except Exception as error:
        tolerate(error)
        return None
    return result if len(rounding.steps) > 1 and node.op.row.plain_name not in rounding.steps else None
