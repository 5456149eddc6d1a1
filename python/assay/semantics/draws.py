"""Random ops, by their family of distributions: what a draw depends on, and which values it can have."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from assay.ir.op import Op, Role
from assay.semantics.context import Context, Named, Reference

# A normal draw falls further out once in 10^32.
_MOST_DEVIATIONS = 12
_ONE_IN_FLOAT32 = 1 - 2**-25


def dropout_rate(named: Named) -> float:
    """0 for a call of dropout or of fused attention that keeps every element."""
    rate: float = 0 if named.get("train") is False else named.get("dropout_p", named.get("p")) or 0
    return rate if 1 - rate < _ONE_IN_FLOAT32 else 0


def is_drawing(op: Op, named: Named) -> bool:
    return op.role is Role.DRAWS or bool(op.row.draws and dropout_rate(named))


def _chance_to_keep(op: Op, named: Named) -> list[Any]:
    if op.role is Role.DRAWS:
        return [named["p"] if "p" in named else named["self"]]
    return [1 - dropout_rate(named)]


def _bounds(op: Op, named: Named) -> list[Any]:
    return [named.get("low", named.get("from", 0)), named.get("high", named.get("to"))]


def _every_parameter(op: Op, named: Named) -> list[Any]:
    # An op with a distribution of its own takes only a shape from the tensor that it fills.
    skipped = {*op.overwrites, *(["self"] if op.row.in_place or len(named) > 2 else [])}
    return [x for name, x in named.items() if name not in skipped and isinstance(x, torch.Tensor | float)]


def _within(drawn: torch.Tensor, low: Any, high: Any) -> torch.Tensor:
    if drawn.is_complex():
        return drawn
    low, high = (torch.as_tensor(end, dtype=torch.float64, device=drawn.device) for end in (low, high))
    return torch.where(drawn >= low, torch.minimum(drawn, high), low)


def _zero_or_one(drawn: torch.Tensor, chance: Any) -> torch.Tensor:
    chances = torch.as_tensor(chance, dtype=torch.float64, device=drawn.device)
    return ((drawn != 0) & (chances > 0)) | (chances >= 1)


def _whole_within(drawn: torch.Tensor, low: Any, high: Any) -> torch.Tensor:
    whole = drawn.floor() if drawn.is_floating_point() else drawn.long()
    return whole if high is None else whole.clamp(min=low).clamp(max=high - 1)


def _count(drawn: torch.Tensor, least: int, most: Any) -> torch.Tensor:
    # A narrow integer dtype wraps round.
    return _within(drawn, least, most).floor() if drawn.is_floating_point() else drawn


def _permutation(drawn: torch.Tensor) -> torch.Tensor:
    places = torch.arange(len(drawn), device=drawn.device)
    return torch.empty_like(places).scatter_(0, drawn.argsort(stable=True), places)


def _categories(drawn: torch.Tensor, chances: torch.Tensor, replaces: bool) -> torch.Tensor:
    inside = drawn.clamp(0, chances.shape[-1] - 1)
    is_possible = chances.gather(-1, inside) > 0
    if replaces:
        return torch.where(is_possible, inside, chances.argmax(-1, keepdim=True))
    # Once every possible category is used up, any other may follow.
    is_possible |= torch.arange(drawn.shape[-1], device=drawn.device) >= (chances > 0).sum(-1, keepdim=True)
    ordered, places = inside.sort(stable=True)
    is_new = ordered.diff(prepend=torch.full_like(ordered[..., :1], -1)) != 0
    is_possible &= torch.empty_like(is_new).scatter_(-1, places, is_new)
    likeliest = chances.argmax(-1, keepdim=True)
    return torch.where(is_possible, inside, torch.where(inside == likeliest, -1, likeliest))


class Family(NamedTuple):
    parameters: Callable[[Op, Named], list[Any]]  # alike for every op of the family
    nearest_possible: Callable[..., torch.Tensor]  # takes a draw, and then the parameters
    is_shared: bool = True  # otherwise each of its ops has a distribution of its own


def _own(nearest_possible: Callable[..., torch.Tensor]) -> Family:
    return Family(_every_parameter, nearest_possible, is_shared=False)


FAMILIES = {
    "mask": Family(_chance_to_keep, _zero_or_one),
    "uniform": Family(lambda op, named: [named.get("from", 0), named.get("to", 1)], _within),
    "normal": Family(
        lambda op, named: [named.get("mean", 0), named.get("std", 1)],
        lambda drawn, mean, std: _within(drawn, mean - _MOST_DEVIATIONS * std, mean + _MOST_DEVIATIONS * std),
    ),
    "integers": Family(_bounds, _whole_within),
    "permutation": Family(lambda op, named: [], _permutation),
    "categories": Family(lambda op, named: [named["self"], named["replacement"]], _categories),
    "exponential": _own(lambda drawn, *_: _within(drawn, 0, torch.inf)),
    "log_normal": _own(lambda drawn, *_: _within(drawn, 0, torch.inf)),
    "gamma": _own(lambda drawn, *_: _within(drawn, 0, torch.inf)),
    "dirichlet": _own(lambda drawn, *_: _within(drawn, 0, 1)),
    "cauchy": _own(lambda drawn, *_: _within(drawn, -torch.inf, torch.inf)),
    "geometric": _own(lambda drawn, *_: _count(drawn, 1, torch.inf)),
    "poisson": _own(lambda drawn, *_: _count(drawn, 0, torch.inf)),
    "binomial": Family(
        lambda op, named: [named["count"], named["prob"]],
        lambda drawn, trials, _: _count(drawn, 0, trials),
        is_shared=False,
    ),
    "other": _own(lambda drawn, *_: drawn),
}


def nearest_possible(named: Named, context: Context) -> Any:
    """The reference of an op that only draws: what it drew, wherever its distribution allows that."""
    op, taken = context.node.op, context.taken
    if taken is None:
        raise context.no_reference("what it drew was not seen")
    family = FAMILIES[op.row.draws]
    nearest = family.nearest_possible(taken.value, *family.parameters(op, named)).to(taken.value.dtype)
    return named[op.overwrites[0]].copy_(nearest) if op.overwrites else nearest


def _dropout(named: Named, context: Context) -> Any:
    x = named["input"]
    if named["train"] is False:
        return x.clone(), None
    if context.taken is None and not context.drawn:
        raise context.no_reference("its mask was not kept")
    mask = context.taken.value.to(x.device).reshape(x.shape) != 0 if context.taken else context.drawn[0]
    return x * mask * (1 / (1 - named["p"]) if named["p"] < 1 else 0), mask


REFERENCES: dict[str, Reference] = {"dropout": _dropout}
