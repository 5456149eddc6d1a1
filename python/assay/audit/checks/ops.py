"""The Ops check: each eager op against fp64 on its own inputs."""

from functools import partial
from typing import Any

import torch

from assay import _native
from assay.adapter.ops import Op, Watcher, has_plain_storage
from assay.audit.casebook import Casebook
from assay.audit.claim import Claim, Docket, Ruling
from assay.audit.fragment import Fragment, Node, Place, Ref, flatten, substitute
from assay.audit.lane import Evaluation
from assay.audit.locator import Locator
from assay.audit.oracle import Oracle, is_inexact
from assay.audit.references import drawn_results, is_pure_draw, second_opinion_for, small_version
from assay.audit.tensors import Facts, copy_of, facts_of, poison
from assay.errors import tolerate

REPEATS = 5  # executions of a wrong call, to tell a race from a steady fault


class EagerCall:
    """One op call as a one-node fragment. Make it before the call, to keep what the op overwrites."""

    def __init__(self, op: Op, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.op = op
        self.inputs: list[torch.Tensor] = []
        self._args, self._kwargs = substitute((args, kwargs), self._refer)
        self._written = op.written(self._args, self._kwargs)
        self.overwritten = [self.inputs[ref.id] for ref in self._written]
        self.is_plain = all(map(has_plain_storage, self.inputs))
        if self.is_plain and self.overwritten:
            doomed = {tensor.untyped_storage() for tensor in self.overwritten}
            self.inputs = [copy_of(t) if t.untyped_storage() in doomed else t for t in self.inputs]

    def _refer(self, leaf: Any) -> Any:
        if not isinstance(leaf, torch.Tensor):
            return leaf
        self.inputs.append(leaf)
        return Ref(len(self.inputs) - 1)

    def claim(self, result: Any, scope: _native.Scope, *, second_opinion: bool = False) -> Claim | None:
        """None if the op gave no tensor to judge."""
        results = list(flatten(result))
        drawn = [results[i] for i in drawn_results(self.op)]
        inputs = [*self.inputs, *drawn]
        id = len(inputs)
        dtypes = tuple(value.dtype if isinstance(value, torch.Tensor) else None for value in results)
        draws = tuple(Ref(i) for i in range(len(self.inputs), id))
        judged = {
            Ref(id, i): value
            for i, value in enumerate(results)
            if isinstance(value, torch.Tensor)
            and not any(value is tensor for tensor in (*self.overwritten, *drawn))
        }
        judged.update(zip(self._written, self.overwritten, strict=True))
        if second_opinion and any(is_inexact(value.dtype) for value in judged.values()):
            # Which of two tied elements an index names is the kernel's own choice.
            judged = {ref: value for ref, value in judged.items() if is_inexact(value.dtype)}
        if not judged:
            return None
        self.is_plain = self.is_plain and all(map(has_plain_storage, judged.values()))
        node = Node(id, self.op, self._args, self._kwargs, dtypes, draws=draws)
        evaluation = Evaluation(Fragment(list(range(id)), [node], list(judged)), inputs)
        return Claim(evaluation, list(judged.values()), scope, second_opinion)


class OpsCheck(Watcher):
    def __init__(self, oracle: Oracle, book: Casebook, locator: Locator) -> None:
        super().__init__()
        self._oracle = oracle
        self._book = book
        self._locator = locator
        self._docket = Docket(oracle)

    def finish(self) -> None:
        self._docket.flush()

    def call(self, op: Op, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if op.is_view:
            return op.target(*args, **kwargs)
        if op.is_allocator:
            result = op.target(*args, **kwargs)
            return poison(result) if has_plain_storage(result) else result
        place, backward = self._locator.here()
        call = EagerCall(op, args, kwargs)
        if call.is_plain:
            for tensor in call.overwritten:
                self._docket.before_writing(tensor)
        result = op.target(*args, **kwargs)
        claim = None if is_pure_draw(op) else call.claim(result, _native.Scope.LIBRARY_OP)
        if claim is None:
            return result
        if not call.is_plain:
            self._settle(
                place, backward, [], claim, Ruling(why_unchecked="a tensor is not plain strided memory")
            )
            return result
        facts = [facts_of(tensor) for tensor in call.inputs[:3]]
        try:
            self._ask_second_opinion(call, claim, place, backward)
        except Exception as error:
            self._book.unchecked("ops", f"a second opinion on {op.label}", tolerate(error))
        self._docket.submit(claim, partial(self._settle, place, backward, facts))
        return result

    def _ask_second_opinion(self, call: EagerCall, claim: Claim, place: Place, backward: bool) -> None:
        node = claim.evaluation.fragment.nodes[0]
        layouts = tuple(
            (t.dtype, t.dim(), t.is_contiguous(), t.dim() and t.shape[-1] % 8 == 0) for t in call.inputs[:3]
        )
        flags = tuple(
            leaf for leaf in (*node.args, *node.kwargs.values()) if isinstance(leaf, bool | str | None)
        )
        signature = (call.op, layouts, flags)
        if signature in self._oracle.seconded or not call.inputs:
            return
        self._oracle.seconded.add(signature)
        if call.op in self._oracle.distrusted or not second_opinion_for(call.op, not self._oracle.on_cpu):
            return
        args, kwargs = substitute(
            (node.args, node.kwargs), lambda x: call.inputs[x.id] if isinstance(x, Ref) else x
        )
        args, kwargs = substitute(
            (small_version(call.op, args), kwargs), lambda x: copy_of(x) if isinstance(x, torch.Tensor) else x
        )
        again = EagerCall(call.op, args, kwargs)
        doubt = again.claim(call.op.target(*args, **kwargs), _native.Scope.LIBRARY_OP, second_opinion=True)
        if doubt is None:
            return
        ruling = doubt.judge(self._oracle)
        if ruling.outcome != "wrong":
            return
        # If the op's own fp64 kernel disagrees with it too, the ordinary check will say so.
        if Claim(doubt.evaluation, doubt.observed, doubt.scope).judge(self._oracle).outcome == "sound":
            self._oracle.distrusted.add(call.op)
            blame_eager(self._oracle, self._book, doubt, ruling, place, backward)

    def _settle(self, place: Place, backward: bool, facts: list[Facts], claim: Claim, ruling: Ruling) -> None:
        op = claim.evaluation.fragment.nodes[0].op
        self._book.count("ops", ruling.outcome != "unchecked", 1)
        self._book.call("ops", [op.label], place, backward, facts, ruling)
        if ruling.outcome == "unchecked":
            self._book.unchecked("ops", op.label, ruling.why_unchecked)
        elif ruling.outcome != "sound":
            claim.second_opinion = op in self._oracle.distrusted
            blame_eager(self._oracle, self._book, claim, ruling, place, backward)


def blame_eager(
    oracle: Oracle, book: Casebook, claim: Claim, ruling: Ruling, place: Place, backward: bool, **extra: Any
) -> None:
    assert ruling.verdict and ruling.defendant
    fragment = claim.evaluation.fragment
    culprit = next(node for node in reversed(fragment.nodes) if node.computes)
    fields = {"side": "eager", "stage": "op", "ops": extra.pop("ops", [culprit.label])}
    is_first = not book.wrong_ones(**fields)
    finding = book.sight(
        ruling.verdict, ruling.defendant, place, claim=claim, backward=backward, **fields, **extra
    )
    if claim.second_opinion:
        finding["reason"] += ", against a reference that does not use the op: its float64 kernel is wrong too"
    if is_first and ruling.outcome == "wrong" and not culprit.op.is_random:
        finding["runs"] = REPEATS
        finding["bad_runs"] = 1
        for _ in range(REPEATS - 1):
            observed = claim.evaluation.rerun()[ruling.result]
            finding["bad_runs"] += (
                ruling.defendant.rescreen(oracle, claim.charge(oracle), observed).outcome == "wrong"
            )
