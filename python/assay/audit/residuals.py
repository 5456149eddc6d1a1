"""A factorisation's results, as the two sides of each identity that they must satisfy."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch

from assay import _native
from assay.adapter.ops import with_conjugation
from assay.audit.judge import Pair
from assay.audit.lanes.evaluation import Evaluation
from assay.audit.oracle import Oracle
from assay.ir.dtypes import code_of
from assay.ir.fragment import Node, pick, run_node
from assay.ir.trees import flatten, substitute, with_tensors
from assay.semantics.factorisations import BY_SWEEPS, VALIDITIES


class Residuals:
    def __init__(
        self, oracle: Oracle, evaluation: Evaluation, node: Node, observed: Mapping[int, torch.Tensor]
    ) -> None:
        """`observed` has the node's results by position. Any that compiled code drops are made again."""
        fragment, validity = evaluation.fragment, node.op.row.validity
        values: dict[int, Any] = (
            dict(zip(fragment.inputs, evaluation.inputs, strict=True)) | fragment.constants
        )
        for view in fragment.nodes[: fragment.nodes.index(node)]:
            values[view.id] = run_node(view, values)
        if len(observed) < len(node.dtypes):
            observed = dict(enumerate(flatten(run_node(node, values)))) | dict(observed)
        named = node.op.bind(*substitute((node.args, node.kwargs), lambda leaf: pick(values, leaf)))
        matrix: torch.Tensor = next(iter(named.values()))
        a, *results = with_tensors([matrix, *(observed[i] for i in sorted(observed))], oracle.widen)
        if not (is_finite := a.isfinite().flatten(-2).all(-1)).all():  # any answer is right for the others
            a, *results = (x[is_finite] if x.numel() else x for x in (a, *results))
        self._size = code_of(matrix.dtype), max(matrix.shape[-2:])
        self._may_sweep = validity in BY_SWEEPS and not matrix.is_cpu
        allowance = _native.residual_allowance(*self._size)
        with with_conjugation():
            identities = VALIDITIES[validity](named, a, *results)
            self.pairs = [Pair(left, right, allowance, identity=says) for says, left, right in identities]

    def fit_jacobi(self, oracle: Oracle, criteria: _native.Criteria) -> bool:
        allowance = _native.jacobi_allowance(*self._size)
        verdicts = (replace(pair, allowance=allowance).screen(oracle, criteria) for pair in self.pairs)
        return self._may_sweep and all(verdict.outcome is _native.Outcome.SOUND for verdict in verdicts)
