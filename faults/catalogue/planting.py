"""Decorators that turn a function into a fault of the same name.

Except in graph passes and gradients, the function gets the genuine implementation and then the op's
arguments. It returns None where the fault does not apply.
"""

import functools
import pkgutil
from contextlib import contextmanager
from unittest import mock

import torch
from torch._inductor import config, custom_graph_pass, decomposition, lowering

FAULTS = {}
WORKING_DTYPES = (torch.float32, torch.float16, torch.bfloat16)
EVERY_DTYPE = (*WORKING_DTYPES, torch.float64)


def _instead_of(genuine, fault):
    def replacement(*args, **kwargs):
        result = fault(genuine, *args, **kwargs)
        return genuine(*args, **kwargs) if result is None else result

    return replacement


def _fault(install):
    def register(fault):
        FAULTS[fault.__name__] = functools.partial(install, fault)
        return fault

    return register


def in_eager(op, cuda=None, dtypes=WORKING_DTYPES):
    """Overrides a kernel for first arguments of `dtypes`. `cuda` names the op there, if it differs."""

    def override(library, name, key, fault):
        kernel = torch.library.get_kernel(f"aten::{name}", key)

        def faulty(keys, first, *args, **kwargs):
            genuine = functools.partial(kernel.call_boxed, keys)
            if isinstance(first, list):
                return (_instead_of(genuine, fault) if first[0].dtype in dtypes else genuine)(
                    first, *args, **kwargs
                )
            if not torch.is_tensor(first):  # a scalar operand reaches Python kernels as a number
                return genuine(torch.tensor(first, dtype=type(first)), *args, **kwargs)
            return (_instead_of(genuine, fault) if first.dtype in dtypes else genuine)(first, *args, **kwargs)

        library.impl(name, faulty, key, with_keyset=True)

    @contextmanager
    def install(fault):
        with torch.library._scoped_library("aten", "IMPL") as library:
            override(library, op, "CPU", fault)
            if torch.backends.cuda.is_built() and (cuda or "_for_cpu" not in op):
                override(library, cuda or op, "CUDA", fault)
            yield

    return _fault(install)


def in_gradient(op):
    """Replaces the formula of an op of one tensor. The function gets the gradient and the op's arguments."""

    @contextmanager
    def install(fault):
        class Formula(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x, *options):
                ctx.save_for_backward(x)
                ctx.options = options
                with torch._C._AutoDispatchBelowAutograd():
                    return getattr(torch.ops.aten, op)(x, *options)

            @staticmethod
            def backward(ctx, gradient):
                return fault(gradient, *ctx.saved_tensors, *ctx.options), *[None] * len(ctx.options)

        with torch.library._scoped_library("aten", "IMPL") as library:
            for key in ("AutogradCPU", "AutogradCUDA"):
                library.impl(op, Formula.apply, key)
            yield

    return _fault(install)


def in_function(name):
    """Replaces a Python function or method, whose module is imported only when the fault is installed."""
    return _fault(lambda fault: mock.patch(name, _instead_of(pkgutil.resolve_name(name), fault)))


def in_lowering(op):
    table = lowering.lowerings
    return _fault(lambda fault: _replaced([table], op, _instead_of(table[op], fault)))


def in_decomposition(op):
    def install(fault):
        # The second is a cached copy of the first, used when Inductor draws its own random numbers.
        tables = [decomposition.decompositions, decomposition.fast_random_decomps()]
        return _replaced(tables, op, _instead_of(tables[0][op], fault))

    return _fault(install)


@contextmanager
def _replaced(tables, op, replacement):
    with mock.patch.dict(tables[0], {op: replacement}), mock.patch.dict(tables[-1], {op: replacement}):
        yield


def in_graph_pass(hook, *ops):
    """The function edits each node that calls one of `ops`. `hook` is a custom pass in Inductor's config."""

    class FaultyPass(custom_graph_pass.CustomGraphPass):
        def __init__(self, fault):
            self.fault = fault

        def __call__(self, graph):
            for node in list(graph.nodes):
                if node.target in ops:
                    self.fault(node)

        def uuid(self):
            return self.fault.__name__

    @contextmanager
    def install(fault):
        # Not config.patch, whose effect may be limited to one thread.
        before = getattr(config, hook)
        setattr(config, hook, FaultyPass(fault))
        try:
            yield
        finally:
            setattr(config, hook, before)

    return _fault(install)


def packed(x):
    """What a kernel reads that takes its operand for contiguous."""
    return x.as_strided(x.shape, torch.empty(x.shape, device="meta").stride())
