"""A random op's distribution. Its script counts one kind of event among many draws, at a fixed seed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import torch

from assay import _native
from assay.audit.checks.distributions import likest_lags
from assay.audit.oracle import Oracle
from assay.ir.dtypes import code_of
from assay.ir.trees import tensors_in
from assay.repro.candidate import Candidate, Failure, Results
from assay.repro.program import Program
from assay.repro.symptom import Symptom
from assay.semantics.context import Named
from assay.semantics.laws import LAWS, Sample
from assay.semantics.samples import enlarged

_BODY_LIMITS = 8  # evenly spaced; each tail has one more at every power of two

# For each measure of one call, bounds on the chance that it is at most a limit.
Chances = Callable[[float], tuple[torch.Tensor, torch.Tensor]]


def _in_pairs(values: torch.Tensor, lag: int) -> torch.Tensor:
    return values[: len(values) // (2 * lag) * 2 * lag].view(-1, 2, lag).transpose(0, 1)


@dataclass
class _Tally(Symptom):
    measure: str  # independent numbers, from a call's result `y`
    chances: Chances
    calls: int
    seed: int
    limit: float = 0
    lag: int = 0  # if not zero, it counts pairs so far apart that lie on one side of the limit

    is_seeded = True

    def step(self, plain: list[str]) -> list[str]:
        lines = [
            f"torch.manual_seed({self.seed})",
            f"outcomes = (y for _ in range({self.calls}) for y in function(*inputs))",
            f"draws = torch.cat([{self.measure}.to('cpu', torch.float64, copy=True) for y in outcomes])",
            f"events = draws <= float('{self.limit!r}')",
        ]
        if self.lag:
            whole = f"len(events) - len(events) % {2 * self.lag}"
            lines.append(f"events = torch.eq(*events[: {whole}].view(-1, 2, {self.lag}).unbind(1))")
        return [*lines, "results = [draws, events.sum().double()]"]

    def due(self) -> tuple[float, float]:
        """The mean of its count, and that count's rounding."""
        low, high = (end.clamp(0, 1) for end in self.chances(self.limit))
        chance, doubt, times = (low + high) / 2, (high - low) / 2, self.calls
        if self.lag:
            (first, second), doubts = (_in_pairs(x.repeat(times), self.lag) for x in (chance, doubt))
            chance, doubt, times = first * second + (1 - first) * (1 - second), doubts.sum(0), 1
        mean, variance, slack = (times * float(x.sum()) for x in (chance, chance * (1 - chance), doubt))
        return mean, _native.tally_rounding(variance, slack)

    def surprise(self, draws: torch.Tensor) -> float:
        events = draws <= self.limit
        mean, rounding = self.due()
        return (
            abs(int((torch.eq(*_in_pairs(events, self.lag)) if self.lag else events).sum()) - mean) / rounding
        )

    def failure(self, oracle: Oracle, candidate: Candidate, results: Results) -> Failure | None:
        expected, rounding = (torch.tensor(x, dtype=torch.float64) for x in self.due())
        failure = Failure(candidate, 1, torch.float64, expected, rounding, _native.tally_gate())
        failure.test = "its draws are independent" if self.lag else "its draws fit their distribution"
        return failure if failure.shows_in(results[1]) else None


class _Topmost:
    """In place of luck: a whole number takes the top of its stretch, which is its cumulative chance."""

    random = staticmethod(np.ones)


def _measure_of(program: Program, named: Named, drawn: torch.Tensor) -> tuple[str, Chances] | None:
    """Of a row, whose elements depend on each other, only the first is used."""
    op, most = program.fragment.nodes[0].op, _native.TALLY_DRAWS
    law = LAWS[op.row.draws]
    if op.row.draws == "permutation":
        return "y[:1]", lambda limit: (torch.tensor([(limit + 1) / len(drawn)], dtype=torch.float64),) * 2
    if op.row.draws == "categories":  # by weight, so that a leaning towards likely categories adds up
        weights = named["self"].reshape(-1, named["self"].shape[-1]).double().cpu()
        slack = _native.resolution_of(code_of(named["self"].dtype), weights.shape[-1]).chance

        def of_weight(limit: float) -> tuple[torch.Tensor, torch.Tensor]:
            chance = (weights * (weights <= limit)).sum(-1) / weights.sum(-1)
            return chance - slack, chance + slack

        return "inputs[0].gather(-1, y[..., :1]).flatten()", of_weight
    if law.by_rows or drawn.is_complex():
        return None
    parameters = [
        torch.as_tensor(x, dtype=torch.float64).cpu() for x in law.parameters(op, named, drawn.dtype)
    ]
    parameters = [x.expand(drawn.shape).flatten()[:most] if x.dim() else x for x in parameters]
    given = next((tensor.dtype for tensor in tensors_in(named)), drawn.dtype)

    def of_value(limit: float) -> tuple[torch.Tensor, torch.Tensor]:
        values = torch.full((max(x.numel() for x in parameters),), limit, dtype=torch.float64)
        low, high = law.places(Sample(values, drawn.dtype, given, cast(Any, _Topmost)), *parameters)
        count = min(drawn.numel(), most)
        return low.nan_to_num(0).expand(count), high.nan_to_num(1).expand(count)

    return "y.flatten()" + f"[:{most}]" * (drawn.numel() > most), of_value


def _most_telling(program: Program, named: Named, drawn: torch.Tensor) -> Iterator[Program]:
    """Chosen on draws from another seed, so that the choice does not bias the script's test."""
    if not (found := _measure_of(program, named, drawn)):
        return
    measure, chances = found
    work = max(x.numel() for x in (drawn, *program.inputs))
    pilot = _Tally(measure, chances, _native.tally_calls(len(chances(0)[0]), work), seed=1)
    draws = Candidate(replace(program, symptom=pilot), False, {}).execute()[0]
    ordered, count = draws.sort().values, len(draws)
    ranks = {rank for k in range(count.bit_length()) for rank in (2**k - 1, count - 2**k)}
    ranks |= {count * k // _BODY_LIMITS for k in range(_BODY_LIMITS)}
    tallies = [replace(pilot, seed=0, limit=limit) for limit in ordered[sorted(ranks)].unique().tolist()]
    even = min(tallies, key=lambda tally: abs(tally.due()[0] - count / 2))
    leaning = ((draws <= even.limit).double() - chances(even.limit)[0].repeat(pilot.calls) + 1) / 2
    pairs = [replace(even, lag=lag) for lag in likest_lags(leaning, leaning) if 2 * lag <= count]
    yield replace(program, symptom=max([*tallies, *pairs], key=lambda tally: tally.surprise(draws)))


def programs(program: Program) -> Iterator[Program]:
    """The call for a batch of such results, which needs few calls, and then as it is."""
    (node,) = program.fragment.nodes
    op, position = node.op, node.op.row.drawn[0] if node.op.row.drawn else 0
    named = op.bind(*program.arguments())
    drawn = program.fragment.run(program.fresh_inputs())[position]
    for form in (enlarged(op, named, drawn, _native.ENOUGH_DRAWS), named):
        args, kwargs = tuple(form.values())[: len(node.args)], {name: form[name] for name in node.kwargs}
        result = op.target(*args, **kwargs)
        call = Program.of_calls(op, [(args, kwargs)], program.device).returning(result)
        call.fragment.outputs = [call.fragment.outputs[position]]
        yield from _most_telling(call, form, tensors_in(result)[position])
