"""Runs chosen blocks of a launch in one lane. Import it only when Triton is installed."""

import inspect
import itertools
import math
import random
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import numpy as np
import triton.language as tl
from triton.runtime.interpreter import TensorHandle
from triton.runtime.jit import JITFunction, KernelParam, mangle_type

from assay._native import Lane
from assay.adapter.triton_builder import Builder
from assay.adapter.triton_launch import Grid, Launch
from assay.adapter.triton_memory import Memory, OutOfBounds, Snapshot, Unsupported
from assay.adapter.triton_rounding import Rounding
from assay.adapter.triton_semantic import Semantic
from assay.adapter.triton_walker import Walker, as_tuple
from assay.errors import describe, is_out_of_memory
from assay.ir.gap import CannotJudge, Reason

_LONGEST_BLOCK = 5.0  # in seconds, as the builder counts them


def edges_of(grid: Grid) -> list[int]:
    """The first and last blocks, the other corners, and then the neighbours of each along every axis."""
    ends = [(0, size - 1) for size in grid]
    near = [(0, size - 1, min(1, size - 1), max(0, size - 2)) for size in grid]
    places = [(0, 0, 0), tuple(end for _, end in ends), *itertools.product(*ends)]
    for axis in range(3):
        places += [tuple(near[a][i if a == axis else i % 2] for a in range(3)) for i in (2, 3)]
    return list(dict.fromkeys(x + grid[0] * (y + grid[1] * z) for x, y, z in places))


def drawn_from(grid: Grid, seed: int) -> Iterator[int]:
    """With repeats, and without end unless the grid is empty."""
    generator, count = random.Random(seed), math.prod(grid)
    while count:
        yield generator.randrange(count)


@contextmanager
def _language_as_defined() -> Iterator[None]:
    """A launch under TRITON_INTERPRET can leave its replacements behind in `triton.language.core`."""
    with ExitStack() as stack:
        for name, member in list(vars(tl.core).items()):
            home = getattr(getattr(member, "func", member), "__module__", "")
            if member is print or home == "triton.runtime.interpreter":
                while wrapped := (getattr(member, "__kwdefaults__", None) or {}).get("member"):
                    member = wrapped
                stack.enter_context(mock.patch.object(tl.core, name, getattr(tl, name, member)))
        yield


class Simulation:
    def __init__(self, launch: Launch, snapshot: Snapshot, lane: Lane, has_tensor_cores: bool) -> None:
        self.memory = Memory(snapshot)
        self.rounding = Rounding(lane, has_tensor_cores)
        self.blocks: dict[int, None] = {}  # those that have run, in order
        self._launch = launch
        self._builder = Builder(self.memory, self.rounding)
        self._semantic = Semantic(self._builder)

    @property
    def cost(self) -> float:
        return self._builder.cost

    @property
    def is_whole(self) -> bool:
        return len(self.blocks) == math.prod(self._launch.grid)

    def cost_of_rest(self) -> float:
        return self.cost / max(1, len(self.blocks)) * (math.prod(self._launch.grid) - len(self.blocks))

    def run(self, blocks: Iterable[int], budget: float = math.inf) -> None:
        """Those that have not run yet, until the whole cost passes the budget. Raises `OutOfBounds`."""
        try:
            with _language_as_defined(), np.errstate(all="ignore"):
                self._run(blocks, budget)
        except OutOfBounds:
            raise
        except Exception as error:
            if is_out_of_memory(error):
                raise
            why = (
                f"it {error}"
                if isinstance(error, Unsupported)
                else f"interpreting it failed: {describe(error)}"
            )
            raise CannotJudge(Reason.NO_REFERENCE, self._launch.label, why) from error

    def _run(self, blocks: Iterable[int], budget: float) -> None:
        kernel, (width, height, depth) = self._launch.kernel, self._launch.grid
        if kernel.pre_run_hooks:
            raise Unsupported("has a hook that may change its arguments as it is launched")
        if isinstance(kernel, JITFunction) and kernel.is_gluon():
            raise Unsupported("is written in Gluon")
        arguments, walker = self._arguments(), Walker(self._semantic)
        self._builder.set_grid_dim(width, height, depth)
        for block in blocks:
            if self.is_whole or self.cost > budget:
                return
            if block in self.blocks:
                continue
            self.blocks[block] = None
            self.memory.block, self._builder.limit = len(self.blocks), self.cost + _LONGEST_BLOCK
            self._builder.set_grid_idx(block % width, block // width % height, block // (width * height))
            self._builder.create_barrier()  # so that even an empty block has a cost
            self.rounding.begin_block()
            walker.call_JitFunction(kernel, arguments, {})

    def _arguments(self) -> list[Any]:
        kernel, values = self._launch.kernel, self._launch.arguments
        # The interpreter's kernels have no such list, and specialise nothing.
        parameters = getattr(kernel, "params", None) or [
            KernelParam(i, parameter, True, True)
            for i, parameter in enumerate(inspect.signature(kernel.fn).parameters.values())
        ]
        return [
            values[p.name]
            if p.is_constexpr
            else self._argument(p.name, values[p.name], not p.do_not_specialize, p.annotation_type)
            for p in parameters
        ]

    def _argument(self, path: str, value: Any, specialises: bool, annotation: str = "") -> Any:
        if isinstance(value, tuple):
            items = [self._argument(f"{path}[{i}]", item, specialises) for i, item in enumerate(value)]
            return as_tuple(items, getattr(value, "_fields", None))
        if hasattr(value, "block_shape"):
            if getattr(value, "round_f32_to_tf32", False):
                raise Unsupported("takes a tensor descriptor that rounds to TF32")
            shapes = list(value.shape), list(value.strides), list(map(tl.constexpr, value.block_shape))
            base = self._argument(path, value.base, specialises)
            return self._semantic.make_tensor_descriptor(base, *shapes, value.padding)
        name = mangle_type(value, specialises and not annotation)
        if name == "constexpr":
            return tl.constexpr(value)
        kind = tl.str_to_ty(annotation or name, None)
        if not kind.is_ptr():
            return self._semantic.scalar_constant(value, kind)
        if path not in self._launch.tensors:
            raise Unsupported(f"takes a pointer `{path}` that is not a tensor")
        address = np.array([self.memory.snapshot.address_of(path)], np.uint64)
        return tl.tensor(TensorHandle(address, kind), kind)
