"""Many draws from one call of a random op, by making that call again."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from assay._native import ENOUGH_DRAWS, MOST_DRAWS
from assay.ir.op import Op
from assay.ir.tensors import copy_of
from assay.ir.trees import flatten, tensors_in
from assay.semantics.context import Named
from assay.semantics.draws import FAMILIES
from assay.semantics.laws import LAWS

_MOST_CALLS = 128
_MOST_CALLS_OF_ONE_SIZE = 512  # of an op that takes no batch
_WINDOWS = 4  # of a large result: its start, its end, and where other threads take over
_FEW_CATEGORIES = 8
_MOST_WEIGHTS = 2**23  # in one batch of copies of a row
_MOST_PICKS = 4096


class Draws(NamedTuple):
    """In fp64 on the host: flat, or as rows if the law goes by rows."""

    values: torch.Tensor
    parameters: list[torch.Tensor]
    dtype: torch.dtype


def draws_like(op: Op, named: Named, drawn: torch.Tensor) -> Iterator[Draws]:
    """The call as it is, and if that gives too few draws, a version of it that gives enough."""
    law = LAWS[op.row.draws]
    enough = min(max(ENOUGH_DRAWS, drawn.numel()), MOST_DRAWS) // law.cost
    work = max(tensor.numel() for tensor in (drawn, *tensors_in(named)))
    can_grow = "size" in named or bool(_batchable(op, named))
    # Two calls at least, since a kernel may fail to move its generator on.
    calls = min(max(2, math.ceil(enough / work)), _MOST_CALLS if can_grow else _MOST_CALLS_OF_ONE_SIZE)
    draws = _repeated(op, named, calls, math.ceil(enough / calls))
    yield draws
    if can_grow and draws.values.numel() < enough / 4:
        yield _repeated(op, enlarged(op, named, drawn, enough // 2), 2, enough // 2)


def first_picks(op: Op, named: Named) -> tuple[torch.Tensor, torch.Tensor] | None:
    """Among many categories: one row's chances, and the first pick from each of many copies of it."""
    if "num_samples" not in named or named["self"].shape[-1] <= _FEW_CATEGORIES:
        return None
    row = named["self"].reshape(-1, named["self"].shape[-1])[0]
    copies = row.repeat(min(max(1, _MOST_WEIGHTS // len(row)), _MOST_PICKS), 1)
    outs = {name: named[name].new_empty(0) for name in op.outs}
    picks = op.target(**named | outs | {"self": copies, "num_samples": min(named["num_samples"], 2)})
    weights = row.cpu().double()
    return weights / weights.sum(), picks[:, 0].cpu()


def _outcome_of(op: Op, result: Any) -> torch.Tensor:
    outcome: torch.Tensor = list(flatten(result))[op.row.drawn[0] if op.row.drawn else 0]
    return outcome


def _repeated(op: Op, named: Named, calls: int, share: int) -> Draws:
    law = LAWS[op.row.draws]

    def call() -> torch.Tensor:
        return _outcome_of(op, op.target(**named | {name: copy_of(named[name]) for name in op.overwrites}))

    first = call()
    parameters = [
        x if isinstance(x, torch.Tensor) else torch.tensor(x, dtype=torch.float64, device="cpu")
        for x in law.parameters(op, named, first.dtype)
    ]
    if first.is_complex():
        parameters = _for_parts(op, named, parameters)
    shape = _real(first).shape
    positions = _windows(math.prod(shape), share).to(first.device)
    rows = max(1, share // max((x.shape[-1] for x in (first, *parameters) if x.dim()), default=1))

    def part(x: torch.Tensor) -> torch.Tensor:
        if law.by_rows:
            return x.reshape(-1, x.shape[-1])[:rows]
        flat = x.to(first.device).expand(shape).flatten()
        return flat if len(flat) <= share else flat[positions]

    values = torch.cat([part(_real(first)), *(part(_real(call())) for _ in range(calls - 1))])
    values = values[:, :share] if law.by_rows else values
    parameters = [torch.cat([part(x)] * calls) if x.dim() else x for x in parameters]
    values, parameters = values.cpu(), [x.cpu() for x in parameters]
    if op.row.draws == "integers" and values.dtype == torch.int64 and parameters[1] < 2**53:
        # Fp64 cannot tell large neighbours apart.
        values, parameters[0] = values - FAMILIES[op.row.draws].parameters(op, named)[0], parameters[0] * 0
    return Draws(values.double(), [x.double() for x in parameters], first.dtype.to_real())


def _real(x: torch.Tensor) -> torch.Tensor:
    return torch.view_as_real(x) if x.is_complex() else x


def _for_parts(op: Op, named: Named, parameters: list[torch.Tensor]) -> list[torch.Tensor]:
    """The two parts of a complex draw are drawn alike, and share a normal draw's variance."""
    centre, width = (_real(x) if x.is_complex() else x[..., None] if x.dim() else x for x in parameters)
    return [centre, width / math.sqrt(2) if op.row.draws == "normal" else width]


def _windows(length: int, share: int) -> torch.Tensor:
    if length <= share:
        return torch.arange(length, device="cpu")
    width = max(1, share // _WINDOWS)
    starts = [*(i * (length // _WINDOWS) for i in range(_WINDOWS - 1)), length - width]
    return torch.cat([torch.arange(start, start + width, device="cpu") for start in starts])


def _batchable(op: Op, named: Named) -> list[str]:
    """The arguments that have an element, or a row, for each draw."""
    return [
        name for name, x in named.items() if isinstance(x, torch.Tensor) and name not in (*op.outs, "high")
    ]


def enlarged(op: Op, named: Named, drawn: torch.Tensor, enough: int) -> Named:
    """The same call for a batch of such results."""
    shape = [math.ceil(enough / drawn.numel()), *drawn.shape]
    named = named | {name: named[name].new_empty(0 if "num_samples" in named else shape) for name in op.outs}
    if "num_samples" in named:
        return named | _over_few_categories(named, enough)
    if "size" in named:
        return named | {"size": shape}
    return named | {
        name: named[name].to(drawn.device).expand(shape).contiguous() for name in _batchable(op, named)
    }


def _over_few_categories(named: Named, enough: int) -> Named:
    """One pick costs a whole vocabulary, so only the likeliest categories of the first row are kept."""
    row = named["self"].reshape(-1, named["self"].shape[-1])[0]
    few = row[row.topk(min(len(row), _FEW_CATEGORIES)).indices.sort().values]
    picks = min(named["num_samples"], _FEW_CATEGORIES)
    return {"self": few.repeat(enough // _FEW_CATEGORIES, 1), "num_samples": picks}
