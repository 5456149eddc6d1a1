"""Sorting and its kin. Any order of ties is right, so indices are judged by the elements that they name."""

from collections.abc import Callable
from typing import Any

import torch

from assay.semantics.context import Context, Named, Reference

Ranking = tuple[torch.Tensor, torch.Tensor]  # values and indices


def _shuffled(count: int, context: Context, like: torch.Tensor) -> torch.Tensor:
    generator = torch.Generator().manual_seed(context.lane.tie_seed)
    return torch.randperm(count, generator=generator).to(like.device)


def _repeats(indices: torch.Tensor, axis: int) -> torch.Tensor:
    """Where an index occurs more than once along the axis."""
    ordered, places = indices.sort(axis)
    same = ordered.diff(dim=axis) == 0
    edge = torch.zeros_like(ordered.narrow(axis, 0, 1), dtype=torch.bool)
    repeated = torch.cat([same, edge], axis) | torch.cat([edge, same], axis)
    return torch.zeros_like(repeated).scatter_(axis, places, repeated)


def _ranked(
    x: torch.Tensor,
    axis: int,
    rank: Callable[[torch.Tensor], Ranking],
    context: Context,
    is_ordered: bool = True,
) -> Ranking:
    """`rank` keeps the axis, and gives tied elements in their order of occurrence."""
    if x.dim() == 0 or x.numel() == 0:
        return rank(x)
    if context.taken is None and context.lane.tie_seed:
        # The kernel's choice is not known, so each lane makes another.
        order = _shuffled(x.shape[axis], context, x)
        indices = order[rank(x.index_select(axis, order))[1]]
        if not is_ordered:
            indices = indices.index_select(axis, _shuffled(indices.shape[axis], context, x))
        return x.gather(axis, indices), indices
    values, indices = rank(x)
    if context.taken is None or context.taken.value.numel() != indices.numel() or not indices.numel():
        return values, indices
    chosen = context.taken.value.to(indices.device, torch.int64).reshape(indices.shape)
    named = x.gather(axis, chosen.clamp(0, x.shape[axis] - 1))
    if context.taken.is_binding:
        return named, chosen.clone()
    if not is_ordered:
        places = rank(named)[1]
        values, indices = (torch.empty_like(t).scatter_(axis, places, t) for t in (values, indices))
    is_right = (named == values) | (named.isnan() & values.isnan())
    is_right &= (chosen >= 0) & (chosen < x.shape[axis]) & ~_repeats(chosen, axis)
    return values, torch.where(is_right, chosen, indices)


def _delivered(named: Named, context: Context, results: Ranking) -> Any:
    outs = [named[name] for name in context.node.op.outs]
    return (
        tuple(out.resize_(result.shape).copy_(result) for out, result in zip(outs, results, strict=False))
        or results
    )


def _sort(named: Named, context: Context) -> Any:
    def rank(x: torch.Tensor) -> Ranking:
        return x.sort(dim=named["dim"], descending=named["descending"], stable=True)

    x = named["self"]
    return _delivered(
        named, context, rank(x) if named.get("stable") else _ranked(x, named["dim"], rank, context)
    )


def _topk(named: Named, context: Context) -> Any:
    axis = named["dim"]

    def rank(x: torch.Tensor) -> Ranking:
        values, indices = x.sort(dim=axis, descending=named["largest"], stable=True)
        if x.dim() == 0:
            return values, indices
        return values.narrow(axis, 0, named["k"]).contiguous(), indices.narrow(
            axis, 0, named["k"]
        ).contiguous()

    return _delivered(named, context, _ranked(named["self"], axis, rank, context, named["sorted"]))


def _one_rank(named: Named, context: Context) -> Any:
    if "dim" not in named:
        return context.own_kernel(named)

    def rank(x: torch.Tensor) -> Ranking:
        outs = {name: named[name].new_empty(0) for name in context.node.op.outs}
        values, indices = context.own_kernel(named | outs | {"self": x, "keepdim": True})
        return values, indices

    values, indices = _ranked(named["self"], named["dim"], rank, context)
    if not named["keepdim"]:
        values, indices = values.squeeze(named["dim"]), indices.squeeze(named["dim"])
    return _delivered(named, context, (values, indices))


REFERENCES: dict[str, Reference] = {"sort": _sort, "topk": _topk, "one_rank": _one_rank}
