"""Calls in Inductor's final graphs that eager would refuse."""

import torch

from assay.adapter.ops import op_of
from assay.ir.fragment import call_as_graph_means


def test_a_scatter_from_its_own_destination_reads_the_values_from_before_it():
    target, x = torch.ops.aten.index_put_.default, torch.tensor([1.0, 2.0, 3.0])
    call_as_graph_means(op_of(target), target, (x, [torch.tensor([1, 2, 0])], x), {})
    assert x.tolist() == [3, 1, 2]
