"""A factorisation has many right answers, so its script carries the identities that the audit tests."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from assay._native import Scope
from assay.audit.claim import Claim
from assay.audit.lanes.evaluation import Evaluation
from assay.audit.oracle import Oracle
from assay.ir.fragment import Node, Ref
from assay.repro.candidate import Candidate, Failure, Results
from assay.repro.copied import copied
from assay.repro.program import Program
from assay.repro.source import text_of
from assay.repro.symptom import Symptom
from assay.semantics.factorisations import VALIDITIES


def residuals(identities: Callable[..., Any], options: Any, *tensors: torch.Tensor) -> list[torch.Tensor]:
    """In float64, for each finite matrix of the first tensor and the factors that follow it."""
    wide = {torch.float32: torch.float64, torch.complex64: torch.complex128}
    is_finite = tensors[0].isfinite().flatten(-2).all(-1)
    kept = (x if is_finite.all() or not x.numel() else x[is_finite] for x in tensors)
    sides = identities(options, *(x.to("cpu", wide.get(x.dtype, x.dtype)) for x in kept))
    return [left * 1.0 - right * 1.0 for _, left, right in sides]


class _Identities(Symptom):
    can_be_reduced = True

    def __init__(self, node: Node) -> None:
        named = node.op.bind(node.args, node.kwargs)
        options = {name: value for name, value in named.items() if isinstance(value, bool | str)}
        identities, driver = copied(VALIDITIES[node.op.row.validity]), copied(residuals)
        self.definitions = [*identities.definitions, *driver.definitions]
        self._count = len(node.dtypes)
        self._call = (
            f"{driver.text}({identities.text}, {text_of(options, {})}, matrix, *results[:{self._count}])"
        )

    def step(self, plain: list[str]) -> list[str]:
        return ["matrix = inputs[0].clone()", *plain, f"results += {self._call}"]

    def failure(self, oracle: Oracle, candidate: Candidate, results: Results) -> Failure | None:
        program = candidate.program
        claim = Claim(Evaluation(program.fragment, program.inputs), results[: self._count], Scope.LIBRARY_OP)
        assessment = claim.judge(oracle)
        if not (assessment.is_wrong and assessment.verdict and (pair := assessment.pair)):
            return None
        identities = [one.identity for _, one in claim.pairs(oracle)]
        position = identities.index(pair.identity) + len(results) - len(identities)
        residual = results[position]
        pair = replace(pair, observed=residual, exact=torch.zeros_like(residual), spread=None)
        return Failure.of(candidate, position, pair, assessment.verdict)


def if_factorised(program: Program) -> Program:
    """If it computes a factorisation and nothing else, that op alone with all its factors."""
    computing = [node for node in program.fragment.nodes if node.computes]
    if len(computing) != 1 or not computing[0].op.row.validity:
        return program
    (node,) = computing
    alone = program.cut([node.id])
    alone.fragment.outputs = [
        Ref(node.id, i if len(node.dtypes) > 1 else None) for i in range(len(node.dtypes))
    ]
    return replace(alone, symptom=_Identities(node))
