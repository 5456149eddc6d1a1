"""Which of a fused kernel's ops could be behind its error, and how well each fits it."""

from collections import defaultdict
from typing import Any

import torch

from assay import _native
from assay.audit.claim import Claim
from assay.audit.judge import Assessment, Pair
from assay.audit.lanes.runner import Runner
from assay.audit.oracle import Oracle
from assay.ir.fragment import Node
from assay.ir.gap import CannotJudge
from assay.ir.op import Kind
from assay.ir.trees import with_tensors

_PRODUCTS = (Kind.PRODUCT, Kind.CONVOLUTION)
_INDICES = ((torch.int64,), (torch.int32,))


def candidates_for(
    oracle: Oracle, claim: Claim, assessment: Assessment, earlier: int
) -> dict[str, _native.Candidate]:
    """By op. `earlier` counts the wrong kernels before this one."""
    claim = claim.behind(assessment.pair)
    fragment, pair = claim.evaluation.fragment, assessment.pair
    by_label: dict[str, list[Node]] = defaultdict(list)
    for node in fragment.behind(fragment.outputs[claim.blamed]):
        if node.can_be_at_fault:
            by_label[node.label].append(node)
    if pair and not pair.misfit() and _native.is_worth_fitting(len(by_label), earlier):
        fits = {label: _fit(oracle, claim, pair, nodes) for label, nodes in by_label.items()}
    else:
        fits = dict.fromkeys(by_label, _native.NOT_FITTED)
    if claim.scope is _native.Scope.LIBRARY_OP:
        # A library call is its product, unless a gain on what was fused with it explains most of the error.
        products = (label for label, nodes in by_label.items() if nodes[0].op.row.kind in _PRODUCTS)
        fits |= {label: max(fits[label], 0.5) for label in products}
    return {
        label: _native.Candidate(label, nodes[0].origin, *nodes[0].place, fits[label])
        for label, nodes in by_label.items()
    }


def _is_rounded_to_16_bits(observed: torch.Tensor, exact: torch.Tensor) -> bool:
    """Whether a float32 result has lost its low bits. Any later op would have brought some back."""

    def fits(x: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        return x.to(dtype) == x

    narrower = (torch.bfloat16, torch.float16) if observed.dtype == torch.float32 else ()
    return any(fits(observed, dtype).all() and not fits(exact.float(), dtype).any() for dtype in narrower)


def _fit(oracle: Oracle, claim: Claim, pair: Pair, nodes: list[Node]) -> float:
    """How much of the error a small gain on one op would explain."""
    ids = {node.id for node in nodes}

    def amplify(node: Node, result: Any) -> Any:
        if node.id not in ids or node.op.row.in_place:
            return result
        return with_tensors(result, lambda x: x * _native.TRIAL_GAIN if x.is_floating_point() else x)

    if any(node.overwritten for node in nodes):
        return 1  # a write from inside a subgraph has no gain, and is easily lost
    observed, exact = pair.tensors
    if not exact.is_floating_point():
        # No gain explains a wrong index or mask, so the op that turns values into one is suspected.
        return any(dtype and not dtype.is_floating_point for node in nodes for dtype in node.dtypes) * 1.0
    if _is_rounded_to_16_bits(observed, exact):
        computing = claim.evaluation.fragment.behind(claim.evaluation.fragment.outputs[claim.blamed])
        last = [node for node in computing if node.computes and not node.op.row.copies][-1:]
        return float(any(node.id in ids for node in last))
    if all(node.dtypes[:1] in _INDICES for node in nodes):
        # Nor a wrong index further back, which leaves the elements that it does not reach as they should be.
        return float((observed.to(exact.device) == exact.to(observed.dtype)).double().mean())
    try:
        effect: torch.Tensor = claim.evaluation.run(Runner(oracle), amplify)[claim.blamed] - exact
    except CannotJudge:
        return 0
    effect, error = (
        t.nan_to_num(0, 0, 0).flatten() for t in (effect, observed.to(exact.device).double() - exact)
    )
    return _native.explained_share(float(effect @ error), float(effect @ effect), float(error @ error))
