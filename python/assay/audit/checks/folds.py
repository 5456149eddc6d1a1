"""Each constant that freezing computed, against fp64 from the constants that it was computed from.

The rest of the Rewrites check computes them again in fp64, and so need make no allowance for their rounding.
"""

from collections.abc import Iterable

import torch

from assay._native import Scope, Side, Stage
from assay.adapter.fx_graphs import Fold
from assay.adapter.ops import has_plain_storage
from assay.audit.checks.candidates import candidates_for
from assay.audit.claim import Claim
from assay.audit.evidence import as_text
from assay.audit.lanes.evaluation import Evaluation
from assay.audit.oracle import Oracle
from assay.audit.record import Record
from assay.ir.fragment import Place
from assay.ir.gap import Gap, Reason, gap_from
from assay.ir.trees import tensors_in

_WHAT = "a folded constant"


def check_folds(oracle: Oracle, record: Record, folds: Iterable[Fold]) -> None:
    for fold in folds:
        if fold.is_packed:
            continue  # only the library can read it, and its call is judged on the plain weight
        try:
            with torch.no_grad():
                gap = _judge(oracle, record, fold)
        except Exception as error:
            gap = gap_from(error, _WHAT)
        record.obligations("rewrites", [gap])


def _judge(oracle: Oracle, record: Record, fold: Fold) -> Gap | None:
    fragment = fold.fragment()
    if not all(map(has_plain_storage, tensors_in([fold.constant, *fragment.constants.values()]))):
        return Gap(Reason.NOT_STRIDED, _WHAT)
    claim = Claim(Evaluation(fragment, []), [fold.constant.detach()], Scope.LIBRARY_OP)
    assessment = claim.judge(oracle)
    if assessment.is_wrong:
        place = next((node.place for node in reversed(fragment.nodes) if any(node.place)), Place())
        candidates = candidates_for(oracle, claim, assessment, 0)
        finding = record.find(
            assessment,
            Side.COMPILED,
            Stage.GRAPH_PASS,
            place,
            ops=[] if candidates else [node.label for node in reversed(fragment.nodes)],
            candidates=candidates,
            claim=claim,
            texts={"graph.txt": as_text(fragment)},
        )
        finding.graph_pass = "constant folding"
    return assessment.gap
