"""Runs ops in one lane: in fp64, with whatever rounding the lane simulates."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial
from typing import Any

import torch

from assay import _native
from assay.adapter.ops import Op
from assay.audit.fragment import Fragment, Node, Ref, call_as_graph_means, flatten, pick, substitute
from assay.audit.oracle import Oracle, code_of, is_inexact, is_narrow, wide
from assay.audit.references import Context, NoReference, reference_for, second_opinion_for
from assay.audit.tensors import copies_of
from assay.errors import describe, is_out_of_memory

EXACT = _native.Lane()
_CPU = torch.device("cpu")

# Gives an argument's value in the lane, and its dtype in the real program.
Fetch = Callable[[Any], tuple[Any, torch.dtype | None]]
Operand = tuple[torch.Tensor, torch.dtype]


@cache
def _shapeless_model(op: Op) -> _native.OpModel:
    return _native.model_of(op.name, op.is_pointwise, [], [])


def site_of(node: Node, operands: Sequence[Operand], results: Any, constant: bool = False) -> _native.Site:
    model = _shapeless_model(node.op)
    floats = [(tensor, dtype) for tensor, dtype in operands if is_inexact(dtype)]
    if model.accumulates:
        shapes = [
            [t.shape for t in flatten(side) if isinstance(t, torch.Tensor)] for side in (operands, results)
        ]
        model = _native.model_of(node.op.name, node.op.is_pointwise, *shapes)
        candidates = [dtype for _, dtype in floats[:1]]
    else:
        # As in type promotion, a zero-dimensional operand counts only if there is no other.
        candidates = [dtype for tensor, dtype in floats if tensor.dim()] or [dtype for _, dtype in floats]
    candidates = (
        candidates or [dtype for dtype in node.dtypes if dtype and is_inexact(dtype)] or [torch.float32]
    )
    return _native.Site(model, code_of(max(candidates, key=lambda dtype: dtype.itemsize)), constant)


class Runner:
    def __init__(self, oracle: Oracle, lane: _native.Lane = EXACT, *, second_opinion: bool = False) -> None:
        self.oracle = oracle
        self.lane = lane
        self.exact = lane.exact
        self._second_opinion = second_opinion
        self._draws = 0

    def _draw(self) -> int:
        self._draws += 1
        return self._draws

    def stored(self, tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        return self.oracle.widen(tensor, self.lane.on_stored(code_of(dtype), self._draw()))

    def reread(self, value: torch.Tensor, dtype: torch.dtype, by: Op) -> torch.Tensor:
        """One loop of a kernel may reduce a value before it is rounded, and the next one load it rounded."""
        value = self.stored(value, dtype)
        if by.name.startswith("var"):
            value.add_(value.abs(), alpha=self.lane.shared_rounding(code_of(dtype), self._draw()))
        return value

    def apply(self, node: Node, fetch: Fetch, site: _native.Site | None) -> Any:
        """The node's result in this lane. An exact lane needs no `site`."""
        op = node.op
        noisy = None if self.exact else site
        written = op.written(node.args, node.kwargs)
        overwritten: list[Operand] = []
        dtypes: list[torch.dtype] = []

        def convert(leaf: Any) -> Any:
            if isinstance(leaf, Ref | torch.Tensor):
                value, dtype = fetch(leaf)
                if dtype is None or not isinstance(value, torch.Tensor):
                    return value
                dtypes.append(dtype)
                if not noisy:
                    return value
                in_place = any(leaf is target for target in written)
                if in_place:
                    overwritten.append((value, dtype))
                return self._disturb_input(op, noisy, value, dtype, in_place)
            if isinstance(leaf, torch.dtype):
                return wide(leaf)
            if isinstance(leaf, torch.device) and self.oracle.on_cpu:
                return _CPU
            if noisy and isinstance(leaf, float):
                return self.lane.on_scalar(noisy, leaf, self._draw())
            return leaf

        args, kwargs = substitute((node.args, node.kwargs), convert)
        floats = [dtype for dtype in dtypes if is_inexact(dtype)]
        context = Context(
            floats[0] if floats else torch.float32, [fetch(draw)[0] for draw in node.draws], node
        )
        result = self._call(op, args, kwargs, context, bool(floats) or not op.is_aten)
        if not noisy:
            return result
        for value, dtype in overwritten:
            if is_inexact(dtype) and (noise := self.lane.on_output(noisy, code_of(dtype), self._draw())):
                self.oracle.disturb(value, noise)
        declared = iter(node.dtypes)

        def disturb_output(value: Any) -> Any:
            dtype = next(declared, None)
            if dtype is None or not isinstance(value, torch.Tensor) or not is_inexact(value.dtype):
                return value
            if any(value is target for target, _ in overwritten):
                return value
            noise = self.lane.on_output(noisy, code_of(dtype), self._draw())
            return self.oracle.widen(value, noise) if noise else value

        return substitute(result, disturb_output)

    def _disturb_input(
        self, op: Op, site: _native.Site, value: torch.Tensor, dtype: torch.dtype, in_place: bool
    ) -> Any:
        if not is_inexact(dtype) and (dtype == torch.bool or in_place or not op.is_pointwise):
            return value
        noise = self.lane.on_input(site, code_of(dtype), self._draw())
        if noise is None:
            return value
        if in_place:
            self.oracle.disturb(value, noise)
            return value
        return self.oracle.widen(value if is_inexact(dtype) else value.double(), noise)

    def _call(
        self, op: Op, args: tuple[Any, ...], kwargs: dict[str, Any], context: Context, has_floats: bool
    ) -> Any:
        doubted = self._second_opinion or op in self.oracle.distrusted
        function = second_opinion_for(op, not self.oracle.on_cpu) if doubted else reference_for(op, context)
        if function is None:
            raise NoReference("no second opinion")
        # Factories and integer arithmetic give the default dtype.
        default = None if has_floats else torch.get_default_dtype()
        try:
            if default:
                torch.set_default_dtype(torch.float64)
            return call_as_graph_means(op, function, args, kwargs)
        except NoReference:
            raise
        except Exception as error:
            if is_out_of_memory(error):
                raise
            raise NoReference(f"no fp64 reference for {op.label}: {describe(error)}") from error
        finally:
            if default:
                torch.set_default_dtype(default)


class Evaluation:
    """One fragment on one set of real inputs, ready to run in any lane. The exact lane must run first."""

    def __init__(
        self, fragment: Fragment, inputs: Sequence[Any], stored: frozenset[int] | None = None
    ) -> None:
        self.fragment = fragment
        self.inputs = list(inputs)
        # For a generated kernel: the inputs that compiled code computed earlier in the same graph.
        self._stored = stored
        self._sites: dict[int, _native.Site] = {}

    def rerun(self) -> list[Any]:
        """Runs the real ops again. The inputs keep their addresses unless an op would overwrite them."""
        writes = any(node.op.written(node.args, node.kwargs) for node in self.fragment.nodes)
        return self.fragment.run(copies_of(self.inputs) if writes else self.inputs)

    @cached_property
    def _rounded(self) -> dict[int, torch.dtype]:
        """The values that compiled code computes in 16 bits, and their wider copies."""
        if self._stored is None:
            return {}
        given = zip(self.fragment.inputs, self.inputs, strict=True)
        rounded = {
            id: x.dtype for id, x in given if id in self._stored and is_narrow(getattr(x, "dtype", None))
        }
        for node in self.fragment.nodes:
            dtype = next(iter(node.dtypes), None)
            if dtype is None or not is_inexact(dtype):
                continue
            if node.rounds_elements:
                rounded[node.id] = dtype
            elif (node.is_cast or node.op.is_view or node.op.name == "clone") and node.reads()[0] in rounded:
                rounded[node.id] = rounded[node.reads()[0]]
        return rounded

    @cached_property
    def _derived(self) -> dict[int, torch.dtype]:
        """Those, and what is computed from them element by element, such as scores plus a float32 mask."""
        derived = dict(self._rounded)
        for node in self.fragment.nodes:
            sources = [derived[read] for read in node.reads() if read in derived]
            is_elementwise = node.is_cast or node.op.is_pointwise or node.op.is_view
            if sources and is_elementwise and node.dtypes[0] and node.dtypes[0].is_floating_point:
                derived.setdefault(node.id, sources[0])
        return derived

    def model(self) -> _native.OpModel:
        model = _native.OpModel()
        for site in self._sites.values():
            model = model.loosest(site.model)
        return model

    def run(self, runner: Runner, adjust: Callable[[Node, Any], Any] | None = None) -> list[Any]:
        real = {**dict(zip(self.fragment.inputs, self.inputs, strict=True)), **self.fragment.constants}
        dtypes = {id: (value.dtype,) for id, value in real.items() if isinstance(value, torch.Tensor)}
        declared = {**dtypes, **{node.id: node.dtypes for node in self.fragment.nodes}}
        values: dict[int, Any] = {}

        def fetch(ref: Ref) -> tuple[Any, torch.dtype | None]:
            # Inputs are widened as late as possible, to keep the peak low.
            if ref.id not in values:
                values[ref.id] = self._enter(runner, ref.id, real[ref.id])
            return pick(values, ref), (declared.get(ref.id) or (None,))[ref.item or 0]

        def fetch_anew(op: Op, narrow: dict[int, torch.dtype], ref: Ref) -> tuple[Any, torch.dtype | None]:
            value, dtype = fetch(ref)
            return (runner.reread(value, narrow[ref.id], op) if ref.id in narrow else value), dtype

        def step(node: Node, _: dict[int, Any]) -> Any:
            site = self._sites.get(node.id)
            read: Fetch = fetch
            if site and not runner.exact and (site.model.accumulates or site.model.takes_extreme):
                read = partial(
                    fetch_anew, node.op, self._derived if site.model.takes_extreme else self._rounded
                )
            result = runner.apply(node, read, site)
            if node.id not in self._sites and node.computes:
                fetched = (fetch(leaf) for leaf in flatten((node.args, node.kwargs)) if isinstance(leaf, Ref))
                operands = [
                    (value, dtype) for value, dtype in fetched if dtype and isinstance(value, torch.Tensor)
                ]
                self._sites[node.id] = site_of(node, operands, result)
            return adjust(node, result) if adjust else result

        self.fragment.walk(values, step)
        return [fetch(output)[0] if isinstance(output, Ref) else output for output in self.fragment.outputs]

    def _enter(self, runner: Runner, id: int, value: Any) -> Any:
        if isinstance(value, Fragment):
            return lambda *operands: Evaluation(value, operands).run(Runner(runner.oracle))
        if not isinstance(value, torch.Tensor):
            return value
        if self._stored and id in self._stored and is_inexact(value.dtype):
            return runner.stored(value, value.dtype)
        return runner.oracle.widen(value)
