"""A probe as a line of a Python or a C++ wrapper."""

import ctypes
import os
from collections.abc import Sequence
from typing import Any

import sympy
import torch

from assay.adapter import wrappers
from assay.ir.gap import CannotJudge, Reason


class PythonProbes:
    def __init__(self, wrapper: Any) -> None:
        self._wrapper = wrapper

    def prelude(self) -> list[str]:
        return []

    def tensor(self, name: str) -> str:
        return name

    def number(self, name: str, value: sympy.Expr) -> str:
        return name

    def view(self, name: str, sizes: Sequence[Any], strides: Sequence[Any], offset: Any) -> str:
        text = self._wrapper.codegen_python_shape_tuple
        return f"reinterpret_tensor({name}, {text(sizes)}, {text(strides)}, {text([offset])}[0])"

    def probe(self, graph: int, number: int, shown: Sequence[str]) -> str:
        return f"{wrappers.PROBE}({', '.join([str(graph), str(number), *shown])})"


# These are local to the wrapper's function, where the last one hides the allocator of the same name.
# The address is not in the source, so that a binary serves any process. Without one, the probes do nothing.
_ADDRESS = "ASSAY_PROBE_ADDRESS"
_FRESH = -2  # in place of a probe's number: the buffer has just been allocated
_PRELUDE = f"""\
struct AssayItem {{ AtenTensorHandle tensor; int64_t number; }};
auto assay_probe = [](int64_t graph, int64_t number, std::vector<AssayItem> items) {{
    const char* address = std::getenv("{_ADDRESS}");
    if (!address) return;
    for (AssayItem& item : items) if (item.tensor) aoti_torch_new_tensor_handle(item.tensor, &item.tensor);
    using Show = void (*)(int64_t, int64_t, int64_t, AssayItem*);
    reinterpret_cast<Show>(std::strtoull(address, nullptr, 10))(graph, number, items.size(), items.data());
}};
auto assay_view = [](AtenTensorHandle base, std::vector<int64_t> sizes, std::vector<int64_t> strides,
                     int64_t offset) {{
    AtenTensorHandle view = nullptr;
    aoti_torch__reinterpret_tensor(base, sizes.size(), sizes.data(), strides.data(), offset, &view);
    return RAIIAtenTensorHandle(view);
}};
auto aoti_torch_empty_strided = [&](int64_t rank, const int64_t* sizes, const int64_t* strides,
                                    int32_t dtype, int32_t device, int32_t index, AtenTensorHandle* fresh) {{
    auto status = ::aoti_torch_empty_strided(rank, sizes, strides, dtype, device, index, fresh);
    if (status == AOTI_TORCH_SUCCESS) assay_probe(0, {_FRESH}, {{AssayItem{{*fresh, 0}}}});
    return status;
}};
(void)assay_view, (void)aoti_torch_empty_strided;"""


class CppProbes(PythonProbes):
    def prelude(self) -> list[str]:
        os.putenv(_ADDRESS, str(ctypes.cast(_CALLBACK, ctypes.c_void_p).value))
        return _PRELUDE.splitlines()

    def _integer(self, value: Any) -> str:
        return f"static_cast<int64_t>({self._wrapper.codegen_sizevar(sympy.sympify(value))})"

    def tensor(self, name: str) -> str:
        return f"AssayItem{{{name}, 0}}"

    def number(self, name: str, value: sympy.Expr) -> str:
        if not value.is_integer:
            raise CannotJudge(Reason.OUT_OF_REACH, "a compiled graph", "its control flow takes a float")
        return f"AssayItem{{nullptr, {self._integer(value)}}}"

    def view(self, name: str, sizes: Sequence[Any], strides: Sequence[Any], offset: Any) -> str:
        shape, steps = (f"{{{', '.join(map(self._integer, some))}}}" for some in (sizes, strides))
        return self.tensor(f"assay_view({name}, {shape}, {steps}, {self._integer(offset)})")

    def probe(self, graph: int, number: int, shown: Sequence[str]) -> str:
        return f"assay_probe({graph}, {number}, {{{', '.join(shown)}}});"


def probes_for(lowering: Any) -> PythonProbes:
    return (CppProbes if lowering.cpp_wrapper else PythonProbes)(lowering.wrapper_code)


class _Item(ctypes.Structure):
    _fields_ = (("tensor", ctypes.c_void_p), ("number", ctypes.c_int64))


_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(("PyCapsule_New", ctypes.pythonapi))


def _value_of(item: _Item) -> Any:
    """It takes over the handle."""
    if not item.tensor:
        return item.number
    return torch._C._aoti.alloc_tensor_by_stealing_from_void_ptr(_capsule(item.tensor, None, None))


def _show(graph: int, number: int, count: int, items: Any) -> None:
    with wrappers.raising_later():
        values = [_value_of(items[i]) for i in range(count)]
        if number == _FRESH:
            wrappers.allocated(*values)
        else:
            wrappers.show(graph, number, *values)


_CALLBACK = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 3, ctypes.POINTER(_Item))(_show)
