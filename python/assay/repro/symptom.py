"""How a script sees a fault that is not simply a wrong value among its program's results."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import torch

from assay.audit.oracle import Oracle

if TYPE_CHECKING:
    from assay.repro.candidate import Candidate, Failure, Results


class Symptom(ABC):
    # Whether it holds for any piece of the program, at any size. If not, the call stays as it was
    # made: uncompiled, and with all the memory around its operands.
    can_be_reduced = False
    is_seeded = False  # so one execution of its lines tells what every other would
    definitions: Sequence[str] = ()  # that its lines need
    tensors: Mapping[str, torch.Tensor] = {}  # that its lines read from `data`

    def step(self, plain: list[str]) -> list[str]:
        """The lines that lead from `function` and `inputs` to `results`, given the usual ones."""
        return plain

    @abstractmethod
    def failure(self, oracle: Oracle, candidate: "Candidate", results: "Results") -> "Failure | None": ...
