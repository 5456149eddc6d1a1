"""The Kernels check: each buffer that compiled code writes, against fp64 from the buffers seen before it."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from assay import _native
from assay.adapter.ops import has_plain_storage, unwatched, without_autocast
from assay.adapter.wrappers import BoxedCall, Lowered, probing
from assay.audit.casebook import Casebook, Finding
from assay.audit.checks.ops import blame_eager
from assay.audit.claim import Claim, Docket, Ruling
from assay.audit.evidence import KernelClaim, Strides, as_text
from assay.audit.fragment import Node, Place, substitute
from assay.audit.kernel_plan import KernelCheck, KernelPlan
from assay.audit.lane import Evaluation, Runner
from assay.audit.oracle import Oracle
from assay.audit.references import NoReference
from assay.audit.tensors import copy_of, facts_of
from assay.errors import tolerate


def each_check(
    plan: KernelPlan, args: list[Any], visit: Callable[[KernelCheck, Claim | None], None], keep: bool
) -> Any:
    """A probe that hands `visit` each check of one call of a graph. With `keep`, claims outlive the visit."""
    values = {
        id: copy_of(value) if id in plan.overwritten else value
        for id, value in zip(plan.inputs, args, strict=True)
    }
    strides: dict[int, tuple[int, ...]] = {}

    def probe(number: int, *buffers: torch.Tensor) -> None:
        ids, checks = plan.probes[number]
        with unwatched(), torch.no_grad(), without_autocast():
            # Later kernels reuse a buffer's memory, so whatever outlives this probe is copied.
            values.update(zip(ids, (buffer.clone() if keep else buffer for buffer in buffers), strict=True))
            strides.update(zip(ids, (buffer.stride() for buffer in buffers), strict=True))
            launches: dict[int, list[Evaluation]] = defaultdict(list)
            claims = [_claim_for(plan, check, values, strides) for check in checks]
            for check, claim in zip(checks, claims, strict=True):
                if claim and check.own_launch >= 0:
                    launches[check.own_launch].append(claim.evaluation)
                    claim.launch = launches[check.own_launch]
            for check, claim in zip(checks, claims, strict=True):
                visit(check, claim)
                for id in check.releases:
                    values.pop(id, None)
            if not keep:
                values.update({id: values[id].clone() for id in ids if id in values})

    return probe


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
        return KernelClaim(Evaluation(fragment, inputs), observed, _native.Scope.LIBRARY_OP, strides=strides)
    stored = frozenset(fragment.inputs).difference(plan.inputs)
    evaluation = Evaluation(fragment, inputs, stored)
    return KernelClaim(evaluation, observed, _native.Scope.GENERATED_KERNEL, strides=strides)


def _amplified(value: Any) -> Any:
    is_float = isinstance(value, torch.Tensor) and value.is_floating_point()
    return value * _native.TRIAL_GAIN if is_float else value


class KernelsCheck:
    """Listens to one execution of the compiled program."""

    def __init__(self, oracle: Oracle, book: Casebook, only: set[int] | None = None) -> None:
        self._oracle = oracle
        self._book = book
        self._only = only  # in a repeat, the ids of the checks to judge again
        self.wrong: dict[int, Finding] = {}  # by the id of the check

    def __call__(self, lowered: Lowered, call: BoxedCall, args: list[Any]) -> Any:
        plan = lowered.plan
        if plan is None:
            self._book.count("kernels", 0, 1)
            self._book.unchecked("kernels", "a compiled graph", lowered.why_no_plan)
            return call(args)
        docket = Docket(self._oracle)
        missed: dict[int, str] = dict.fromkeys(
            plan.unreachable, "one of its results matches no node of the graph"
        )

        def visit(check: KernelCheck, claim: Claim | None) -> None:
            if self._only is not None and id(check) not in self._only:
                return
            if claim is None:
                missed.update(dict.fromkeys(check.launches, "a tensor is not plain strided memory"))
                return
            with self._book.timing("audit"):
                docket.submit(claim, partial(self._settle, lowered, check, missed))

        with probing(each_check(plan, args, visit, keep=not self._oracle.on_cpu)):
            result = call(args)
        with unwatched(), torch.no_grad(), without_autocast(), self._book.timing("audit"):
            docket.flush()
        if self._only is None:
            total = len(plan.launches) - len(plan.draws)
            self._book.count("kernels", total - len(missed.keys() - plan.draws), total)
            for launch, why in missed.items():
                self._book.unchecked("kernels", plan.launches[launch].name, why)
        return result

    def _settle(
        self, lowered: Lowered, check: KernelCheck, missed: dict[int, str], claim: Claim, ruling: Ruling
    ) -> None:
        nodes = [node for node in check.fragment.nodes if node.computes]
        place = next((node.place for node in reversed(nodes) if any(node.place)), Place())
        if ruling.outcome == "wrong":
            ruling = self._appeal(claim, ruling)
        if ruling.outcome == "unchecked":
            missed.update(dict.fromkeys(check.launches, ruling.why_unchecked))
        if self._only is None:
            facts = [facts_of(x) for x in claim.evaluation.inputs[:3] if isinstance(x, torch.Tensor)]
            self._book.call("kernels", check.fragment.labels(), place, lowered.backward, facts, ruling)
        if ruling.outcome in ("sound", "unchecked"):
            return
        assert ruling.verdict and ruling.defendant and lowered.plan
        launches = [
            lowered.plan.launches[i].name for i in sorted(check.launches, key=lambda i: i != check.own_launch)
        ]
        kernel = launches[0] if launches else ""
        if shared := self._shared_with_eager(claim, ruling, nodes):
            if self._only is None:
                where = {"kernel": kernel, "ops": [shared.label]}
                blame_eager(self._oracle, self._book, claim, ruling, shared.place, lowered.backward, **where)
            return
        finding = self._book.sight(
            ruling.verdict,
            ruling.defendant,
            place,
            claim=claim,
            texts={
                "kernel.txt": "\n".join(map(lowered.kernel_source, launches)),
                "graph.txt": as_text(check.fragment),
            },
            candidates=self._candidates(claim, ruling),
            side="compiled",
            stage="kernel",
            kernel=kernel,
            backward=lowered.backward,
            bad_calls=int(self._only is None),
        )
        if ruling.outcome == "wrong":
            self.wrong.setdefault(id(check), finding)

    def _appeal(self, claim: Claim, ruling: Ruling) -> Ruling:
        """Clears the kernel if it was the reference that was wrong.

        Compiled code picks layouts that the eager program never had, and for which PyTorch's fp64 kernels
        have had no second opinion. So the CPU's kernels for contiguous tensors are asked too.
        """
        assert ruling.defendant
        defendant, evaluation = ruling.defendant, claim.evaluation
        plain = [x.cpu().contiguous() if isinstance(x, torch.Tensor) else x for x in evaluation.inputs]
        try:
            exact = Evaluation(evaluation.fragment, plain).run(Runner(Oracle(torch.device("cpu"))))[
                ruling.result
            ]
        except NoReference:
            return ruling
        again = replace(defendant, exact=exact.to(defendant.exact.device))
        verdict = again.rescreen(self._oracle, claim.charge(self._oracle), defendant.observed)
        if verdict.outcome != "sound" or torch.allclose(again.exact, defendant.exact, equal_nan=True):
            return ruling
        ops = ", ".join(evaluation.fragment.labels())
        self._book.note(
            f"PyTorch's float64 result for {ops} depends on layout or device, so the CPU's was used"
        )
        return Ruling(verdict)

    def _shared_with_eager(self, claim: Claim, ruling: Ruling, nodes: list[Node]) -> Node | None:
        """The node at fault, if the kernel calls a library routine that gives eager the same wrong result."""
        assert ruling.defendant
        is_library = claim.scope == _native.Scope.LIBRARY_OP
        blamed = {finding["ops"][0] for finding in self._book.wrong_ones(side="eager")}
        suspect = next((node for node in reversed(nodes) if is_library or node.label in blamed), None)
        if suspect is None or (is_library and ruling.outcome == "imprecise"):
            return suspect
        try:
            eager = claim.evaluation.rerun()[ruling.result]
        except Exception as error:  # then it is not an eager program as it stands
            tolerate(error)
            return None
        alike = replace(ruling.defendant, exact=self._oracle.widen(eager))
        verdict = alike.rescreen(self._oracle, claim.charge(self._oracle), ruling.defendant.observed)
        return suspect if verdict.outcome == "sound" else None

    def _candidates(self, claim: Claim, ruling: Ruling) -> list[dict[str, Any]]:
        fragment = claim.evaluation.fragment
        by_label: dict[str, list[Node]] = defaultdict(list)
        for node in fragment.behind(fragment.outputs[ruling.result]):
            if node.computes:
                by_label[node.label].append(node)
        tries_gains = _native.is_worth_fitting(len(by_label), len(self._book.wrong_ones(stage="kernel")))
        fits = {
            label: self._fit(claim, ruling, label) if tries_gains else _native.NOT_FITTED
            for label in by_label
        }
        return [
            {"op": label, "origin": nodes[0].origin, "fit": fits[label], **nodes[0].place._asdict()}
            for label, nodes in by_label.items()
        ]

    def _fit(self, claim: Claim, ruling: Ruling, label: str) -> float:
        """How much of the error a small gain on one op would explain."""
        assert ruling.defendant

        def amplify(node: Node, result: Any) -> Any:
            if node.label != label or node.op.name.endswith("_"):
                return result
            return substitute(result, _amplified)

        exact = ruling.defendant.exact
        if not exact.is_floating_point():
            # No gain explains a wrong index or mask, so the op that turns values into one is suspected.
            nodes = [node for node in claim.evaluation.fragment.nodes if node.label == label]
            return any(dtype and not dtype.is_floating_point for node in nodes for dtype in node.dtypes) * 1.0
        try:
            effect = claim.evaluation.run(Runner(self._oracle), amplify)[ruling.result] - exact
        except NoReference:
            return 0
        error = ruling.defendant.observed.to(exact.device) - exact
        effect, error = (t.nan_to_num(0, 0, 0).flatten() for t in (effect, error))
        return _native.explained_share(float(effect @ error), float(effect @ effect), float(error @ error))
