"""Triton's own rules for types and broadcasting, with reductions and scans that run at once."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import triton.language as tl
from triton.language.semantic import TritonSemantic
from triton.runtime.interpreter import TensorHandle

from assay.adapter.triton_builder import Wide
from assay.adapter.triton_memory import Array
from assay.adapter.triton_rounding import SUM
from assay.adapter.triton_walker import Divergence
from assay.ir.dtypes import is_narrow

Combine = Callable[[list[Array], list[Array]], list[Array]]
# A thread adds its own elements one after another, which in 16 bits costs more than a tree does.
_NARROW_RUN = 16


class Semantic(TritonSemantic):  # type: ignore[misc]
    def multiple_of(self, x: Any, values: Any) -> Any:
        return x

    max_contiguous = max_constancy = multiple_of

    def _extreme(self, name: str, plain: Any, pointers: Any, value: Any, mask: Any, *hints: Any) -> Any:
        """Triton compares the bits of floats, which would round them."""
        if not pointers.dtype.scalar.element_ty.is_floating():
            return plain(pointers, value, mask, *hints)
        pointers, value, mask = self.atom_red_typechecking_impl(pointers, value, mask, name)
        return tl.tensor(
            self.builder.atomic(name.upper(), pointers.handle, value.handle, mask.handle), value.type
        )

    def atomic_max(self, *args: Any) -> Any:
        return self._extreme("max", super().atomic_max, *args)

    def atomic_min(self, *args: Any) -> Any:
        return self._extreme("min", super().atomic_min, *args)

    def reduction(self, inputs: Sequence[Any], axis: int | None, region: Any) -> tuple[Any, ...]:
        arrays = [
            x.handle.data.ravel() if axis is None else np.moveaxis(x.handle.data, axis, 0) for x in inputs
        ]
        function, combine = self._combining(inputs, region)
        kind, shape = inputs[0].handle.dtype.scalar, list(arrays[0].shape[1:])
        if function is tl.standard._sum_combine and _is_wide_float(kind):
            add = partial(np.sum, axis=0, keepdims=True)
            arrays = [self.builder.rounding.computed(SUM, add, arrays, kind.declared, len(arrays[0]))]
        elif function in (tl.standard._elementwise_max, tl.standard._elementwise_min) and isinstance(
            kind, Wide
        ):
            extreme = np.fmax if function is tl.standard._elementwise_max else np.fmin
            arrays = [extreme.reduce(arrays[0], keepdims=True)]
        else:
            run = _NARROW_RUN if isinstance(kind, Wide) and is_narrow(kind.declared) else 1
            arrays = _reduce(
                [x[::-1] for x in arrays] if self.builder.rounding.reverses else arrays, combine, run
            )
        return self._results(inputs, [x.reshape(shape or 1) for x in arrays], shape)

    def associative_scan(
        self, inputs: Sequence[Any], axis: int, region: Any, reverse: Any
    ) -> tuple[Any, ...]:
        order = slice(None, None, -1 if reverse else 1)
        arrays = [np.moveaxis(x.handle.data, axis, 0)[order] for x in inputs]
        function, combine = self._combining(inputs, region)
        kind = inputs[0].handle.dtype.scalar
        if function is tl.standard._sum_combine and _is_wide_float(kind):
            add = partial(np.cumsum, axis=0)
            arrays = [self.builder.rounding.computed(SUM, add, arrays, kind.declared, len(arrays[0]))]
        else:
            arrays = _scan(arrays, combine)
        return self._results(inputs, [np.moveaxis(x[order], 0, axis) for x in arrays], inputs[0].type.shape)

    def _results(self, inputs: Sequence[Any], arrays: list[Array], shape: Sequence[int]) -> tuple[Any, ...]:
        origin, results = self.builder.origin_of(*(x.handle for x in inputs)), []
        for x, array in zip(inputs, arrays, strict=True):
            handle = TensorHandle(array, x.handle.dtype.scalar)
            handle.origin = origin
            results.append(self.wrap_tensor(handle, x.type.scalar, shape))
        return tuple(results)

    def _combining(self, inputs: Sequence[Any], region: Any) -> tuple[Any, Combine]:
        """The kernel's function of scalars, and the same for whole arrays. Only `region` knows of it."""
        cells = dict(zip(region.__code__.co_freevars, region.__closure__, strict=True))
        function = getattr(cells["combine_fn"].cell_contents, "value", cells["combine_fn"].cell_contents)
        walker = cells["_generator"].cell_contents

        def call(arrays: list[Array]) -> list[Array]:
            pairs = zip(arrays, [*inputs, *inputs], strict=True)
            scalars = [tl.tensor(TensorHandle(a, x.handle.dtype.scalar), x.type.scalar) for a, x in pairs]
            results = walker.call_JitFunction(function, scalars, {})
            results = results if isinstance(results, tl.tuple) else [results]
            return [np.broadcast_to(self.to_tensor(x).handle.data, arrays[0].shape) for x in results]

        def combine(left: list[Array], right: list[Array]) -> list[Array]:
            try:
                return call(left + right)
            except Divergence:
                flat = [x.ravel() for x in left + right]
                each = [call([x[i : i + 1] for x in flat]) for i in range(left[0].size)]
                return [np.concatenate(parts).reshape(left[0].shape) for parts in zip(*each, strict=True)]

        return function, combine


def _is_wide_float(kind: Any) -> bool:
    return isinstance(kind, Wide) and not is_narrow(kind.declared)


def _reduce(arrays: list[Array], combine: Combine, run: int) -> list[Array]:
    """Along the first axis, whose length is a power of two: by pairs, and the last `run` in turn."""
    while len(arrays[0]) > run:
        arrays = combine([x[0::2] for x in arrays], [x[1::2] for x in arrays])
    totals = [x[:1] for x in arrays]
    for i in range(1, len(arrays[0])):
        totals = combine(totals, [x[i : i + 1] for x in arrays])
    return totals


def _scan(arrays: list[Array], combine: Combine) -> list[Array]:
    reach = 1
    while reach < len(arrays[0]):
        later = combine([x[:-reach] for x in arrays], [x[reach:] for x in arrays])
        arrays = [np.concatenate([x[:reach], rest]) for x, rest in zip(arrays, later, strict=True)]
        reach *= 2
    return arrays
