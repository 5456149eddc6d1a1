"""Faults that last for one `with` block, and small programs to plant them in."""

import itertools
import operator
from contextlib import contextmanager

import pytest
import torch
from torch import nn
from torch._inductor import config

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
CUDA = pytest.param("cuda", marks=needs_cuda)
DEVICES = ["cpu", CUDA]


class Program(nn.Module):
    def __init__(self, body):
        super().__init__()
        torch.manual_seed(0)
        self.first, self.body = nn.Linear(32, 32), body

    def forward(self, x):
        return self.body(self.first(x))


def batch(dtype=torch.float32, rows=64):
    return torch.randn(rows, 32, generator=torch.Generator().manual_seed(1)).to(dtype)


@contextmanager
def spoiled(op, spoil, dtypes=(torch.float32, torch.bfloat16)):
    """Passes the results of an eager CPU kernel through `spoil`."""
    genuine = torch.library.get_kernel(f"aten::{op}", "CPU")

    def faulty(keys, *args, **kwargs):
        result = genuine.call_boxed(keys, *args, **kwargs)
        return spoil(result) if result.dtype in dtypes else result

    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl(op, faulty, "CPU", with_keyset=True, allow_override=True)
        yield


def wrong_findings(verdict):
    return [(f.side, f.stage, f.ops[0]) for f in verdict.findings if f.grade == "wrong"]


def gaps(verdict):
    assert verdict.status == "inconclusive", verdict.explanation
    return {(item.reason, item.what) for item in verdict.unchecked}


_backends = itertools.count()


def backend_that(edit):
    """The name of a backend that runs each of Dynamo's graphs once `edit` has seen its nodes."""

    def backend(module, _):
        for node in list(module.graph.nodes):
            edit(node)
        module.recompile()
        return module

    name = f"edited_{next(_backends)}"
    torch._dynamo.register_backend(backend, name)
    return name


def quadruple_halves(node):
    """Turns `x * 0.5` into `x * 2`, in a graph of any stage."""
    if node.target in (operator.mul, torch.ops.aten.mul.Tensor) and node.args[1] == 0.5:
        node.args = (node.args[0], 2.0)


def in_a_pass(edit):
    return config.patch(post_grad_custom_pre_pass=lambda graph: [*map(edit, list(graph.nodes))])
