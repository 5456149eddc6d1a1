"""A call of somebody's function that has a reference. Its script imports the function's file."""

import operator
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch

from assay.adapter.ops import op_of
from assay.adapter.user_calls import UserCall
from assay.audit.checks.references import ReferencedCalls
from assay.audit.claim import Claim
from assay.audit.oracle import Oracle
from assay.ir.fragment import Place, Ref
from assay.ir.gap import Gap
from assay.ir.trees import tensors_in
from assay.repro.candidate import Candidate, Failure, Results
from assay.repro.program import Program
from assay.repro.source import Spelled
from assay.repro.symptom import Symptom

MODEL_MODULE = "user_model"  # under which a script loads the model file


@dataclass
class _Reference(Symptom):
    call: UserCall

    def failure(self, oracle: Oracle, candidate: Candidate, results: Results) -> Failure | None:
        claims: dict[bool, Claim | Gap] = {}  # by whether they are of the backward pass
        calls = ReferencedCalls(lambda claim, place, backward: claims.update({backward: claim}))

        def followed(*inputs: torch.Tensor) -> list[torch.Tensor]:
            args, kwargs = candidate.program.arguments(inputs)
            end = calls.begin(self.call._replace(args=args, kwargs=kwargs), Place(), False, lambda _: None)
            end(result := self.call.function(*args, **kwargs))
            return tensors_in(result)

        candidate.execute(followed)
        calls.finish()
        for backward, claim in claims.items():
            if isinstance(claim, Claim):
                first = len(results) - len(claim.observed) if backward else 0
                if failure := Failure.of_claim(oracle, candidate, claim, first):
                    return failure
        return None


def _spelled(function: Any) -> Spelled:
    owner = getattr(function, "__self__", None)  # of an autograd.Function's `apply`
    home, name = (owner or function).__module__, (owner or function).__qualname__ + ".apply" * bool(owner)
    if "<" in name:
        raise ValueError(f"{name} cannot be imported")
    operator.attrgetter(name)(sys.modules[home])  # raises unless the script will find it
    home = MODEL_MODULE if sys.modules[home] is sys.modules.get(MODEL_MODULE) else home
    lines = ["import importlib", f"yours = importlib.import_module({home!r})", ""]
    return Spelled(function, f"yours.{name}", lines)


def programs(call: UserCall, device: str, autocast: torch.dtype | None) -> Iterator[Program]:
    op = op_of(_spelled(call.function))
    program = Program.of_calls(op, [(call.args, call.kwargs)], device, _Reference(call))
    program.fragment.outputs = [Ref(program.fragment.nodes[0].id)]
    yield replace(program, autocast=autocast, returns_tree=True)
