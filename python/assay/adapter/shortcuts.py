"""Work that compiling repeats or throws away. Leaving it out changes no graph and no kernel."""

import gc
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from unittest import mock

import torch._inductor.config
import torch._inductor.utils

# Compiling makes millions of objects that live on, and Python's default would scan them over and over.
_ALLOCATIONS_PER_COLLECTION = 200_000


@contextmanager
def shortcuts() -> Iterator[None]:
    with ExitStack() as stack:
        stack.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
        # A PyTorch that has moved one of these is merely slower.
        with suppress(ImportError, AttributeError):
            stack.enter_context(_dtype_rules_built_once())
        if not (torch._inductor.config.trace.enabled or "TORCH_TRACE" in os.environ):
            with suppress(ImportError, AttributeError):
                stack.enter_context(mock.patch("torch._dynamo.repro.after_aot.save_graph_repro", _nothing))
        yield


def _nothing(*args: Any, **kwargs: Any) -> None:
    """Stands in for writing a script that only a debug trace would keep."""


def _dtype_rules_built_once() -> Any:
    """The handler is a singleton, but its constructor rebuilds every rule for each line of generated code."""
    from torch._inductor.dtype_propagation import DtypePropagationOpsHandler

    build, rules = DtypePropagationOpsHandler.__init__, torch._inductor.utils.op_dtype_propagation_rules
    built_from: list[Any] = []

    def build_if_changed(handler: Any) -> None:
        if built_from != [handler, rules]:
            build(handler)
            built_from[:] = handler, dict(rules)

    return mock.patch.object(DtypePropagationOpsHandler, "__init__", build_if_changed)
