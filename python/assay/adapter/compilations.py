"""Follows what a running program compiles. It changes no option, but has every graph compiled afresh."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest import mock

import torch
import torch._dynamo.output_graph
import torch._functorch.config
import torch._inductor.config

from assay._native import Settings
from assay.adapter.compiler import NO_AOT_CACHE, NO_GRAPH_CACHE, Compiler
from assay.adapter.inductor_hooks import InductorHooks
from assay.adapter.resident import hidden_from_dynamo
from assay.adapter.wrappers import BoxedCall
from assay.subject import Instance

Graph = Callable[..., Any]
PACKAGES = "torch.export.pt2_archive._package"


class OneRegion(Compiler):
    """A graph that Dynamo captured, as a program of its own that has been compiled already."""

    def __init__(
        self, hooks: InductorHooks, backend: str, compile: Graph, module: Any, inputs: list[Any]
    ) -> None:
        super().__init__(Settings())
        self._hooks, self._options, self.uses_cudagraphs = hooks, {}, False
        wrappers = len(hooks.wrappers)
        self._run = self._region(compile, module, inputs, is_inductor=False)
        (self.region,) = self.regions
        self.is_inductor = self.region.is_inductor = len(hooks.wrappers) > wrappers
        # Inductor generates nothing for a graph that only takes views.
        self.is_transparent = not self.is_inductor and backend.startswith(("aot_eager", "inductor"))
        self.as_called: Callable[[Graph], Graph] = lambda graph: graph

    def forget_call(self) -> None:
        """It holds copies of the arguments."""
        self.as_called = lambda graph: graph

    def __call__(self, function: Graph, instance: Instance) -> Graph:
        return self.as_called(self._run)


class Compilations:
    """`on_region` gives what is to be called in place of a compiled region.

    `on_graph` makes each call of one of Inductor's forward or backward graphs. It is given the graph's
    name, the call, its arguments, and whether it may go through a CUDA graph.
    """

    def __init__(
        self,
        on_region: Callable[[OneRegion], Graph],
        on_graph: Callable[[str, BoxedCall, list[Any], bool], Any],
    ) -> None:
        self.hooks = InductorHooks()
        self._on_region, self._on_graph = on_region, on_graph

    @contextmanager
    def in_dynamo(self) -> Iterator[None]:
        home = torch._dynamo.output_graph.OutputGraph
        plain = home.call_user_compiler

        def compile(output: Any, module: Any, inputs: list[Any]) -> Any:
            backend = getattr(output.compiler_fn, "__name__", "")
            if backend == "eager":  # it rewrites nothing, and its ops are seen as they run
                return plain(output, module, inputs)
            return self._on_region(OneRegion(self.hooks, backend, partial(plain, output), module, inputs))

        configs = {torch._inductor.config: NO_GRAPH_CACHE, torch._functorch.config: NO_AOT_CACHE}
        with ExitStack() as stack:
            for config, options in configs.items():
                for name, value in options.items():  # an ordinary patch holds for one thread only
                    stack.enter_context(mock.patch.object(config._config[name], "env_value_force", value))
            stack.enter_context(mock.patch.object(home, "call_user_compiler", compile))
            yield

    @contextmanager
    def in_inductor(self) -> Iterator[None]:
        home = torch._inductor.output_code.CompiledFxGraph
        plain = home.__call__

        @hidden_from_dynamo
        def call(graph: Any, inputs: list[Any]) -> Any:
            return self._on_graph(graph.cache_key, partial(plain, graph), inputs, bool(graph.cudagraph_info))

        with self.hooks.installed(), mock.patch.object(home, "__call__", call):
            yield


@contextmanager
def packages_reported(on_call: Callable[[], None]) -> Iterator[None]:
    """Of AOTInductor's, which were built without probes. `PACKAGES` must have been imported."""
    home = sys.modules[PACKAGES].AOTICompiledModel
    plain = home.__call__

    @hidden_from_dynamo
    def call(*args: Any, **kwargs: Any) -> Any:
        on_call()
        return plain(*args, **kwargs)

    with mock.patch.object(home, "__call__", call):
        yield


def on_backward(outputs: list[torch.Tensor], action: Callable[[], None]) -> None:
    """`action` is kept for as long as a backward pass could reach them."""
    for node in filter(None, {tensor.grad_fn for tensor in outputs}):
        node.register_prehook(lambda gradients: action())
