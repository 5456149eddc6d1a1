"""Where each draw lies in its distribution: its place, which is the chance of a smaller draw.

Rounding leaves a place known only to within a stretch. A whole number owns a stretch of its own, and gets a
random place in it. So under any law, the places of sound draws are uniform and independent.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from assay import _native
from assay.ir.dtypes import code_of
from assay.ir.op import Op
from assay.ir.tensors import lend
from assay.semantics.context import Named
from assay.semantics.draws import FAMILIES

Places = tuple[torch.Tensor, torch.Tensor]  # the low and the high end of each
Cumulative = Callable[[torch.Tensor], torch.Tensor]


class Sample(NamedTuple):
    values: torch.Tensor  # in fp64 on the host, like the parameters that come with them
    dtype: torch.dtype  # as they were drawn
    parameter_dtype: torch.dtype  # of the call's first tensor
    luck: np.random.Generator  # owes nothing to the kernel under test

    @property
    def resolution(self) -> _native.Resolution:
        return _native.resolution_of(code_of(self.dtype), 0)

    def around(self, centre: Any = 0) -> Places:
        """The ideal draws that may have been rounded to each value."""
        largest = torch.finfo(self.dtype).max if self.dtype.is_floating_point else math.inf
        finite = self.values.clamp(-largest, largest)
        reach = (finite.abs() + abs(centre)) * self.resolution.relative + self.resolution.absolute
        return self.values.clamp(max=largest) - reach, self.values.clamp(min=-largest) + reach

    def somewhere(self, low: torch.Tensor, high: torch.Tensor) -> torch.Tensor:
        return low.lerp(high, torch.from_numpy(self.luck.random(tuple(low.shape))))


def _widened(low: torch.Tensor, high: torch.Tensor, resolution: _native.Resolution) -> Places:
    return low - resolution.chance, high + resolution.chance


def _continuous(sample: Sample, cumulative: Cumulative, centre: Any = 0) -> Places:
    low, high = sample.around(centre)
    return _widened(cumulative(low), cumulative(high), sample.resolution)


def _counted(sample: Sample, at_most: Cumulative) -> Places:
    """A count that is too large for its dtype may stand for any of its neighbours."""
    x = sample.values
    low = high = sample.somewhere(at_most(x - 1), at_most(x))
    if (is_rounded := x.abs() >= sample.resolution.whole).any():
        first, last = sample.around()
        low = torch.where(is_rounded, at_most(first.floor() - 1), low)
        high = torch.where(is_rounded, at_most(last.ceil()), high)
    return _widened(low, high, _native.resolution_of(code_of(torch.float32), 0))


def _mask(sample: Sample, chance: torch.Tensor) -> Places:
    return _counted(sample, lambda k: torch.where(k < 0, 0, torch.where(k < 1, 1 - chance, 1)))


def _uniform(sample: Sample, start: torch.Tensor, end: torch.Tensor) -> Places:
    low, high = _continuous(sample, lambda x: (x - start) / (end - start), start)
    # A draw that rounds up to the end, which is excluded, may be moved to the start.
    return low, torch.where(sample.values == start.to(sample.dtype), 1, high)


def _normal(sample: Sample, mean: torch.Tensor, deviation: torch.Tensor) -> Places:
    return _continuous(sample, lambda x: torch.erfc((mean - x) / (deviation * math.sqrt(2))) / 2, mean)


def _log_normal(sample: Sample, mean: torch.Tensor, deviation: torch.Tensor) -> Places:
    return _continuous(sample, lambda x: torch.special.ndtr((x.clamp(min=0).log() - mean) / deviation))


def _exponential(sample: Sample, rate: torch.Tensor) -> Places:
    return _continuous(sample, lambda x: -torch.expm1(-rate * x.clamp(min=0)))


def _cauchy(sample: Sample, median: torch.Tensor, width: torch.Tensor) -> Places:
    return _continuous(sample, lambda x: 0.5 + torch.atan((x - median) / width) / math.pi, median)


def _gamma(sample: Sample, shape: torch.Tensor) -> Places:
    return _continuous(sample, lambda x: torch.special.gammainc(shape, x.clamp(min=0)))


def _dirichlet(sample: Sample, shapes: torch.Tensor) -> Places:
    """Times a gamma draw of the whole row's shape, its elements are independent gamma draws."""
    totals = torch.from_numpy(sample.luck.standard_gamma(shapes.sum(-1, keepdim=True).numpy()))
    low, high = (end * totals for end in sample.around())
    ends = low.clamp(min=0), high.clamp(min=torch.finfo(torch.float64).tiny)  # a total may underflow
    low, high = (torch.special.gammainc(shapes[:, : end.shape[1]], end) for end in ends)
    return _widened(low, high, sample.resolution)


def _integers(sample: Sample, first: torch.Tensor, count: torch.Tensor) -> Places:
    return _counted(sample, lambda k: ((k - first + 1) / count).clamp(0, 1))


def _geometric(sample: Sample, chance: torch.Tensor) -> Places:
    return _counted(sample, lambda k: -torch.expm1(torch.special.xlog1py(k.clamp(min=0), -chance)))


def _poisson(sample: Sample, rate: torch.Tensor) -> Places:
    return _counted(sample, lambda k: torch.where(k < 0, 0, torch.special.gammaincc(k + 1, rate)))


def _binomial(sample: Sample, trials: torch.Tensor, chance: torch.Tensor) -> Places:
    doubts = []

    def at_most(wins: torch.Tensor) -> torch.Tensor:
        low, high = wins.new_empty(2, len(wins))
        given = (x.expand_as(wins).contiguous() for x in (wins, trials, chance))
        _native.bound_binomial(*map(lend, (*given, low, high)))
        doubts.append((high - low) / 2)
        return torch.lerp(low, high, 0.5)

    low, high = _counted(sample, at_most)
    doubt = torch.stack(doubts).amax(0)
    return low - doubt, high + doubt


def _picked(sample: Sample, picks: torch.Tensor, weights: torch.Tensor, replaces: bool) -> torch.Tensor:
    low, high = picks.new_empty(2, picks.numel())
    given = lend(weights.contiguous().flatten()), lend(picks.contiguous().flatten())
    _native.place_picks(*given, len(picks), replaces, lend(low), lend(high))
    return sample.somewhere(low, high)


def _permutation(sample: Sample, length: torch.Tensor) -> Places:
    """Each element is a pick from those that are left."""
    places = _picked(sample, sample.values, sample.values.new_ones(len(sample.values), int(length)), False)
    return _widened(places, places, _native.resolution_of(code_of(torch.float32), 0))


def _categories(sample: Sample, weights: torch.Tensor, replaces: torch.Tensor) -> Places:
    # In order of weight, a leaning towards likely or unlikely categories adds up.
    weights, order = weights.sort(stable=True)
    count = weights.shape[-1]
    ranks = torch.empty_like(order).scatter_(-1, order, torch.arange(count).expand_as(order))
    picks = ranks.gather(-1, sample.values.long().clamp(0, count - 1)).double()
    places = _picked(sample, picks, weights, bool(replaces))
    return _widened(places, places, _native.resolution_of(code_of(sample.parameter_dtype), count))


def _range_of(op: Op, named: Named, dtype: torch.dtype) -> list[Any]:
    """The first whole number, and how many there are. With no end, it is all that the dtype holds."""
    first, end = FAMILIES[op.row.draws].parameters(op, named)
    if end is None and dtype.is_floating_point:
        end = _native.resolution_of(code_of(dtype), 0).whole + 1
    elif end is None:
        end = 2 if dtype == torch.bool else torch.iinfo(dtype).max + 1
    return [float(first), float(int(end) - first)]


Parameters = Callable[[Op, Named, torch.dtype], list[Any]]


def _of_family(op: Op, named: Named, dtype: torch.dtype) -> list[Any]:
    return FAMILIES[op.row.draws].parameters(op, named)


def _named(*names: str) -> Parameters:
    return lambda op, named, dtype: [named[name] for name in names]


class Law(NamedTuple):
    places: Callable[..., Places]  # takes a sample, and then the parameters
    parameters: Parameters = _of_family
    by_rows: bool = False  # the elements of the last axis depend on each other
    cost: int = 1  # of placing one draw, which makes its sample so many times smaller
    has_regimes: bool = False  # its kernels choose a method by the values in a tensor


LAWS = {
    "mask": Law(_mask),
    "uniform": Law(_uniform),
    "normal": Law(_normal),
    "integers": Law(_integers, _range_of),
    "exponential": Law(_exponential, _named("lambd")),
    "geometric": Law(_geometric, _named("p")),
    "log_normal": Law(_log_normal, _named("mean", "std")),
    "cauchy": Law(_cauchy, _named("median", "sigma")),
    "poisson": Law(_poisson, _named("self"), cost=4, has_regimes=True),
    "binomial": Law(_binomial, _named("count", "prob"), cost=4, has_regimes=True),
    "gamma": Law(_gamma, _named("self"), cost=4, has_regimes=True),
    "dirichlet": Law(_dirichlet, _named("self"), by_rows=True, cost=4, has_regimes=True),
    "permutation": Law(_permutation, _named("n"), by_rows=True, cost=2),
    "categories": Law(_categories, by_rows=True, cost=2),
}
