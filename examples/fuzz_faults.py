"""Faults of torch.compile that the fuzz suite found, in plain PyTorch. It takes a device as its argument."""

import sys
from math import inf, nan

import torch
import torch.nn.functional as F
from torch import arange, full, ones, tensor, zeros


def dropout_alias_is_lost(x):
    same = F.dropout(x, 0.0)
    x.neg_()
    return same + 0


def write_through_unfold_zeroes_the_gaps(x):
    x.unfold(0, 2, 3).add_(1)
    return x


def scatter_into_expanded_view(x, index, source):
    return (x + 1).expand(2, 2).index_copy(0, index, source)


def scatter_from_its_destination(x, index):
    negative = x.signbit()
    return negative.index_put((index,), negative)


def shift_loses_its_clone(x):
    x[1:] = x[:-1].clone()


def flip_into_its_own_view(x):
    view = x.flatten(1, 2)
    view.copy_(view.flip(1))


def cumsum_of_constant_drops_dtype(x):
    return torch.ones_like(x, dtype=torch.bfloat16).cumsum(0, dtype=torch.float64)


def uint8_min_after_cat(x, y):
    return (torch.cat(x.split(48)[::-1]) + y).min(0).values


def remainder_of_large_value(x):
    return x % -3


def floor_division_of_infinity(x):
    return x // -2


def power_of_negative_zero(x):
    return x**-0.5


def max_pool_index_misses_nan(x):
    return F.adaptive_max_pool2d(x, (2, 5), return_indices=True)


def bool_add_into_slice(x, y):
    x[:, 1:-1] += y


FAULTS = {
    dropout_alias_is_lost: [tensor([1.0, 2.0])],
    write_through_unfold_zeroes_the_gaps: [ones(6)],
    scatter_into_expanded_view: [zeros(1, 2), tensor([0]), full((1, 2), 5.0)],
    scatter_from_its_destination: [arange(-3, 9).view(4, 3), tensor([1, 2, 3, 0])],
    shift_loses_its_clone: [arange(3, dtype=torch.bfloat16)],
    flip_into_its_own_view: [arange(240, dtype=torch.int32).view(3, 5, 4, 4)],
    cumsum_of_constant_drops_dtype: [ones(3, 2)],
    uint8_min_after_cat: [full((65,), 5, dtype=torch.uint8), ones(65, dtype=torch.uint8)],
    remainder_of_large_value: [full((16,), 1e15)],
    floor_division_of_infinity: [full((16,), -inf)],
    power_of_negative_zero: [tensor([-0.0])],
    max_pool_index_misses_nan: [zeros(1, 5, 5).index_fill(1, tensor([1]), nan)],
    bool_add_into_slice: [ones(1, 4, 8, dtype=torch.bool), ones(1, 2, 8, dtype=torch.bool)],
}


def outcome(function, inputs):
    """What it returns, and its inputs afterwards."""
    inputs = [x.to(sys.argv[1] if sys.argv[1:] else "cpu", copy=True) for x in inputs]
    return function(*inputs), inputs


if __name__ == "__main__":
    for function, inputs in FAULTS.items():
        eager = outcome(function, inputs)
        try:
            torch.testing.assert_close(outcome(torch.compile(function), inputs), eager, equal_nan=True)
            print(f"{function.__name__}: agrees")
        except AssertionError:
            print(f"{function.__name__}: DIFFERS")
        except Exception as error:
            print(f"{function.__name__}: RAISES {type(error).__name__}")
