"""A claim is "these inputs gave these results through this fragment", for Ops and Kernels to judge."""

import operator
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from assay import _native
from assay._native import Criteria, Lane, Outcome, Scope, Verdict
from assay.audit import judge
from assay.audit.judge import Assessment, Pair, Screening
from assay.audit.lanes.evaluation import Evaluation
from assay.audit.lanes.formula import formula_of
from assay.audit.lanes.rounded_steps import in_rounded_steps
from assay.audit.lanes.runner import EXACT, Runner
from assay.audit.lanes.slabs import Assembled, Slabs, outline_of, part_of
from assay.audit.oracle import Oracle, Scores
from assay.audit.residuals import Residuals
from assay.audit.slab_trial import Part, SlabTrial
from assay.ir.dtypes import is_inexact, is_narrow
from assay.ir.fragment import Fragment, Node, Ref
from assay.ir.gap import CannotJudge, Reason, gap_from
from assay.ir.op import Op, Role
from assay.ir.tensors import agreeing_where_neither_is_finite, copy_of, span_of, without_unset
from assay.ir.trees import dtypes_in

# Claims wait for their scores in batches, holding this share of the device's allocated memory at most.
_WAITING_SHARE = 1 / 4
_WAITING_MINIMUM = 2**26


@dataclass
class Claim:
    evaluation: Evaluation
    observed: list[torch.Tensor]  # one for each output of the fragment
    scope: Scope
    second_opinion: bool = False
    right_dtype: torch.dtype | None = None  # of the first result, where that is known
    # For evidence: the inputs whose gradients are what is at fault, and another claim to keep in its place.
    differentiated: Sequence[int] = field(default=(), kw_only=True)
    kept_as: "Claim | None" = field(default=None, kw_only=True)
    blamed: int = field(init=False, default=0)  # once it is judged, its worst result
    _model: _native.OpModel = field(init=False, default_factory=_native.OpModel)
    _formula_dtypes: list[torch.dtype] = field(
        init=False, default_factory=list
    )  # judged by a user's reference
    _residuals: Residuals | None = field(init=False, default=None)  # judged in place of its results

    @property
    def _computing(self) -> list[Node]:
        return [node for node in self.evaluation.fragment.nodes if node.computes]

    @property
    def what(self) -> str:
        nodes = self._computing
        return nodes[0].label if len(nodes) == 1 else "a fused kernel"

    @property
    def shapes_vary(self) -> bool:
        return len(self._computing) > 1 and any(node.op.shapes_by_value for node in self._computing)

    @property
    def must_be_steady(self) -> bool:
        # Of several writes to one element, any may be the last.
        return not any(node.op.row.overwrites_first or node.op.is_composed for node in self._computing)

    def criteria(self, oracle: Oracle) -> Criteria:
        dtypes = [dtype for node in self.evaluation.fragment.nodes for dtype in node.dtypes]
        dtypes += [x.dtype for x in (*self.evaluation.inputs, *self.observed) if isinstance(x, torch.Tensor)]
        if self._formula_dtypes:
            dtypes = [
                *self._formula_dtypes
            ]  # a wider result is held to its own dtype, whatever it was made from
        was_imprecise = self._kind() in oracle.imprecise
        return oracle.criteria(self.scope, self._model, any(map(is_narrow, dtypes)), was_imprecise)

    def _kind(self) -> tuple[Any, ...]:
        return tuple((node.op.label, node.dtypes) for node in self._computing)

    def _sources(self) -> list[tuple[Node | None, int]]:
        """For each output, the node that gave it and which of that node's results it is."""
        nodes = {node.id: node for node in self.evaluation.fragment.nodes}
        outs = {
            node.kwargs[name].id: (node, i)
            for node in nodes.values()
            for i, name in enumerate(node.op.outs)
            if name in node.kwargs and not isinstance(node.kwargs[name], list | tuple | None)
        }
        sources = []
        for ref in self.evaluation.fragment.outputs:
            node, item = outs.get(ref.id) or (nodes.get(ref.id), ref.item or 0)
            if node and node.op.target is operator.getitem:
                whole, item = node.args
                node = nodes.get(whole.id)
            sources.append((node, item))
        return sources

    def _run(self, oracle: Oracle, lane: Lane) -> list[Any]:
        chosen = {}
        if any(node.op.row.chosen >= 0 or node.op.role is Role.DRAWS for node in self._computing):
            outputs = zip(self._sources(), self.observed, strict=True)
            chosen = {node.id: x for (node, item), x in outputs if node and item == node.op.row.chosen}
            if self._computing[-1].op.role is Role.DRAWS:
                chosen[self._computing[-1].id] = self.observed[0]
        is_library = self.scope is Scope.LIBRARY_OP
        runner = Runner(oracle, lane, second_opinion=self.second_opinion, independent=is_library)
        return self.evaluation.run(runner, chosen=chosen)

    def in_lane(self, oracle: Oracle, lane: Lane, keys: Sequence[int]) -> list[torch.Tensor | None]:
        values = (
            [pair.exact for pair in self._residuals.pairs] if self._residuals else self._run(oracle, lane)
        )
        return [values[i] for i in keys]

    def pairs(self, oracle: Oracle, only: Collection[int] | None = None) -> Iterator[tuple[int, Pair]]:
        if len(self._computing) == 1 and self._computing[0].op.row.validity:
            yield from (
                (i, pair) for i, pair in enumerate(self._residuals_in(oracle)) if only is None or i in only
            )
            return
        values = self._run(oracle, EXACT)
        self._model = self.evaluation.model()
        judged = [i for i, value in enumerate(values) if self._is_defined(i, value)]
        if self.second_opinion and len(judged) > 1 and self._computing[0].op.row.reference:
            # Only the op's reference knows which results have no right value.
            usual = replace(self, second_opinion=False)._run(oracle, EXACT)
            judged = [i for i in judged if usual[i] is not None]
        if not judged:
            raise CannotJudge(Reason.NO_REFERENCE, self.what, "none of its results has an fp64 value")
        if len(self._computing) == 1 and formula_of(self._computing[0].op):
            self._formula_dtypes = [self.observed[i].dtype for i in judged]
        leaves_unset = any(node.op.row.leaves_unset for node in self.evaluation.fragment.nodes)
        loses_infinities = any(node.op.row.loses_infinities for node in self._computing)
        for i in judged if only is None else sorted({*only}.intersection(judged)):
            observed, exact = self.observed[i], values[i]
            pair = Pair(observed, exact, oracle.allowance(self._model, self._rounded_to(i)))
            if i == 0 and self.right_dtype:
                pair.dtypes = observed.dtype, self.right_dtype
            if leaves_unset and not pair.misfit():
                pair.observed = without_unset(observed, exact)
            if only and (self.second_opinion or loses_infinities) and not pair.misfit():
                pair.observed = agreeing_where_neither_is_finite(*pair.tensors)
            yield i, pair

    def _residuals_in(self, oracle: Oracle) -> list[Pair]:
        (node,) = self._computing
        results = zip(self._sources(), self.observed, strict=True)
        observed = {item: x for (source, item), x in results if source is node}
        self._residuals = self._residuals or Residuals(oracle, self.evaluation, node, observed)
        return self._residuals.pairs

    def _is_defined(self, i: int, value: Any) -> bool:
        if not isinstance(value, torch.Tensor):
            return False
        # What an op saves for its backward is empty on some devices.
        is_absent = value.shape != self.observed[i].shape and not value.numel() * self.observed[i].numel()
        return not (is_absent and self._sources()[i][1] > 0)

    def _rounded_to(self, i: int) -> torch.dtype:
        """An op may round its result to its operands' dtype, and store it in a wider one."""
        dtype, nodes = self.observed[i].dtype, self._computing
        declared = nodes[0].dtypes[0] if len(nodes) == 1 and nodes[0].op.outs and nodes[0].dtypes else None
        return declared if declared and is_narrow(declared) and is_inexact(dtype) else dtype

    def _most_elements(self) -> int:
        return max(
            x.numel() for x in (*self.evaluation.inputs, *self.observed) if isinstance(x, torch.Tensor)
        )

    def is_large(self, oracle: Oracle) -> bool:
        return self._most_elements() > oracle.most_whole_elements

    def _slabs(self, oracle: Oracle) -> Slabs | None:
        if not self.is_large(oracle):
            return None
        return Slabs.of(self.evaluation, outline_of(self.evaluation, self.observed), oracle.slab_elements)

    def _slab(self, slabs: Slabs, number: int) -> "Claim":
        observed = [*map(part_of, self.observed, slabs.stretches(number))]
        return replace(self, evaluation=slabs.evaluation(number), observed=observed)

    def first_slab(self, oracle: Oracle) -> "Claim":
        """For an eager op: a call of the same kind that is not large, if there is one."""
        if not (slabs := self._slabs(oracle)):
            return self
        slab = self._slab(slabs, 0)
        # A copy that keeps its gaps would be as large as the whole.
        slab.evaluation.inputs = [
            x.clone() if oracle.is_large(span_of(x)) else x for x in slab.evaluation.inputs
        ]
        return slab

    def judge(self, oracle: Oracle) -> Assessment:
        try:
            if slabs := self._slabs(oracle):
                return self._judge_in(oracle, slabs)
            if self._most_elements() >= _native.index_limits()[0]:
                why = "it cannot be cut into slabs, and at this size fp64 may share an overflow with it"
                raise CannotJudge(Reason.OWN_WITNESS, self.what, why)
            screened = judge.screen(oracle, self)
        except Exception as error:
            return Assessment(gap=gap_from(error, self.what))
        return self.confirm(oracle, screened)

    def _judge_in(self, oracle: Oracle, slabs: Slabs) -> Assessment:
        self._model = self.evaluation.model()
        if not any(map(oracle.is_large, self.observed)):
            self.evaluation = Assembled(slabs)
            return self.confirm(oracle, judge.screen(oracle, self))
        merged, claims, parts = slabs.merged_outputs(), [], []
        for number in range(slabs.plan.slabs):
            stretches = enumerate(slabs.stretches(number))
            claims.append(self._slab(slabs, number))
            parts.append(Part(claims[-1], {i: s for i, s in stretches if s or not (number or i in merged)}))
        assessments = SlabTrial(oracle, parts, self.observed).judge() if parts[0].stretches else {}
        if merged:
            assessments |= judge.judge(oracle, replace(self, evaluation=Assembled(slabs, merged)))
        return self._worst_of(oracle, assessments, claims)

    def behind(self, pair: Pair | None) -> "Claim":
        """The claim whose result is that pair of its own: itself, or one of its slabs."""
        if not (pair and pair.slab):
            return self
        assert isinstance(pair.slab.work, Claim)
        pair.slab.work.blamed = self.blamed
        return pair.slab.work

    def confirm(self, oracle: Oracle, screened: dict[int, Verdict]) -> Assessment:
        return self._worst_of(oracle, judge.confirm(oracle, self, screened), [self])

    def _worst_of(
        self, oracle: Oracle, assessments: dict[int, Assessment], parts: list["Claim"]
    ) -> Assessment:
        fragment = self.evaluation.fragment

        def blame(i: int) -> tuple[float, ...]:
            """Of equally graded results, the one computed through the fewest ops locates the fault best."""
            grade, score = assessments[i].severity
            return (
                grade,
                -len(fragment.behind(fragment.outputs[i])) if grade and not self._residuals else 0,
                score,
            )

        key = max(assessments, key=blame)
        worst, self.blamed = assessments[key], 0 if self._residuals else key
        if (
            worst.verdict
            and worst.is_wrong
            and not self.blamed
            and all(x._equals_rounded_steps(oracle, worst) for x in parts)
        ):
            worst = replace(worst, verdict=_native.in_rounded_steps(worst.verdict))
        if (
            worst.verdict
            and worst.is_wrong
            and self._residuals
            and self._residuals.fit_jacobi(oracle, self.criteria(oracle))
        ):
            worst = replace(worst, verdict=_native.by_jacobi_sweeps(worst.verdict))
        if worst.verdict and worst.verdict.outcome is Outcome.IMPRECISE:
            oracle.imprecise.add(self._kind())
        return worst

    def _equals_rounded_steps(self, oracle: Oracle, wrong: Assessment) -> bool:
        """Where many elements are alike they round alike, and a formula's rounded steps then lean one way."""
        if self.scope is not Scope.LIBRARY_OP or not wrong.pair or wrong.pair.misfit():
            return False
        stepped = in_rounded_steps(oracle, self.evaluation)
        observed = self.observed[0] if wrong.pair.slab else wrong.pair.observed
        pair = replace(wrong.pair, observed=observed, exact=stepped, spread=None)
        return stepped is not None and pair.screen(oracle, self.criteria(oracle)).outcome is Outcome.SOUND


def claim_on(op: Op, inputs: list[torch.Tensor], observed: list[torch.Tensor]) -> Claim:
    """For a plain op."""
    id = len(inputs)
    node = Node(id, op, tuple(map(Ref, range(id))), {}, dtypes_in(observed))
    fragment = Fragment(list(range(id)), [node], [Ref(id, i) for i in range(len(observed))])
    return Claim(Evaluation(fragment, inputs), observed, Scope.LIBRARY_OP)


Settle = Callable[[Claim, Assessment], None]


class Batch:
    """Screens claims as they come and confirms them together, so that the host seldom waits for the GPU."""

    def __init__(self, oracle: Oracle) -> None:
        self._oracle = oracle
        self._scores = Scores(oracle)
        self._waiting: list[tuple[Claim, Screening[int], Settle]] = []
        self._holders: dict[torch.UntypedStorage, list[tuple[list[Any], int]]] = {}
        self._held_bytes = 0
        self._budget = _WAITING_MINIMUM

    def submit(self, claim: Claim, settle: Settle) -> None:
        if not self._oracle.on_cpu and claim.is_large(self._oracle):
            self.flush()
        if self._oracle.on_cpu or claim.is_large(self._oracle):
            settle(claim, claim.judge(self._oracle))
            return
        try:
            self._waiting.append((claim, Screening(self._oracle, claim, self._scores), settle))
        except Exception as error:
            settle(claim, Assessment(gap=gap_from(error, claim.what)))
            return
        for values in (claim.evaluation.inputs, claim.observed):
            for i, value in enumerate(values):
                if isinstance(value, torch.Tensor):
                    storage = value.untyped_storage()
                    self._held_bytes += 0 if storage in self._holders else storage.nbytes()
                    self._holders.setdefault(storage, []).append((values, i))
        if self._held_bytes > self._budget:
            self.flush()
            self._budget = max(_WAITING_MINIMUM, int(torch.cuda.memory_allocated() * _WAITING_SHARE))

    def before_writing(self, tensor: torch.Tensor) -> None:
        """Gives waiting claims their own copies of what is about to be overwritten."""
        for values, i in self._holders.pop(tensor.untyped_storage(), ()):
            values[i] = copy_of(values[i])

    def flush(self) -> None:
        waiting, rows = self._waiting, self._scores.read()
        self._scores, self._waiting, self._holders, self._held_bytes = Scores(self._oracle), [], {}, 0
        for claim, screening, settle in waiting:
            settle(claim, claim.confirm(self._oracle, screening.verdicts(rows)))
