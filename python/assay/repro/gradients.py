"""What a stored op's gradients should be, element by element, from fp64 differences."""

from collections.abc import Iterator

import torch

from assay import _native
from assay.audit.judge import Pair
from assay.audit.lanes.evaluation import Evaluation
from assay.audit.lanes.runner import Runner
from assay.audit.oracle import Oracle
from assay.repro.listing import seed_for
from assay.repro.program import Program

_ELEMENTS = 48  # of each gradient; each takes two calls
_FLOAT32_TERMS = 16  # how much larger than itself a gradient's terms may be


def gradient_pairs(
    oracle: Oracle, program: Program, results: list[torch.Tensor]
) -> Iterator[tuple[int, Pair]]:
    """By position among the results. The elements that are left out may have any value."""
    leaves = [i for i, x in enumerate(program.inputs) if x.requires_grad]
    point = [oracle.widen(x.detach()).contiguous() for x in program.inputs]
    outputs = program.fragment.run(program.fresh_inputs())

    def total() -> float:
        values = Evaluation(program.fragment, point).run(Runner(oracle))
        roots = (value for value, y in zip(values, outputs, strict=True) if y.requires_grad)
        return sum(float((value * seed_for(value)).sum()) for value in roots)

    here = total()
    for position, i in enumerate(leaves, len(results) - len(leaves)):
        flat = point[i].view(-1)
        exact, spread = torch.zeros_like(flat), torch.full_like(flat, torch.inf)
        for place in torch.linspace(0, len(flat) - 1, min(len(flat), _ELEMENTS)).long().tolist():
            start = float(flat[place])
            step, slopes = _native.DERIVATIVE_STEP * (abs(start) or 1), []
            for sign in (1, -1):
                flat[place] = start + sign * step
                slopes.append(sign * (total() - here) / step)
            flat[place], exact[place], spread[place] = start, sum(slopes) / 2, abs(slopes[0] - slopes[1])
        allowance = _native.derivative_allowance(_FLOAT32_TERMS * float(exact.abs().max()), 0)
        yield (
            position,
            Pair(results[position], exact.view_as(point[i]), allowance, spread=spread.view_as(point[i])),
        )
