"""A launch of a hand-written Triton kernel. Its script holds the source, and tests the judged blocks."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from assay._native import Verdict
from assay.adapter.ops import op_of
from assay.adapter.triton_launch import Launch
from assay.audit.checks.launches import Witness, judge_launch
from assay.audit.oracle import Oracle
from assay.ir.copying import Mover
from assay.ir.trees import substitute, with_tensors
from assay.repro.candidate import Candidate, Failure, Results
from assay.repro.copied import copied
from assay.repro.program import Program
from assay.repro.symptom import Symptom


class _Elements(Symptom):
    def __init__(self, position: int, witness: Witness, verdict: Verdict) -> None:
        self._position, self._pair, self._verdict = position, witness.pair, verdict
        self.tensors = {"elements": witness.elements}

    def step(self, plain: list[str]) -> list[str]:
        tensor, dtype = f"inputs[{self._position}]", self._pair.tensors[0].dtype
        memory = f"{tensor}.new_empty(0, dtype={dtype}).set_({tensor}.untyped_storage())"
        return [*plain, f'results.append({memory}[data["elements"]])']

    def failure(self, oracle: Oracle, candidate: Candidate, results: Results) -> Failure | None:
        return Failure.of(
            candidate, len(results) - 1, replace(self._pair, observed=results[-1]), self._verdict
        )


def programs(oracle: Oracle, launch: Launch) -> Iterator[Program]:
    given = {name: value for name, value in launch.given.items() if name not in ("grid", "warmup")}
    spent = Launch(launch.kernel, with_tensors(given, Mover(always_copy=True)), launch.grid)
    spent.run = partial(launch.kernel[launch.grid], **spent.given)
    judgement = judge_launch(oracle, spent)
    if not (judgement.witness and judgement.assessment.verdict):
        return

    def spelled(leaf: Any) -> Any:
        return leaf if isinstance(leaf, torch.Tensor) else copied(leaf)

    kernel = copied(launch.kernel)
    op = op_of(replace(kernel, text=f"{kernel.text}[{launch.grid}]"))
    program = Program.of_calls(op, [((), substitute(given, spelled))], oracle.device.type)
    position = [x is launch.tensors[judgement.witness.argument] for x in program.inputs].index(True)
    symptom = _Elements(position, judgement.witness, judgement.assessment.verdict)
    yield replace(program, inputs=[x.detach() for x in program.inputs], symptom=symptom)
