"""Work that compiling repeats or throws away. Leaving it out changes no graph and no kernel."""

import gc
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import cache, lru_cache
from typing import Any
from unittest import mock

import torch._dynamo
import torch._inductor.config
import torch._inductor.utils

# Compiling makes millions of objects that live on, and Python's default would scan them over and over.
_ALLOCATIONS_PER_COLLECTION = 200_000
# What only a debug trace or log would show, and what stands in for each.
_DEBUG_TEXTS: dict[str, Any] = {
    "torch._dynamo.guards.profile_guard_manager": 0.0,  # flushes the processor's caches to time the guards
    "torch._dynamo.repro.after_aot.save_graph_repro": None,
    "torch._functorch._aot_autograd.graph_compile._log_inference_graph": None,
    "torch._functorch._aot_autograd.graph_compile._log_joint_graph": None,
    "torch._functorch._aot_autograd.graph_compile._log_fw_bw_graphs": (None, None),
    "torch._inductor.codecache.FxGraphCachePickler.debug_lines": [],
}


@contextmanager
def shortcuts() -> Iterator[None]:
    patches = [_dtype_rules_built_once, _comparisons_remembered, _plain_sums_kept, _pool_forked_on_demand]
    if not (torch._inductor.config.trace.enabled or os.environ.keys() & {"TORCH_TRACE", "TORCH_LOGS"}):
        patches += [_answering(name, answer) for name, answer in _DEBUG_TEXTS.items()]
    with ExitStack() as stack:
        stack.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
        for patch in patches:
            with suppress(ImportError, AttributeError):  # a PyTorch that has moved one is merely slower
                stack.enter_context(patch())
        yield


@cache
def abandon_compiler_garbage() -> None:
    """For a process that soon ends. The collector never scans what compiling leaves behind."""

    def pause(_: Any) -> None:
        gc.collect()  # so that only the compiler's own garbage is kept
        gc.disable()

    def resume(_: Any) -> None:
        gc.freeze()
        gc.enable()

    torch._dynamo.config.run_gc_after_compile = False
    torch._dynamo.on_compile_start(pause)
    torch._dynamo.on_compile_end(resume)


def _answering(name: str, answer: Any) -> Callable[[], Any]:
    return lambda: mock.patch(name, lambda *args, **kwargs: answer)


def _pool_forked_on_demand() -> Any:
    """Inductor forks its compile pool just to see that it is ready, even when every kernel is cached."""
    from torch._inductor.async_compile import AsyncCompile, get_compile_threads

    if torch._inductor.config.worker_start_method != "fork":
        return nullcontext()
    return mock.patch.object(
        AsyncCompile, "use_process_pool", staticmethod(lambda: get_compile_threads() > 1)
    )


def _comparisons_remembered() -> Any:
    """Inductor asks SymPy the same few questions about its indices, and SymPy proves each answer anew."""
    from sympy.core import relational

    is_ge, is_eq = _remembered(relational.is_ge), _remembered(relational.is_eq)
    return mock.patch.multiple(relational, is_ge=is_ge, is_eq=is_eq)


def _plain_sums_kept() -> Any:
    """Most indices are whole multiples of loop variables. SymPy tries all it knows on each, to no effect."""
    import sympy

    plain = sympy.simplify

    def is_plain(term: Any) -> bool:
        factor, rest = term.as_coeff_Mul()
        return bool(factor.is_Integer and (rest.is_Symbol or rest is sympy.S.One))

    def simplify(index: Any, *args: Any, **kwargs: Any) -> Any:
        is_simple = isinstance(index, sympy.Expr) and all(map(is_plain, sympy.Add.make_args(index)))
        return index if is_simple and not (args or kwargs) else plain(index, *args, **kwargs)

    return mock.patch.object(sympy, "simplify", simplify)


@cache
def _remembered(function: Callable[..., Any]) -> Callable[..., Any]:
    return lru_cache(maxsize=2**16, typed=True)(function)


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
