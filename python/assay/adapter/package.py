"""A module as AOTInductor ships it: exported, compiled to a package, and loaded from that."""

import tempfile
from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch
from torch.export._tree_utils import reorder_kwargs
from torch.utils import _pytree

from assay.adapter.wrappers import Lowered, call_graph

Args = tuple[Any, ...]
Kwargs = dict[str, Any]


def _dynamic_shapes(leaves: list[Any], dynamic: str) -> Any:
    shapes = torch.export.ShapesCollection()
    tensors = [x for x in leaves if isinstance(x, torch.Tensor) and x.dim()]
    for x in tensors:
        axes = range(x.dim() if dynamic == "all" else x.shape[0] == tensors[0].shape[0])
        shapes[x] = dict.fromkeys(axes, torch.export.Dim.AUTO)
    return shapes


class Package:
    def __init__(self, module: torch.nn.Module, args: Args, kwargs: Kwargs, dynamic: str) -> None:
        leaves = _pytree.tree_leaves((args, kwargs))
        shapes = _dynamic_shapes(leaves, dynamic) if dynamic else None
        self._program = program = torch.export.export(module, args, kwargs, dynamic_shapes=shapes)
        written = (
            program.run_decompositions({}).graph_signature.buffers_to_mutate if [*program.buffers()] else {}
        )
        self._mutated = sorted(written.values())
        with tempfile.TemporaryDirectory() as folder:
            path = torch._inductor.aoti_compile_and_package(program, package_path=f"{folder}/model.pt2")
            self._loaded: Any = torch._inductor.aoti_load_package(path)
        self.lowered: Lowered | None = None
        self.after_pre_grad: Any = None

    @cached_property
    def exported(self) -> Callable[..., Any]:
        return self._program.module()

    def _flatten(self, args: Args, kwargs: Kwargs) -> list[Any]:
        spec = self._program.call_spec.in_spec
        leaves, found = _pytree.tree_flatten((args, reorder_kwargs(kwargs, spec)))
        if found != spec:
            raise ValueError("other arguments than were exported")
        return leaves

    def accepts(self, args: Args, kwargs: Kwargs) -> bool:
        """A package checks nothing itself, and computes garbage from inputs that it was not made for."""
        program = self._program
        nodes = {node.name: node.meta.get("val") for node in program.graph.find_nodes(op="placeholder")}
        specs = [spec for spec in program.graph_signature.input_specs if spec.kind.name == "USER_INPUT"]
        try:
            leaves = self._flatten(args, kwargs)
        except ValueError:
            return False
        sizes: list[tuple[Any, Any]] = []
        for spec, given in zip(specs, leaves, strict=True):
            traced = nodes[spec.arg.name]
            if not isinstance(traced, torch.Tensor):
                if isinstance(given, torch.Tensor) or given != getattr(spec.arg, "value", None):
                    return False
            elif isinstance(given, torch.Tensor) and (given.dtype, given.dim()) == (
                traced.dtype,
                traced.dim(),
            ):
                sizes += zip(traced.shape, given.shape, strict=True)
            else:
                return False
        sizes = [(size.node.expr if isinstance(size, torch.SymInt) else size, real) for size, real in sizes]
        symbols = {size: real for size, real in sizes if size in program.range_constraints}
        return all(real in program.range_constraints[size] for size, real in symbols.items()) and all(
            (size if isinstance(size, int) else size.subs(symbols)) == real for size, real in sizes
        )

    def through(self, graph: Callable[..., Any], args: Args, kwargs: Kwargs) -> Any:
        """Calls a form of the graph that takes and gives flat lists."""
        outputs = graph(*self._flatten(args, kwargs))
        return _pytree.tree_unflatten(outputs, self._program.call_spec.out_spec)

    def run(self, module: torch.nn.Module, args: Args, kwargs: Kwargs) -> Any:
        # The package would keep its own copies of these, where no later execution could start afresh.
        state = {name: module.get_buffer(name) for name in self._mutated}
        if state:
            self._loaded.load_constants(state, check_full_update=False, user_managed=True)

        def call(_: list[Any]) -> list[Any]:
            return _pytree.tree_leaves(self._loaded(*args, **kwargs))

        def graph(*leaves: Any) -> Any:
            return call_graph(self.lowered, call, [*leaves, *state.values()]) if self.lowered else call([])

        return self.through(graph, args, kwargs)
