"""An op on sparse or nested tensors. Its script builds them from plain ones, and tests dense results."""

from dataclasses import dataclass
from typing import Any

import torch

from assay._native import Scope
from assay.adapter.ops import op_of
from assay.adapter.watcher import Args, Kwargs
from assay.audit.checks.eager_call import EagerCall
from assay.audit.oracle import Oracle
from assay.ir.fragment import Fragment, Node, Ref
from assay.ir.op import Op
from assay.ir.structured import constructor_of, is_structured, values_of
from assay.ir.trees import tensors_in, with_tensors
from assay.repro.candidate import Candidate, Failure, Results
from assay.repro.program import Program, tensors_of
from assay.repro.symptom import Symptom

aten = torch.ops.aten


@dataclass
class _DenseForms(Symptom):
    op: Op
    args: Args
    kwargs: Kwargs

    def failure(self, oracle: Oracle, candidate: Candidate, results: Results) -> Failure | None:
        args, kwargs = with_tensors(
            (self.args, self.kwargs), torch.clone if self.op.overwrites else torch.detach
        )
        claim = EagerCall(self.op, args, kwargs).claim(self.op.target(*args, **kwargs), Scope.LIBRARY_OP)
        return Failure.of_claim(oracle, candidate, claim) if claim else None


def program(op: Op, args: Args, kwargs: Kwargs, result: Any, device: str) -> Program:
    fragment = Fragment([], [], [])
    inputs: list[torch.Tensor] = []

    def add(called: Op, args: Args, kwargs: Kwargs) -> Node:
        args, kwargs = with_tensors((args, kwargs), refer)
        fragment.nodes.append(Node(len(fragment.nodes), called, args, kwargs, ()))
        return fragment.nodes[-1]

    def refer(tensor: torch.Tensor) -> Ref:
        if is_structured(tensor):
            build = constructor_of(tensor, values_of(tensor))
            return Ref(add(op_of(build.func), build.args, build.keywords).id)
        inputs.append(tensor)
        fragment.inputs.append(-len(inputs))
        return Ref(-len(inputs))

    node = add(op, args, kwargs)
    written = dict(zip(node.written(), tensors_in(op.written(args, kwargs)), strict=True))
    for ref, tensor in (written or tensors_of(node, result)).items():
        if is_structured(tensor):
            densify, rest = (aten.to_padded_tensor, [0.0]) if tensor.is_nested else (aten.to_dense, [])
            ref = Ref(add(op_of(densify.default), (ref, *rest), {}).id)
        fragment.outputs.append(ref)
    return Program(fragment, inputs, device, symptom=_DenseForms(op, args, kwargs))
