"""Gives each operation of a simulated Triton kernel the rounding that a lane gives the PyTorch op like it."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import torch

from assay import _native
from assay.adapter.triton_memory import Array
from assay.ir.dtypes import code_of, is_narrow
from assay.semantics.accumulation import accumulated

# The rows of the op table that stand for a kernel's operations.
MOVE = "aten.where"
ROUNDED = "aten.add"
FUNCTION = "aten.exp"  # a GPU's division and square root are approximate too
CANCELLING = "aten.gelu"  # a function whose error is absolute, such as a GPU's sine
SUM = "aten.sum"
PRODUCT = "aten.mm"
SCALED_PRODUCT = "aten._scaled_mm"

_TF32_MANTISSA = 10


@cache
def _model(op: str, terms: int) -> _native.OpModel:
    return _native.model_of(_native.row_of(op, False), [[1, terms], [terms, 1]], [[1]])


@cache
def _site(op: str, terms: int, dtype: torch.dtype) -> _native.Site:
    return _native.Site(_model(op, terms), code_of(dtype), False)


def _disturbed(values: Array, noise: _native.Disturbance | None) -> Array:
    if noise is None:
        return values
    result = np.array(values, np.float64, order="C")
    capsule = result.reshape(-1).__dlpack__()
    noise.apply(capsule, capsule, 0, 1)
    return result


def truncated(values: Array, mantissa: int, smallest_normal: float) -> Array:
    """Rounded towards zero, to that many stored bits."""
    _, exponents = np.frexp(np.maximum(np.abs(values), smallest_normal))
    step = np.ldexp(1.0, exponents - 1 - mantissa)
    return np.asarray(np.trunc(values / step) * step)


class Rounding:
    """Also notes what the kernel did, which decides the allowance for its results."""

    def __init__(self, lane: _native.Lane, has_tensor_cores: bool) -> None:
        self.is_narrow = False
        self.used_tensor_cores = False
        self.reverses = lane.tie_seed % 2 == 1  # wherever the source leaves an order open
        self._lane = lane
        self._exact = lane.exact
        self._has_tensor_cores = has_tensor_cores
        self._longest: dict[str, int] = {}
        self._products = 0
        self._draws = 0

    def _draw(self) -> int:
        self._draws += 1
        return self._draws

    def begin_block(self) -> None:
        self._products = 0

    def note(self, op: str, terms: int = 1) -> None:
        # An absolute error belongs to one value. As an allowance it would hide faults in small results.
        op = FUNCTION if op == CANCELLING else op
        self._longest[op] = max(terms, self._longest.get(op, 1))

    def model(self) -> _native.OpModel:
        model = _native.OpModel()
        for op, terms in self._longest.items():
            model = model.loosest(_model(op, terms))
        return model

    def operand(self, op: str, values: Array, dtype: torch.dtype, terms: int = 1) -> Array:
        if self._exact or values.dtype != np.float64:
            return values
        return _disturbed(values, self._lane.on_input(_site(op, terms, dtype), code_of(dtype), self._draw()))

    def result(self, op: str, values: Array, dtype: torch.dtype, terms: int = 1) -> Array:
        if self._exact:
            self.note(op, terms)
            self.is_narrow |= is_narrow(dtype)
            return values
        return _disturbed(values, self._lane.on_output(_site(op, terms, dtype), code_of(dtype), self._draw()))

    def computed(
        self,
        op: str,
        function: Callable[..., Array],
        operands: Sequence[Array],
        dtype: torch.dtype,
        terms: int = 1,
    ) -> Array:
        return self.result(op, function(*(self.operand(op, x, dtype, terms) for x in operands)), dtype, terms)

    def constant(self, value: float, dtype: torch.dtype) -> Array:
        """It is rounded the same way wherever it appears."""
        draw = int(np.float64(value).view(np.uint64))
        noise = self._lane.on_output(_site(ROUNDED, 1, dtype), code_of(dtype), draw)
        return _disturbed(np.array([value], np.float64), noise)

    def product(
        self,
        a: Array,
        b: Array,
        total: Array,
        dtypes: tuple[torch.dtype, torch.dtype],
        precision: str,
        run: int,
    ) -> Array:
        """`dtypes` are the operands' and the total's, and `precision` is Triton's name for float32 operands'.

        Tensor cores may keep `run` float8 products in a short accumulator.
        """
        (dtype, total_dtype), terms = dtypes, a.shape[-1]
        on_cores = self._has_tensor_cores and (is_narrow(dtype) or precision != "IEEE")
        is_tf32 = on_cores and dtype == torch.float32 and precision in ("TF32", "BF16x3")
        if is_tf32 and not self._exact and not self._lane.tie_seed:
            # The lane that truly rounds. Tensor cores drop the low bits, so that all terms lean one way.
            a, b = (truncated(x, _TF32_MANTISSA, torch.finfo(dtype).tiny) for x in (a, b))
        a, b = (self.operand(PRODUCT if is_tf32 else SUM, x, dtype, terms) for x in (a, b))
        is_short = on_cores and dtype.itemsize == 1
        added = self._in_short_accumulator(a, b, total * (run > terms)) if is_short else a @ b
        op = PRODUCT if on_cores else SUM
        self._products += terms  # a loop of products is one long sum
        self.note(SCALED_PRODUCT if is_short else op, self._products)
        self.used_tensor_cores |= on_cores
        self.is_narrow |= is_narrow(dtype)
        return self.result(op, added + total, total_dtype, terms)

    def _in_short_accumulator(self, a: Array, b: Array, held: Array) -> Array:
        if a.ndim > 2:
            return np.stack([self._in_short_accumulator(*each) for each in zip(a, b, held, strict=True)])
        left, right, earlier = (torch.from_numpy(x.copy()) for x in (a, b, held))
        return accumulated(left, right, self._lane, True, earlier, self._draw()).numpy()
