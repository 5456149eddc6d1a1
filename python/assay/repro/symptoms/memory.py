"""What a view addresses and where a write lands, measured as the audit measures them."""

import torch

from assay._native import OpModel
from assay.audit.checks import memory
from assay.audit.judge import Pair
from assay.audit.oracle import Oracle
from assay.repro.candidate import Candidate, Failure, Results
from assay.repro.copied import copied
from assay.repro.program import Program
from assay.repro.symptom import Symptom


def _against(
    oracle: Oracle, candidate: Candidate, results: Results, position: int, exact: torch.Tensor, identity: str
) -> Failure | None:
    pair = Pair(
        results[position].cpu(),
        exact,
        oracle.allowance(OpModel(), results[position].dtype),
        identity=identity,
    )
    return Failure.screened(oracle, candidate, position, pair)


class Views(Symptom):
    """Or an allocation."""

    def __init__(self, program: Program) -> None:
        self.definitions = copied(memory.geometry).definitions
        self._count, self._base = len(program.fragment.outputs), "inputs[0]" if program.inputs else "None"

    def step(self, plain: list[str]) -> list[str]:
        numbers = f"[n for view in results[:{self._count}] for n in geometry(view, {self._base})]"
        return [*plain, f"results.append(torch.tensor({numbers}))"]

    def failure(self, oracle: Oracle, candidate: Candidate, results: Results) -> Failure | None:
        op, last = candidate.program.fragment.nodes[0].op, self._count - 1
        exact = memory.geometry_on_meta(op, *candidate.program.arguments())()
        identity = memory.ALLOCATION if op.is_allocator else memory.VIEW
        failure = _against(oracle, candidate, results, -1, torch.tensor(exact), identity)
        if failure or op.is_allocator:
            return failure
        addressed = oracle.widen(memory.addressed_by(results[last]))
        return _against(oracle, candidate, results, last, addressed, memory.VIEW_READ)


class GuardBands(Symptom):
    def __init__(self, program: Program) -> None:
        self.definitions = copied(memory.bytes_around).definitions
        self._written = [program.fragment.inputs.index(ref.id) for ref in program.fragment.nodes[0].written()]

    def step(self, plain: list[str]) -> list[str]:
        return [
            *plain,
            f"written = [{', '.join(f'inputs[{i}]' for i in self._written)}]",
            "results.append(torch.cat([bytes_around(x, written) for x in written]))",
        ]

    def failure(self, oracle: Oracle, candidate: Candidate, results: Results) -> Failure | None:
        written = [candidate.program.inputs[i] for i in self._written]
        exact = torch.cat([memory.bytes_around(x, written) for x in written])
        if exact.shape != results[-1].shape:  # an `out` was resized
            return None
        return _against(oracle, candidate, results, -1, exact, memory.GUARD)
