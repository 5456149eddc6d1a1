"""Calls that have a registered reference, each judged as one op, forward and backward."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from assay._native import Scope
from assay.adapter.autograd_graph import Subgraph, edges_of
from assay.adapter.ops import latest_autograd_node, running_autograd_node, with_autograd, without_autocast
from assay.adapter.user_calls import Function, UserCall
from assay.adapter.watcher import unwatched
from assay.audit.checks.eager_call import EagerCall
from assay.audit.claim import Claim, claim_on
from assay.ir.fragment import Place
from assay.ir.gap import CannotJudge, Gap, Reason, gap_from
from assay.ir.op import plain_op
from assay.ir.tensors import copy_of, same_bits
from assay.ir.trees import flatten, tensors_in, with_tensors

Submit = Callable[[Claim | Gap, Place, bool], None]  # with whether it is of the backward pass
Reading = Callable[[Any], None]  # notices what a kernel has written there with no op to show for it


@contextmanager
def _apart() -> Iterator[None]:
    with unwatched(), torch.no_grad(), without_autocast():
        yield


@dataclass
class _Call:
    """As a function of its tensors alone."""

    user: UserCall
    place: Place
    inputs: list[Tensor]  # as they were before the call
    differentiated: list[int]
    twins: list[int]  # for each input, the first that is the same tensor
    of_op: Claim | None = None  # the forward of a custom op
    outputs: list[int] = field(default_factory=list)  # positions among its flattened results
    cotangents: dict[int, Tensor] = field(default_factory=dict)  # by output
    gradients: dict[int, Tensor] = field(default_factory=dict)  # by input

    def _run(self, function: Function, inputs: list[Tensor]) -> tuple[list[Tensor | None], list[Tensor]]:
        """Its outputs, and its inputs as it leaves them."""
        copies = [copy_of(x) for x in inputs]
        remaining = (copies[twin] for twin in self.twins)
        args, kwargs = with_tensors((self.user.args, self.user.kwargs), lambda _: next(remaining))
        results = list(flatten(function(*args, **kwargs)))
        if max(self.outputs, default=-1) >= len(results):
            why = f"its reference gives {len(results)} results, of {max(self.outputs) + 1}"
            raise CannotJudge(Reason.NO_REFERENCE, self.user.label, why)
        return [results[i] for i in self.outputs], copies

    def forward(self, function: Function, *inputs: Tensor) -> list[Tensor | None]:
        """A kernel may use an input as scratch, so one counts only if the reference changes it."""
        outputs, after = self._run(function, list(inputs))
        is_real = function is self.user.function
        return outputs + [
            x if is_real or not same_bits(x, y) else None for x, y in zip(after, inputs, strict=True)
        ]

    def backward(self, function: Function, given: list[int], *tensors: Tensor) -> list[Tensor]:
        inputs, cotangents = [x.detach() for x in tensors[: len(self.inputs)]], tensors[len(self.inputs) :]
        with with_autograd(), torch.enable_grad():
            leaves = [inputs[i].requires_grad_() for i in self.differentiated]
            outputs = self._run(function, inputs)[0]
            pairs = [
                (y, dy.clone())
                for i, dy in zip(given, cotangents, strict=True)
                if (y := outputs[i]) is not None and y.requires_grad
            ]
            roots, seeds = zip(*pairs, strict=True)
            return list(torch.autograd.grad(roots, leaves, seeds, materialize_grads=True))


class ReferencedCalls:
    def __init__(self, submit: Submit) -> None:
        self._submit = submit
        self._depth = 0
        self._nodes: set[int] = set()  # of autograd, whose gradients a reference answers for
        self._in_backward: dict[int, _Call] = {}

    @property
    def is_inside(self) -> bool:
        """Whether a reference answers for what is being computed."""
        return self._depth > 0 or (bool(self._nodes) and running_autograd_node() in self._nodes)

    def begin(
        self, user: UserCall, place: Place, backward: bool, before_reading: Reading
    ) -> Callable[[Any], None]:
        tensors = tensors_in((user.args, user.kwargs))
        twins = [next(i for i, other in enumerate(tensors) if other is x) for x in tensors]
        is_recorded = torch.is_grad_enabled()
        edges = edges_of(tensors) if is_recorded else []
        differentiated = [i for i, edge in enumerate(edges) if edge and twins[i] == i]
        with _apart():
            inputs = [copy_of(x.detach()) for x in tensors]
            # The arguments are kept only for their places.
            args, kwargs = with_tensors((user.args, user.kwargs), lambda _: torch.empty(0))
            op_call = user.op and EagerCall(user.op, *with_tensors((user.args, user.kwargs), Tensor.detach))
        call = _Call(user._replace(args=args, kwargs=kwargs), place, inputs, differentiated, twins)
        first = latest_autograd_node() + 1
        self._depth += 1

        def end(result: Any) -> None:
            with _apart():
                before_reading((result, tensors))
            self._depth -= 1
            try:
                call.outputs = [i for i, leaf in enumerate(flatten(result)) if isinstance(leaf, Tensor)]
                if differentiated and is_recorded:
                    self._follow_backward(call, Subgraph(first, edges, tensors_in(result)), before_reading)
                with _apart():
                    result = with_tensors(result, Tensor.detach)
                    call.of_op = op_call.claim(result, Scope.LIBRARY_OP) if op_call else None
                    self._submit(call.of_op or self._forward_claim(call, result, tensors), place, backward)
            except Exception as error:
                self._submit(gap_from(error, user.label), place, backward)

        return end

    def _claim(
        self, call: _Call, run: Callable[..., Any], inputs: list[Tensor], observed: list[Tensor]
    ) -> Claim:
        user = call.user
        op = plain_op(user.label, partial(run, user.function), partial(run, user.reference), is_formula=True)
        return claim_on(op, inputs, observed)

    def _forward_claim(self, call: _Call, result: Any, inputs_now: list[Tensor]) -> Claim:
        return self._claim(
            call, call.forward, call.inputs, [*tensors_in(result), *map(Tensor.detach, inputs_now)]
        )

    def _follow_backward(self, call: _Call, subgraph: Subgraph, before_reading: Reading) -> None:
        """Otherwise its backward is left to be judged op by op."""
        if not subgraph.is_separable:
            return
        if subgraph.is_closed:
            self._nodes |= subgraph.numbers

        def on_entering(position: int, gradient: Tensor) -> None:
            if position in call.cotangents:  # in an earlier backward pass
                self._judge_backward(call)
            self._in_backward[id(call)] = call
            with _apart():
                call.cotangents[position] = copy_of(gradient.detach())

        def on_leaving(position: int, gradient: Tensor) -> None:
            with _apart():
                before_reading(gradient)
                earlier = call.gradients.get(position)
                call.gradients[position] = (
                    gradient.detach().clone() if earlier is None else earlier + gradient
                )

        subgraph.listen(on_entering, on_leaving)

    def _judge_backward(self, call: _Call) -> None:
        given, cotangents = list(call.cotangents), list(call.cotangents.values())
        with _apart():
            observed = [call.gradients.get(i, torch.zeros_like(call.inputs[i])) for i in call.differentiated]
            call.cotangents, call.gradients = {}, {}

            def run(function: Function, *tensors: Tensor) -> list[Tensor]:
                return call.backward(function, given, *tensors)

            claim = self._claim(call, run, [*call.inputs, *cotangents], observed)
            claim.kept_as = call.of_op and replace(call.of_op, differentiated=call.differentiated)
            self._submit(claim, call.place, True)

    def finish(self) -> None:
        while self._in_backward:
            self._judge_backward(self._in_backward.popitem()[1])
