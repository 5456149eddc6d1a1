"""The operations of Triton's interpreter, with every float held in fp64 and memory simulated.

As in Triton's IR, a whole number has no sign of its own. It is held signed; operations say the rest.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, partialmethod
from typing import Any

import numpy as np
import torch
import triton.language as tl
from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

from assay.adapter.triton_library import function_for
from assay.adapter.triton_memory import STORE, WHOLE_NUMBERS, Array, Memory, Unsupported, recast
from assay.adapter.triton_rounding import CANCELLING, FUNCTION, MOVE, ROUNDED, Rounding, truncated

# Where a value comes from. The greatest among an operation's operands passes to its result.
_LOADED, _FROM_ATOMIC = 1, 2
# The cost of the simulation, in seconds of a typical core. Counting it keeps verdicts apart from the clock.
_COST_OF_OPERATION = 45e-6
_COST_OF_ELEMENT = 2e-9
_COST_OF_ACCESS = 100e-6
_COST_OF_ELEMENT_ACCESSED = 40e-9

_FLOATS = {
    "fp64": torch.float64,
    "fp32": torch.float32,
    "fp16": torch.float16,
    "bf16": torch.bfloat16,
    "fp8e4nv": torch.float8_e4m3fn,
    "fp8e5": torch.float8_e5m2,
    "fp8e4b8": torch.float8_e4m3fnuz,
    "fp8e5b16": torch.float8_e5m2fnuz,
}


class Wide(tl.dtype):  # type: ignore[misc]
    """A float that is fp64 to the interpreter's operations. The kernel never sees it."""

    def __init__(self, name: str) -> None:
        super().__init__("fp64")
        self.written_as = tl.dtype(name)
        self.declared = _FLOATS[name]


_WIDE = {name: Wide(name) for name in _FLOATS}


def unsigned(values: Array) -> Array:
    return values.view(f"u{values.itemsize}")


def _as_unsigned(function: Callable[..., Array]) -> Callable[..., Array]:
    def apply(a: Array, b: Array) -> Array:
        result = function(unsigned(a), unsigned(b))
        return result if result.dtype == bool else result.astype(a.dtype)

    return apply


def _high_half(a: Array, b: Array) -> Array:
    wider = object if a.itemsize == 8 else np.uint64
    return np.asarray(a.astype(wider) * b.astype(wider) >> 8 * a.itemsize).astype(a.dtype)


def _numpy_type(kind: Any) -> Any:
    return bool if kind.is_bool() else f"i{kind.primitive_bitwidth // 8}"


def _whole(values: Array, kind: Any, is_signed: bool = True) -> Array:
    """Conversions from floats saturate."""
    target = np.dtype(f"{'i' if is_signed else 'u'}{kind.primitive_bitwidth // 8}")
    limits, values = np.iinfo(target), np.nan_to_num(np.trunc(values))
    inside = np.clip(values, limits.min, np.nextafter(float(limits.max) + 1, 0)).astype(target)
    return np.asarray(np.where(values >= limits.max, target.type(limits.max), inside), _numpy_type(kind))


_ATOMICS: dict[str, Callable[..., Array]] = {
    "ADD": np.add,
    "FADD": np.add,
    "MAX": np.maximum,
    "MIN": np.minimum,
    "UMAX": _as_unsigned(np.maximum),
    "UMIN": _as_unsigned(np.minimum),
    "AND": np.bitwise_and,
    "OR": np.bitwise_or,
    "XOR": np.bitwise_xor,
}


class Builder(InterpreterBuilder):  # type: ignore[misc]
    def __init__(self, memory: Memory, rounding: Rounding) -> None:
        super().__init__()
        precisions = ("ieee", "bf16x3", "bf16x6", *(() if torch.version.hip else ("tf32", "tf32x3")))
        self.options: Any = replace(
            self.options,
            sanitize_overflow=False,
            max_num_imprecise_acc_default=2**30,  # as on Hopper
            supported_fp8_dtypes=tuple(name for name in _FLOATS if name.startswith("fp8")),
            allowed_dot_input_precisions=precisions,
            default_dot_input_precision="ieee" if torch.version.hip else "tf32",
        )
        self.rounding = rounding
        self.cost = 0.0
        self.limit = float("inf")
        self._memory = memory
        for name in dir(self):
            if name.startswith("create_"):
                setattr(self, name, partial(self._step, getattr(self, name)))

    def _step(self, operation: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        origin = self.origin_of(*args)
        result = operation(*args, **kwargs)
        if origin and result is not None:
            for handle in result if isinstance(result, tuple) else [result]:
                handle.origin = max(origin, getattr(handle, "origin", 0))
        self.spend(_COST_OF_OPERATION + _COST_OF_ELEMENT * getattr(getattr(result, "data", None), "size", 0))
        return result

    def origin_of(self, *handles: Any) -> int:
        """Every value that the kernel uses passes through here."""
        origin = 0
        for handle in handles:
            own = self.origin_of(*handle) if isinstance(handle, list) else getattr(handle, "origin", 0)
            origin = max(origin, own)
        if origin == _FROM_ATOMIC:
            raise Unsupported(
                "uses what an atomic operation returns, which depends on the order of its blocks"
            )
        return origin

    def spend(self, cost: float) -> None:
        self.cost += cost
        if self.cost > self.limit:
            raise Unsupported("takes too long to interpret, even for one block")

    # Types and constants

    def _type(self, name: str) -> Wide:
        return _WIDE[name]

    get_double_ty = partialmethod(_type, "fp64")
    get_float_ty = partialmethod(_type, "fp32")
    get_half_ty = partialmethod(_type, "fp16")
    get_bf16_ty = partialmethod(_type, "bf16")
    get_fp8e4nv_ty = partialmethod(_type, "fp8e4nv")
    get_fp8e5_ty = partialmethod(_type, "fp8e5")
    get_fp8e4b8_ty = partialmethod(_type, "fp8e4b8")
    get_fp8e5b16_ty = partialmethod(_type, "fp8e5b16")

    def get_ptr_ty(self, element: Any, address_space: int) -> Any:
        return tl.pointer_type(getattr(element, "written_as", element), address_space)

    def _float(self, name: str, value: float) -> Any:
        return TensorHandle(self.rounding.constant(value, _FLOATS[name]), _WIDE[name])

    get_fp64 = partialmethod(_float, "fp64")
    get_fp32 = partialmethod(_float, "fp32")
    get_fp16 = partialmethod(_float, "fp16")
    get_bf16 = partialmethod(_float, "bf16")

    def _integer(self, kind: Any, value: int) -> Any:
        return TensorHandle(np.array([int(value) % 2**64], np.uint64).astype(_numpy_type(kind)), kind)

    get_int8 = get_uint8 = partialmethod(_integer, tl.int8)
    get_int16 = get_uint16 = partialmethod(_integer, tl.int16)
    get_int32 = get_uint32 = partialmethod(_integer, tl.int32)
    get_int64 = get_uint64 = partialmethod(_integer, tl.int64)

    # Casts

    def create_int_cast(self, x: Any, target: Any, is_signed: bool) -> Any:
        values = x.data if is_signed else unsigned(x.data)
        return TensorHandle(values.astype(_numpy_type(target.scalar)), target.scalar)

    def _rounded(self, values: Array, target: Any) -> Any:
        dtype = target.scalar.declared
        if dtype.itemsize > 1:
            return TensorHandle(self.rounding.result(ROUNDED, values, dtype), target.scalar)
        largest = torch.finfo(dtype).max  # conversions to float8 saturate
        values = self.rounding.result(ROUNDED, np.clip(values, -largest, largest), dtype)
        return TensorHandle(np.clip(values, -largest, largest), target.scalar)

    def create_si_to_fp(self, x: Any, target: Any) -> Any:
        return self._rounded(x.data.astype(np.float64), target)

    def create_ui_to_fp(self, x: Any, target: Any) -> Any:
        return self._rounded(unsigned(x.data).astype(np.float64), target)

    def create_fp_to_si(self, x: Any, target: Any) -> Any:
        return TensorHandle(_whole(x.data, target.scalar), target.scalar)

    def create_fp_to_ui(self, x: Any, target: Any) -> Any:
        return TensorHandle(_whole(x.data, target.scalar, is_signed=False), target.scalar)

    def create_fp_to_fp(self, x: Any, target: Any, mode: Any = None) -> Any:
        kind = target.scalar
        if kind.declared.itemsize > x.dtype.scalar.declared.itemsize:
            return TensorHandle(x.data, kind)
        if mode is not None and mode.name == "RTZ":  # like `trunc`, it is a function that the source asks for
            tiny = torch.finfo(kind.declared).tiny
            return self._rounded(truncated(x.data, kind.written_as.fp_mantissa_width, tiny), target)
        return self._rounded(x.data, target)

    create_fp_ext = create_fp_trunc = create_fp_to_fp

    def create_bitcast(self, x: Any, target: Any) -> Any:
        source, kind = x.dtype.scalar, target.scalar
        is_float = isinstance(source, Wide) or isinstance(kind, Wide)
        return TensorHandle(recast(x.data, _dtype_of(source), _dtype_of(kind)) if is_float else x.data, kind)

    def create_ptr_to_int(self, x: Any, target: Any) -> Any:
        return TensorHandle(self._memory.snapshot.real_addresses(x.data), target.scalar)

    def create_int_to_ptr(self, x: Any, target: Any) -> Any:
        return TensorHandle(self._memory.snapshot.pointers_to(x.data), target.scalar)

    # Arithmetic

    def binary_op(self, a: Any, b: Any, function: Callable[..., Array]) -> Any:
        """The inherited operations on whole numbers, and comparisons, come here."""
        values = function(a.data, b.data)
        return TensorHandle(values, tl.int1 if values.dtype == bool else a.dtype.scalar)

    def _wrapping(self, function: Callable[..., Array], a: Any, b: Any) -> Any:
        return self.binary_op(a, b, np.bitwise_xor if a.data.dtype == bool else function)

    def _unsigned(self, function: Callable[..., Array], a: Any, b: Any) -> Any:
        return self.binary_op(a, b, _as_unsigned(function))

    create_add = partialmethod(_wrapping, np.add)
    create_sub = partialmethod(_wrapping, np.subtract)
    create_udiv = partialmethod(_unsigned, np.floor_divide)
    create_urem = partialmethod(_unsigned, np.remainder)
    create_lshr = partialmethod(_unsigned, np.right_shift)
    create_umulhi = partialmethod(_unsigned, _high_half)
    create_minui = partialmethod(_unsigned, np.minimum)
    create_maxui = partialmethod(_unsigned, np.maximum)
    create_icmpULT = partialmethod(_unsigned, np.less)
    create_icmpULE = partialmethod(_unsigned, np.less_equal)
    create_icmpUGT = partialmethod(_unsigned, np.greater)
    create_icmpUGE = partialmethod(_unsigned, np.greater_equal)

    def _compute(self, row: str, function: Callable[..., Array], *operands: Any) -> Any:
        kind = operands[0].dtype.scalar
        return TensorHandle(
            self.rounding.computed(row, function, [x.data for x in operands], kind.declared), kind
        )

    create_fadd = partialmethod(_compute, ROUNDED, np.add)
    create_fsub = partialmethod(_compute, ROUNDED, np.subtract)
    create_fmul = partialmethod(_compute, ROUNDED, np.multiply)
    create_frem = partialmethod(_compute, ROUNDED, np.fmod)
    create_fma = partialmethod(_compute, *function_for("fma"))
    create_precise_divf = partialmethod(_compute, ROUNDED, np.divide)
    create_precise_sqrt = partialmethod(_compute, ROUNDED, np.sqrt)
    create_fdiv = partialmethod(_compute, FUNCTION, np.divide)
    create_sqrt = partialmethod(_compute, FUNCTION, np.sqrt)
    create_rsqrt = partialmethod(_compute, *function_for("rsqrt"))
    create_erf = partialmethod(_compute, *function_for("erf"))
    create_exp = partialmethod(_compute, FUNCTION, np.exp)
    create_exp2 = partialmethod(_compute, FUNCTION, np.exp2)
    create_log = partialmethod(_compute, FUNCTION, np.log)
    create_log2 = partialmethod(_compute, FUNCTION, np.log2)
    create_sin = partialmethod(_compute, CANCELLING, np.sin)
    create_cos = partialmethod(_compute, CANCELLING, np.cos)
    create_fabs = partialmethod(_compute, MOVE, np.abs)
    create_minnumf = partialmethod(_compute, MOVE, np.fmin)
    create_maxnumf = partialmethod(_compute, MOVE, np.fmax)

    def create_clampf(self, x: Any, low: Any, high: Any, nans: Any) -> Any:
        least, greatest = (np.minimum, np.maximum) if nans.name == "ALL" else (np.fmin, np.fmax)
        return TensorHandle(least(greatest(x.data, low.data), high.data), x.dtype.scalar)

    def create_dot(self, a: Any, b: Any, total: Any, precision: Any, run: int) -> Any:
        kind = total.dtype.scalar
        if not isinstance(kind, Wide):
            exact = a.data.astype(np.float64) @ b.data.astype(np.float64)
            return TensorHandle(exact.astype(total.data.dtype) + total.data, kind)
        dtypes = a.dtype.scalar.declared, kind.declared
        return TensorHandle(
            self.rounding.product(a.data, b.data, total.data, dtypes, precision.name, run), kind
        )

    def create_extern_elementwise(
        self, library: str, path: str, symbol: str, operands: list[Any], target: Any, is_pure: bool
    ) -> Any:
        kind = target.scalar
        if "_as_" in symbol:
            return self.create_bitcast(operands[0], target)
        row, function = function_for(symbol)
        if isinstance(kind, Wide):
            return TensorHandle(
                self.rounding.computed(row, function, [x.data for x in operands], kind.declared), kind
            )
        values = function(*(x.data for x in operands))
        return TensorHandle(
            _whole(values, kind) if values.dtype.kind == "f" else values.astype(_numpy_type(kind)), kind
        )

    def create_histogram(self, x: Any, bins: int, mask: Any) -> Any:
        counted = (x.data >= 0) & (x.data < bins) & (True if mask is None else mask.data)
        return TensorHandle(np.bincount(x.data[counted], minlength=bins).astype(np.int32), tl.int32)

    def create_reshape(self, x: Any, shape: list[int], may_reorder: bool) -> Any:
        values = np.flip(x.data) if may_reorder and self.rounding.reverses else x.data
        return TensorHandle(values.reshape(shape), x.dtype.scalar)

    def create_cat(self, a: Any, b: Any) -> Any:
        return super().create_cat(*((b, a) if self.rounding.reverses else (a, b)))

    def create_inline_asm(self, *args: Any) -> Any:
        raise Unsupported("contains inline assembly")

    def create_dot_scaled(self, *args: Any) -> Any:
        raise Unsupported("calls tl.dot_scaled")

    def create_print(self, *args: Any) -> None:
        """The real launch prints."""

    create_assume = create_assert = create_print

    # Memory

    def _access(self, pointers: Any, mask: Any, *values: Any) -> tuple[torch.dtype, Array, list[Array]]:
        """The dtype in memory, the mask, and the pointers and values that it lets through."""
        shape = pointers.data.shape
        active = np.broadcast_to(mask.data if isinstance(mask, TensorHandle) else mask, shape)
        self.spend(_COST_OF_ACCESS + _COST_OF_ELEMENT_ACCESSED * active.size)
        arrays = [np.broadcast_to(x.data, shape)[active] for x in (pointers, *values)]
        return _dtype_of(pointers.get_element_ty()), active.astype(bool, copy=False), arrays

    def _load(self, pointers: Any, mask: Any, other: Any) -> Any:
        dtype, active, (addresses,) = self._access(pointers, mask)
        loaded = self._memory.load(addresses, dtype)
        values = np.full(active.shape, other, loaded.dtype)
        values[active] = loaded
        element = pointers.get_element_ty()
        handle = TensorHandle(values, _WIDE.get(element.name) or tl.dtype(f"int{8 * dtype.itemsize}"))
        handle.origin = _LOADED
        return handle

    def create_masked_load(self, pointers: Any, mask: Any, other: Any, *hints: Any) -> Any:
        return self._load(pointers, mask, 0 if other is None else other.data)

    def create_tensor_pointer_load(self, block: Any, checked: Any, padding: Any, *hints: Any) -> Any:
        pointers, mask = block.materialize_pointers(checked)
        return self._load(pointers, mask, _padding(padding))

    def create_descriptor_load(self, descriptor: Any, offsets: list[Any], *hints: Any) -> Any:
        pointers, mask = descriptor.materialize_pointers(offsets)
        return self._load(pointers, mask, _padding(descriptor.padding))

    def _store(self, pointers: Any, mask: Any, value: Any, origin: int) -> None:
        dtype, _, (addresses, values) = self._access(pointers, mask, value)
        self._memory.store(addresses, values, dtype, is_scattered=origin == _LOADED)

    def create_masked_store(self, pointers: Any, value: Any, mask: Any, *hints: Any) -> None:
        self._store(pointers, mask, value, self.origin_of(pointers))

    def create_tensor_pointer_store(self, block: Any, value: Any, checked: Any, *hints: Any) -> None:
        pointers, mask = block.materialize_pointers(checked)
        self._store(pointers, mask, value, self.origin_of(block))

    def create_descriptor_store(self, descriptor: Any, value: Any, offsets: list[Any]) -> None:
        pointers, mask = descriptor.materialize_pointers(offsets)
        self._store(pointers, mask, value, self.origin_of(descriptor, offsets))

    def atomic(self, name: str, pointers: Any, value: Any, mask: Any) -> Any:
        if name not in _ATOMICS:
            raise Unsupported("exchanges values atomically, so its result depends on the order of its blocks")
        dtype, _, (addresses, operands) = self._access(pointers, mask, value)

        def combine(old: Array, operand: Array) -> Array:
            self.spend(_COST_OF_ACCESS)
            new = _ATOMICS[name](old, operand)
            return (
                self.rounding.result(ROUNDED, new, dtype)
                if dtype.is_floating_point and "ADD" in name
                else new
            )

        self._memory.update(addresses, operands, dtype, STORE + 1 + list(_ATOMICS).index(name), combine)
        handle = TensorHandle(value.data, value.dtype)
        handle.origin = _FROM_ATOMIC
        return handle

    def create_atomic_rmw(self, operation: Any, pointers: Any, value: Any, mask: Any, *hints: Any) -> Any:
        return self.atomic(operation.name, pointers, value, mask)

    def create_atomic_cas(self, pointers: Any, expected: Any, value: Any, *hints: Any) -> Any:
        return self.atomic("CAS", pointers, value, True)

    def create_descriptor_reduce(
        self, operation: Any, descriptor: Any, value: Any, offsets: list[Any]
    ) -> None:
        if operation.name != "ADD":
            raise Unsupported("reduces through a tensor descriptor, other than by adding")
        pointers, mask = descriptor.materialize_pointers(offsets)
        self.atomic("ADD", pointers, value, mask)


def _padding(option: Any) -> float:
    return np.nan if option is not None and option.name == "PAD_NAN" else 0


def _dtype_of(kind: Any) -> torch.dtype:
    if isinstance(kind, Wide):
        return kind.declared
    return _FLOATS[kind.name] if kind.is_floating() else WHOLE_NUMBERS[max(1, kind.primitive_bitwidth // 8)]
