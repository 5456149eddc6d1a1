"""The Kernels check: each buffer that compiled code writes, against fp64 from the buffers seen before it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import torch

from assay._native import Finding, Outcome, Scope, Side, Stage
from assay.adapter.kernel_plan import HandWritten, KernelCheck, KernelPlan
from assay.adapter.ops import has_plain_storage, without_autocast
from assay.adapter.watcher import unwatched
from assay.adapter.wrappers import ENTRY, BoxedCall, Lowered, probing
from assay.audit.checks.candidates import candidates_for
from assay.audit.checks.launches import judge_node, record_launch
from assay.audit.checks.ops import blame_eager
from assay.audit.claim import Batch, Claim
from assay.audit.evidence import KernelClaim, Strides, as_text
from assay.audit.judge import Assessment
from assay.audit.lanes.evaluation import Evaluation
from assay.audit.lanes.runner import Runner
from assay.audit.oracle import Oracle
from assay.audit.record import Record
from assay.errors import tolerate
from assay.ir.copying import copies_keeping_aliases
from assay.ir.fragment import Node, Place, Ref
from assay.ir.gap import CannotJudge, Gap, Reason, gap_from
from assay.ir.tensors import copy_of, facts_of
from assay.ir.trees import substitute

_NO_LAUNCH = -1  # for a buffer that no kernel of its own writes


@dataclass
class GraphCall:
    """One call of a graph, or one turn of a body of its control flow."""

    number: int  # of its plan
    plan: KernelPlan
    values: dict[int, Any]
    strides: dict[int, tuple[int, ...]] = field(default_factory=dict)
    missed: dict[int, Gap] = field(default_factory=dict)  # by launch

    def miss(self, check: KernelCheck, gap: Gap) -> None:
        self.missed.update(dict.fromkeys(check.launches or [_NO_LAUNCH], gap))

    def obligations(self) -> list[Gap | None]:
        plan, why = self.plan, "one of its results matches no node of the graph"
        missed = {
            i: Gap(Reason.OUT_OF_REACH, "a kernel", f"{plan.launches[i].name}: {why}")
            for i in plan.unreachable
        } | self.missed
        return [
            missed.get(i) for i in sorted((set(range(len(plan.launches))) | missed.keys()) - plan.uncounted)
        ]


class CheckingProbe:
    """Hands `visit` each check of one call of a graph. With `keep`, claims outlive the visit.

    It runs inside the compiled code, which must not be blamed for its failure.
    """

    def __init__(
        self,
        plans: list[KernelPlan],
        args: list[Any],
        visit: Callable[[GraphCall, KernelCheck, Claim | None], None],
        *,
        keep: bool,
        on_error: Callable[[Exception], Any],
        on_handwritten: Callable[[HandWritten, Sequence[Any]], None] = lambda probe, shown: None,
    ) -> None:
        self._on_handwritten = on_handwritten
        self._plans, self._visit, self._keep, self._on_error = plans, visit, keep, on_error
        self.calls: list[GraphCall] = []
        self._latest: dict[int, GraphCall] = {}
        self._enter(0, args)

    def __call__(self, graph: int, number: int, *shown: Any) -> None:
        try:
            with unwatched(), torch.no_grad(), without_autocast():
                if number == ENTRY:
                    self._enter(graph, shown)
                elif probe := self._plans[graph].handwritten.get(number):
                    self._on_handwritten(probe, shown)
                else:
                    self._probe(self._latest[graph], number, shown)
        except Exception as error:
            self._on_error(error)

    def _enter(self, graph: int, args: Sequence[Any]) -> None:
        plan = self._plans[graph]
        values = {
            id: copy_of(value) if id in plan.overwritten and isinstance(value, torch.Tensor) else value
            for id, value in zip(plan.inputs, args, strict=True)
        }
        if graph in self._latest:
            self._latest[graph].values.clear()
        self._latest[graph] = GraphCall(graph, plan, values)
        self.calls.append(self._latest[graph])

    def _probe(self, call: GraphCall, number: int, buffers: Sequence[torch.Tensor]) -> None:
        (ids, checks), values = call.plan.probes[number], call.values
        # Later kernels reuse a buffer's memory, so whatever outlives this probe is copied.
        values.update(zip(ids, (buffer.clone() if self._keep else buffer for buffer in buffers), strict=True))
        call.strides.update(zip(ids, (buffer.stride() for buffer in buffers), strict=True))
        launches: dict[int, list[Evaluation]] = defaultdict(list)
        claims = [_claim_for(call.plan, check, values, call.strides) for check in checks]
        for check, claim in zip(checks, claims, strict=True):
            if claim and check.own_launch >= 0:
                launches[check.own_launch].append(claim.evaluation)
                claim.launch = launches[check.own_launch]
        for check, claim in zip(checks, claims, strict=True):
            self._visit(call, check, claim)
            for id in check.releases:
                values.pop(id, None)
        if not self._keep:
            values.update({id: values[id].clone() for id in ids if id in values})


def _claim_for(
    plan: KernelPlan, check: KernelCheck, values: dict[int, Any], strides: Strides
) -> KernelClaim | None:
    fragment = check.fragment
    inputs = [values.get(id) for id in fragment.inputs]
    observed = [values[ref.id] for ref in fragment.outputs]
    tensors = [x for x in (*inputs, *observed, *fragment.constants.values()) if isinstance(x, torch.Tensor)]
    if not all(map(has_plain_storage, tensors)):
        return None
    if check.own_launch >= 0 and plan.launches[check.own_launch].is_library:
        # Other kernels' work may have flowed in, but a library call reads real buffers.
        return KernelClaim(Evaluation(fragment, inputs), observed, Scope.LIBRARY_OP, strides=strides)
    stored = frozenset(fragment.inputs).difference(plan.inputs)
    evaluation = Evaluation(fragment, inputs, stored)
    return KernelClaim(evaluation, observed, Scope.GENERATED_KERNEL, strides=strides)


class KernelsCheck:
    """Listens to one execution of the compiled program."""

    def __init__(self, oracle: Oracle, record: Record, only: set[int] | None = None) -> None:
        self._oracle = oracle
        self._record = record
        self._only = only  # in a repeat, the ids of the checks to judge again
        self.wrong: dict[int, Finding] = {}  # by the id of the check

    def is_left_out(self, within: GraphCall, check: KernelCheck) -> bool:
        return self._only is not None and id(check) not in self._only

    def __call__(self, lowered: Lowered, call: BoxedCall, args: list[Any]) -> Any:
        if not lowered.plans:
            if lowered.why_no_plan and self._only is None:
                self._record.unchecked(lowered.why_no_plan, "kernels")
            return call(args)
        batch, failures = Batch(self._oracle), []
        faulty: set[int] = set()  # the plans with a wrong kernel

        def visit(within: GraphCall, check: KernelCheck, claim: Claim | None) -> None:
            if self.is_left_out(within, check):
                return
            if claim is None:
                within.miss(check, Gap(Reason.NOT_STRIDED, next(iter(check.fragment.labels()), "a kernel")))
                return
            with self._record.timing("audit"):
                batch.submit(claim, partial(settle, within, check))

        def settle(within: GraphCall, check: KernelCheck, claim: Claim, assessment: Assessment) -> None:
            # Control flow is judged whole too, for what happens between its bodies.
            bodies = {body for i in check.launches for body in within.plan.launches[i].bodies}
            is_explained = assessment.is_wrong and not faulty.isdisjoint(bodies)
            if is_explained or self._settle(lowered, within, check, claim, assessment):
                faulty.add(within.number)

        before: list[Any] = []

        def handwritten(probe: HandWritten, shown: Sequence[Any]) -> None:
            if self._only is None and probe.has_run:
                with self._record.timing("audit"):
                    self._judge_handwritten(probe, before.pop(), shown, lowered.backward)
            elif self._only is None:
                before.append(copies_keeping_aliases(list(shown)))

        def fail(error: Exception) -> None:
            failures.append(gap_from(error, "a compiled graph"))

        probe = CheckingProbe(
            lowered.plans,
            args,
            visit,
            keep=not self._oracle.on_cpu,
            on_error=fail,
            on_handwritten=handwritten,
        )
        with probing(probe):
            result = call(args)
        with unwatched(), torch.no_grad(), without_autocast(), self._record.timing("audit"):
            try:
                batch.flush()
            except Exception as error:
                fail(error)
        if self._only is None:
            gaps = [gap for within in probe.calls for gap in within.obligations()]
            self._record.obligations("kernels", failures[:1] or gaps)
        return result

    def _judge_handwritten(
        self, probe: HandWritten, before: Sequence[Any], after: Sequence[Any], backward: bool
    ) -> None:
        def kwargs_with(values: Sequence[Any]) -> Any:
            return substitute(probe.kwargs, lambda leaf: values[leaf.id] if isinstance(leaf, Ref) else leaf)

        outcome = {name: x for name, x in kwargs_with(after)["kwargs"].items() if isinstance(x, torch.Tensor)}
        judgement = judge_node(self._oracle, kwargs_with(before), outcome)
        record_launch(self._record, judgement, Side.COMPILED, probe.place, backward)

    def _settle(
        self,
        lowered: Lowered,
        within: GraphCall,
        check: KernelCheck,
        claim: Claim,
        assessment: Assessment,
    ) -> bool:
        """Says whether it is wrong."""
        nodes = [node for node in check.fragment.nodes if node.computes]
        place = next((node.place for node in reversed(nodes) if any(node.place)), Place())
        if assessment.is_wrong:
            assessment = self._recheck_reference(claim, assessment)
        if assessment.gap:
            within.miss(check, assessment.gap)
        if self._only is None:
            facts = [facts_of(x) for x in claim.evaluation.inputs[:3] if isinstance(x, torch.Tensor)]
            self._record.call("kernels", check.fragment.labels(), place, lowered.backward, facts, assessment)
        if not assessment.verdict or assessment.verdict.outcome is Outcome.SOUND:
            return False
        launches = [
            within.plan.launches[i].name for i in sorted(check.launches, key=lambda i: i != check.own_launch)
        ]
        kernel = launches[0] if launches else ""
        if shared := self._shared_with_eager(claim, assessment, nodes):
            # The op that is at fault inside a custom one has been named already.
            is_named = shared.op.is_composed and self._record.wrong_so_far(Side.EAGER)
            if self._only is None and not is_named:
                where = (shared.place, lowered.backward)
                blame_eager(
                    self._oracle, self._record, claim, assessment, *where, ops=[shared.label], kernel=kernel
                )
            return assessment.is_wrong
        earlier = sum(finding.stage is Stage.KERNEL for finding in self._record.wrong_so_far(Side.COMPILED))
        finding = self._record.find(
            assessment,
            Side.COMPILED,
            Stage.KERNEL,
            place,
            candidates=candidates_for(self._oracle, claim, assessment, earlier),
            claim=claim,
            texts={
                "kernel.txt": "\n".join(map(lowered.kernel_source, launches)),
                "graph.txt": as_text(check.fragment),
            },
        )
        finding.kernel, finding.backward, finding.bad_calls = (
            kernel,
            lowered.backward,
            int(self._only is None),
        )
        if assessment.is_wrong:
            self.wrong.setdefault(id(check), finding)
        return assessment.is_wrong

    def _recheck_reference(self, claim: Claim, assessment: Assessment) -> Assessment:
        """Clears the kernel if it was the reference that was wrong.

        Compiled code picks layouts that the eager program never had, and for which PyTorch's fp64 kernels
        have had no second opinion. So the CPU's kernels for contiguous tensors are asked too.
        """
        claim = claim.behind(assessment.pair)
        pair, fragment = assessment.pair, claim.evaluation.fragment
        if (
            not pair
            or pair.misfit()
            or any(n.op.row.addresses_storage or n.op.is_composed for n in fragment.nodes)
        ):
            return assessment
        plain = [x.cpu().contiguous() if isinstance(x, torch.Tensor) else x for x in claim.evaluation.inputs]
        runner = Runner(Oracle(torch.device("cpu")), independent=claim.scope is Scope.LIBRARY_OP)
        try:
            exact = Evaluation(fragment, plain).run(runner)[claim.blamed].to(pair.tensors[1].device)
        except CannotJudge:
            return assessment
        verdict = replace(pair, exact=exact).screen(self._oracle, claim.criteria(self._oracle))
        if verdict.outcome is not Outcome.SOUND or torch.allclose(exact, pair.tensors[1], equal_nan=True):
            return assessment
        ops = ", ".join(fragment.labels())
        if pair.slab:  # the others have had no such reference
            return Assessment(gap=Gap(Reason.NO_REFERENCE, claim.what, f"the float64 result of {ops} varies"))
        self._record.note(
            f"PyTorch's float64 result for {ops} depends on layout or device, so the CPU's was used"
        )
        return Assessment(verdict)

    def _shared_with_eager(self, claim: Claim, assessment: Assessment, nodes: list[Node]) -> Node | None:
        """The node at fault, if the kernel calls a library routine that gives eager the same wrong result."""
        is_library, pair = claim.scope is Scope.LIBRARY_OP, assessment.pair
        blamed = {op for finding in self._record.wrong_so_far(Side.EAGER) for op in finding.ops[:1]}
        suspect = next((node for node in reversed(nodes) if is_library or node.label in blamed), None)
        # One that is wrong in eager need not be wrong in the same way twice.
        if (
            suspect is None
            or not pair
            or (is_library and (not assessment.is_wrong or suspect.label in blamed))
        ):
            return suspect
        try:
            eager = claim.evaluation.rerun()[claim.blamed]
        except Exception as error:  # then it is not an eager program as it stands
            tolerate(error)
            return None
        beside_eager = replace(pair, exact=self._oracle.widen(pair.part_of(eager)))
        verdict = beside_eager.screen(self._oracle, claim.criteria(self._oracle))
        return suspect if verdict.outcome is Outcome.SOUND else None
