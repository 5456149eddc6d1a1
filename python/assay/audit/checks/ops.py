"""The Ops check: each eager op against fp64 on its own inputs."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from assay._native import Outcome, Scope, Side, Stage, rewrite_allowance
from assay.adapter.triton_launch import Launch, launch_in
from assay.adapter.user_calls import UserCall, user_calls_reported
from assay.adapter.watcher import Args, Kwargs
from assay.audit.checks.derivatives import DerivativesCheck
from assay.audit.checks.distributions import check_distribution
from assay.audit.checks.eager_call import EagerCall
from assay.audit.checks.launches import judge_launch, record_launch
from assay.audit.checks.references import ReferencedCalls
from assay.audit.claim import Batch, Claim
from assay.audit.judge import Assessment
from assay.audit.lanes.runner import EXACT, is_whole
from assay.audit.lanes.tracking import Executor, Tracking
from assay.audit.locator import Locator
from assay.audit.oracle import Oracle
from assay.audit.record import Record
from assay.ir.dtypes import is_inexact
from assay.ir.fragment import Place, pick
from assay.ir.gap import Gap, gap_from
from assay.ir.op import Op
from assay.ir.structured import values_of
from assay.ir.tensors import copy_of, facts_of, same_bits
from assay.ir.trees import substitute, tensors_in, with_tensors
from assay.semantics.integer_products import PROBED, probing_rows
from assay.semantics.second_opinions import second_opinion_for, small_version

REPEATS = 5  # executions of a wrong call, to tell a race from a steady fault


class OpsCheck(Executor):
    def __init__(self, oracle: Oracle, record: Record, locator: Locator) -> None:
        self._oracle = oracle
        self._record = record
        self._locator = locator
        self._batch = Batch(oracle)
        self._derivatives = DerivativesCheck(oracle, record, locator)
        self._referenced = ReferencedCalls(self._judge_referenced)
        self._is_wrong_inside = False  # the call that has a reference

    def beside(self, tracking: Tracking) -> AbstractContextManager[Any]:
        return user_calls_reported(tracking, partial(self._on_user_call, tracking))

    def finish(self) -> None:
        self._referenced.finish()
        self._batch.flush()
        self._derivatives.finish()

    def miss(self, gap: Gap) -> None:
        self._leave_unchecked(gap, self._referenced.is_inside)

    def _leave_unchecked(self, gap: Gap, is_referenced: bool) -> None:
        if is_referenced:
            self._oracle.vouched.add(gap.what)
        else:
            self._record.unchecked(gap, "ops")

    def before_writing(self, tensor: torch.Tensor) -> None:
        self._batch.before_writing(tensor)

    def _on_user_call(self, tracking: Tracking, call: UserCall) -> Callable[[Any], None]:
        try:
            if call.reference:
                return self._referenced.begin(call, *self._locator.here(), tracking.before_reading_all)
            if not self._referenced.is_inside:
                self._derivatives.before_users_function(call)
        except Exception as error:
            self.miss(gap_from(error, call.label))
        return lambda result: None

    def _judge_referenced(self, claim: Claim | Gap, place: Place, backward: bool) -> None:
        """At once, since the next kernel may overwrite its results unannounced."""
        self._batch.flush()
        is_explained, self._is_wrong_inside = self._is_wrong_inside, False
        if isinstance(claim, Gap):
            self.miss(claim)
        elif not is_explained:
            self._settle(place, backward, False, claim, claim.judge(self._oracle))

    def call(self, op: Op, args: Args, kwargs: Kwargs) -> Any:
        if op.is_view or op.is_allocator:
            self._derivatives.before_op(op, args, kwargs)
            return op.target(*args, **kwargs)
        place, backward = self._locator.here()
        if launch := launch_in(op, args):
            return self._launch(launch, place, backward)
        call = EagerCall(op, args, kwargs)
        is_large = call.is_plain and any(map(self._oracle.is_large, call.inputs))
        if not is_large:
            self._derivatives.before_op(op, args, kwargs)
        for tensor in call.overwritten if call.is_readable else ():
            self.before_writing(values_of(tensor))
        result = op.target(*args, **kwargs)
        try:
            claim = call.claim(result, Scope.LIBRARY_OP)
            if claim and call.is_plain:
                # One slab stands for a large call in the tests that would otherwise copy it whole.
                small = claim.first_slab(self._oracle)
                if is_large:
                    self._derivatives.before_op(op, *_arguments_of(small))
                self._ask_second_opinion(call, small, place, backward)
                self._probe_weights(call, args, kwargs, claim, place, backward)
                check_distribution(self._oracle, self._record, claim, place, backward)
        except Exception as error:
            self.miss(gap_from(error, op.label))
            return result
        if claim:
            self._batch.submit(claim, partial(self._settle, place, backward, self._referenced.is_inside))
        return result

    def _launch(self, launch: Launch, place: Place, backward: bool) -> None:
        for tensor in launch.written.values():
            self.before_writing(tensor)
        judgement, is_referenced = judge_launch(self._oracle, launch), self._referenced.is_inside
        if gap := judgement.assessment.gap:
            self._leave_unchecked(gap, is_referenced)
            return
        self._oracle.vouched.add(launch.label)
        self._is_wrong_inside |= is_referenced and judgement.assessment.is_wrong
        record_launch(self._record, judgement, Side.EAGER, place, backward)

    def _ask_second_opinion(self, call: EagerCall, claim: Claim, place: Place, backward: bool) -> None:
        """Once for each kind of call. A call on whole numbers has a witness of its own every time."""
        op, oracle, node = call.op, self._oracle, claim.evaluation.fragment.nodes[0]
        layouts = tuple(
            (t.dtype, t.dim(), t.is_contiguous(), t.dim() and t.shape[-1] % 8 == 0) for t in call.inputs[:3]
        )
        flags = tuple(x for x in (*node.args, *node.kwargs.values()) if isinstance(x, bool | str | None))
        if (op, layouts, flags) in oracle.seconded or not call.inputs or (op, False) in oracle.distrusted:
            return
        if not (op.row.second_opinion or call.inputs[0].numel()):
            return  # other kernels have faults of their own with nothing to work on
        oracle.seconded.add((op, layouts, flags))
        floats = {t.dtype.to_real() for t in (*call.inputs, *claim.observed) if is_inexact(t.dtype)}
        has_opinion = bool(floats and second_opinion_for(op, not oracle.on_cpu))
        # A float64 kernel is its own reference, so failing a second opinion, its float32 twin speaks for it.
        needs_twin = floats == {torch.float64} and not (op.is_random or op.row.why_no_reference)
        if not (has_opinion or needs_twin):
            return
        args, kwargs = _arguments_of(claim)
        args = small_version(op, args)
        if op.is_pointwise and op.outs:  # not every device resizes an `out`
            corner = tuple(map(slice, torch.broadcast_shapes(*(x.shape for x in tensors_in(args)))))
            kwargs |= {name: kwargs[name][corner] for name in op.outs if kwargs[name].dim() == len(corner)}
        args, kwargs = (
            with_tensors((args, kwargs), copy_of) if has_opinion else substitute((args, kwargs), _in_float32)
        )
        doubt = EagerCall(op, args, kwargs).claim(
            op.target(*args, **kwargs), Scope.LIBRARY_OP, second_opinion=has_opinion
        )
        if doubt is None or not (assessment := doubt.judge(oracle)).is_wrong:
            return
        if not has_opinion:
            blame_eager(oracle, self._record, doubt, assessment, place, backward)
            return
        if _is_wrong_in_float64_too(oracle, doubt, assessment):
            oracle.distrusted.add((op, False))
            blame_eager(oracle, self._record, doubt, assessment, place, backward)

    def _probe_weights(
        self, call: EagerCall, args: Args, kwargs: Kwargs, claim: Claim, place: Place, backward: bool
    ) -> None:
        """Once for each shape of packed weights, with activations that show every one of them."""
        op, oracle = call.op, self._oracle
        kind = op.row.reference in PROBED and (op, args[0].dtype, *(t.shape for t in call.inputs[1:]))
        if not kind or kind in oracle.seconded:
            return
        oracle.seconded.add(kind)
        args = (probing_rows(args[0], claim.observed[0].shape[-1]), *args[1:])
        probe = EagerCall(op, args, kwargs).claim(op.target(*args, **kwargs), Scope.LIBRARY_OP)
        if probe and (assessment := probe.judge(oracle)).is_wrong:
            blame_eager(oracle, self._record, probe, assessment, place, backward)

    def _settle(
        self, place: Place, backward: bool, is_referenced: bool, claim: Claim, assessment: Assessment
    ) -> None:
        node, inputs = claim.evaluation.fragment.nodes[0], claim.evaluation.inputs
        if assessment.gap:
            self._leave_unchecked(assessment.gap, is_referenced)
            return
        self._record.obligations("ops", [None])
        self._record.call("ops", [node.op.label], place, backward, [*map(facts_of, inputs[:3])], assessment)
        if node.op.row.validity:
            self._oracle.vouched.add(node.op.label)
        if assessment.verdict and assessment.verdict.outcome is not Outcome.SOUND:
            self._is_wrong_inside |= is_referenced and assessment.is_wrong
            claim.second_opinion = (node.op, False) in self._oracle.distrusted
            if is_whole(node) and not any(is_inexact(tensor.dtype) for tensor in inputs):
                self._oracle.distrusted.add((node.op, True))
            blame_eager(self._oracle, self._record, claim, assessment, place, backward)


def _arguments_of(claim: Claim) -> tuple[Args, Kwargs]:
    node, inputs = claim.evaluation.fragment.nodes[0], dict(enumerate(claim.evaluation.inputs))
    args, kwargs = substitute((node.args, node.kwargs), partial(pick, inputs))
    return args, kwargs


def _is_wrong_in_float64_too(oracle: Oracle, doubt: Claim, assessment: Assessment) -> bool:
    """Of a call that has failed its second opinion. If it is not, the ordinary check will say what it is."""
    op, pair = doubt.evaluation.fragment.nodes[0].op, assessment.pair
    if not pair or pair.misfit():
        return False
    if not op.row.second_opinion and any(x.cpu().isnan().any() for x in doubt.evaluation.inputs):
        return False  # a comparison with NaN goes either way in a decomposition
    ordinary = replace(doubt, second_opinion=False)
    verdict = ordinary.judge(oracle).verdict
    if not verdict or verdict.outcome is not Outcome.SOUND:
        return False
    (own,) = ordinary.in_lane(oracle, EXACT, [doubt.blamed])
    references = replace(pair, observed=own, dtypes=None)
    # A decomposition may cancel against one, where the kernel does not.
    as_rewrite = replace(
        references, allowance=rewrite_allowance(0 if op.row.second_opinion else 1), spread=None
    )
    return all(
        x.screen(oracle, doubt.criteria(oracle)).outcome is Outcome.WRONG for x in (references, as_rewrite)
    )


def _in_float32(leaf: Any) -> Any:
    narrower = {torch.float64: torch.float32, torch.complex128: torch.complex64}
    if isinstance(leaf, torch.Tensor):
        return leaf.to(narrower.get(leaf.dtype, leaf.dtype), copy=True)
    return narrower.get(leaf, leaf) if isinstance(leaf, torch.dtype) else leaf


def blame_eager(
    oracle: Oracle,
    record: Record,
    claim: Claim,
    assessment: Assessment,
    place: Place,
    backward: bool,
    *,
    ops: Sequence[str] = (),
    kernel: str = "",
) -> None:
    culprit = next(node for node in reversed(claim.evaluation.fragment.nodes) if node.computes)
    ops, pair = list(ops) or [culprit.label], assessment.pair
    is_first = not any(finding.ops == ops for finding in record.wrong_so_far(Side.EAGER))
    finding = record.find(assessment, Side.EAGER, Stage.OP, place, ops=ops, claim=claim)
    finding.backward, finding.kernel = backward, kernel
    if claim.second_opinion:
        finding.reason += ", against a reference that does not use the op: its float64 kernel is wrong too"
    if not (is_first and assessment.is_wrong and pair) or culprit.op.is_random:
        return

    def is_wrong_again() -> bool:
        again = claim.evaluation.rerun()[claim.blamed]
        if same_bits(again, claim.observed[claim.blamed]):
            return True  # the envelope may since have been widened to try a weaker arithmetic
        again = pair.part_of(again)
        return replace(pair, observed=again).screen(oracle, claim.criteria(oracle)).outcome is Outcome.WRONG

    finding.runs, finding.bad_runs = REPEATS, 1 + sum(is_wrong_again() for _ in range(REPEATS - 1))
