"""Whether a random op's draws fit its distribution. Part of the Ops check, once for each kind of call."""

import math
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch

from assay import _native
from assay._native import Outcome, Side, Stage, Verdict
from assay.adapter.numerics import forked_generators, generator_state
from assay.audit.claim import Claim
from assay.audit.judge import Assessment
from assay.audit.oracle import Oracle
from assay.audit.record import Record
from assay.ir.fragment import Place, pick
from assay.ir.gap import CannotJudge, Reason
from assay.ir.op import Kind, Op
from assay.ir.tensors import facts_of, lend
from assay.ir.trees import substitute, tensors_in
from assay.semantics.context import Named
from assay.semantics.draws import is_drawing
from assay.semantics.laws import LAWS, Sample
from assay.semantics.samples import Draws, draws_like, first_picks

_SAMPLES_OF_A_KIND = 3  # at most


def check_distribution(oracle: Oracle, record: Record, claim: Claim, place: Place, backward: bool) -> None:
    """`claim` is that of a real call. Its own draws are not used: its parameters may share their seed."""
    node, inputs = claim.evaluation.fragment.nodes[0], claim.evaluation.inputs
    op = node.op
    if op.row.draws not in LAWS or op.row.kind is Kind.ATTENTION:
        return
    named = op.bind(*substitute((node.args, node.kwargs), partial(pick, dict(enumerate(inputs)))))
    drawn = inputs[node.draws[0].id] if node.draws else claim.observed[0]
    if not is_drawing(op, named) or not drawn.numel() or (kind := _kind(op, named, drawn)) in oracle.sampled:
        return
    first = _SAMPLES_OF_A_KIND * len(oracle.sampled) + 1
    oracle.sampled.add(kind)
    luck = np.random.default_rng([oracle.seed % 2**64, first])
    with _own_generator(op, named, drawn.device, int(luck.integers(2**63))) as forked:
        for verdict in _verdicts(op, named, forked, drawn, luck, first):
            if verdict.outcome is Outcome.WRONG:
                finding = record.find(Assessment(verdict), Side.EAGER, Stage.OP, place, ops=[op.label])
                finding.backward, finding.output = backward, facts_of(drawn)
                finding.inputs = [facts_of(tensor) for tensor in tensors_in(named)]
                return


def _verdicts(
    op: Op, named: Named, forked: Named, drawn: torch.Tensor, luck: np.random.Generator, first: int
) -> Iterator[Verdict]:
    for number, draws in enumerate(draws_like(op, forked, drawn), first):
        yield _verdict_on(op, named, draws, luck, number)
    if found := first_picks(op, forked):
        # Chances that are right on the whole may still leave out most of the unlikely categories.
        chances, picks = found
        due = float((1 - (1 - chances) ** len(picks)).sum())
        yield _native.reach_verdict(
            len(picks.unique()), due, len(chances), len(picks), first + _SAMPLES_OF_A_KIND - 1
        )


def _kind(op: Op, named: Named, drawn: torch.Tensor) -> Hashable:
    """Kernels choose their method by dtype, layout and rough size, and by the rough size of a parameter."""

    def rough(x: Any) -> Hashable:
        if isinstance(x, torch.Tensor):
            size = math.frexp(x.max())[1] // 2 if LAWS[op.row.draws].has_regimes and x.numel() else 0
            return x.dtype, x.is_contiguous(), x.numel().bit_length() // 4, size
        if isinstance(x, float):
            return math.frexp(x)[1]
        if isinstance(x, int):
            return x if abs(x) < 2 else 2 + x.bit_length() // 2
        return x is None

    return op, drawn.device.type, drawn.dtype, drawn.numel().bit_length() // 4, *map(rough, named.values())


@contextmanager
def _own_generator(op: Op, named: Named, device: torch.device, seed: int) -> Iterator[Named]:
    """The call's arguments, while it draws from a generator that the program never sees."""
    if generator_state(device, None) is None:
        raise CannotJudge(Reason.NO_REFERENCE, op.label, "its device's generator cannot be set aside")
    with forked_generators(device):
        if named.get("generator") is not None:
            named = named | {"generator": torch.Generator(device).manual_seed(seed)}
        elif device.type == "cpu":
            torch.default_generator.manual_seed(seed)
        else:
            with torch.accelerator.device_index(device.index):
                getattr(torch, device.type).manual_seed(seed)
        yield named


def _verdict_on(op: Op, named: Named, draws: Draws, luck: np.random.Generator, number: int) -> Verdict:
    given = next((tensor.dtype for tensor in tensors_in(named)), draws.dtype)
    with torch.device("cpu"):
        places = LAWS[op.row.draws].places(Sample(draws.values, draws.dtype, given, luck), *draws.parameters)
        low, high = (end.flatten().contiguous() for end in places)
        return _native.distribution_verdict(lend(low), lend(high), likest_lags(low, high), number)


def likest_lags(low: torch.Tensor, high: torch.Tensor) -> list[int]:
    """The distances at which draws, and their sizes, are most correlated."""
    count = len(low)
    if count < 2:
        return []
    centred = ((low + high).float() / 2 - 0.5).nan_to_num(0).clamp(-0.5, 0.5)
    series = torch.stack([centred, centred.abs()])
    # The sums wrap round, so a lag and its remainder look alike.
    spectrum = torch.fft.rfft(series - series.mean(1, keepdim=True))
    sums = torch.fft.irfft(torch.view_as_real(spectrum).square().sum(-1), count)
    lags = (sums[:, 1 : count // 2 + 1].abs().argmax(1) + 1).tolist()
    return sorted({1, *lags, *(count - lag for lag in lags)})
