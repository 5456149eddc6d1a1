"""Calls in Inductor's final graphs that eager would refuse."""

import pytest
import torch

from assay.adapter.ops import op_of
from assay.ir.fragment import call_as_graph_means

aten, ORDER = torch.ops.aten, torch.tensor([1, 2, 0])


@pytest.mark.parametrize(
    ("target", "between", "expected"),
    [
        (aten.index_put_.default, [[ORDER]], [3, 1, 2]),
        (aten.scatter_add_.default, [0, ORDER], [4, 3, 5]),
        (aten.mul_.Tensor, [], [1, 4, 9]),
    ],
)
def test_a_write_from_its_own_destination_reads_the_values_from_before_it(target, between, expected):
    x = torch.tensor([1.0, 2.0, 3.0])
    call_as_graph_means(op_of(target), target, (x, *between, x), {})
    assert x.tolist() == expected
