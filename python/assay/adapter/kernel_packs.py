"""Builds the C++ kernels of many graphs in one run of the compiler, most of whose time is start-up."""

import re
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from unittest import mock

import torch._dynamo

_PREFIX = "#include <torch/csrc/inductor/cpp_prefix.h>"
# A template's kernel comes with headers and helpers of its own, whose names would clash.
_ONE_FUNCTION = re.compile(rf'\s*{re.escape(_PREFIX)}\s*(extern "C"\s+void\s+)kernel(\(.*)', re.DOTALL)

FOR_PACKING = (
    "torch._inductor.async_compile.AsyncCompile.cpp_pybinding",
    "torch._inductor.codecache.CppPythonBindingsCodeCache.call_entry_function",
    "torch._inductor.codecache.CppPythonBindingsCodeCache.load_pybinding",
)


@dataclass
class Kernel:
    """What a wrapper holds in place of a built kernel."""

    argument_types: list[str]
    source: str
    library: Callable[[int, tuple[Any, ...]], None] | None = None
    position: int = 0

    def __call__(self, *arguments: Any) -> None:
        assert self.library, "a packed kernel ran before its pack was built"
        self.library(self.position, arguments)


class KernelPack:
    def __init__(self) -> None:
        self._kernels: dict[str, Kernel] = {}

    @contextmanager
    def collecting(self) -> Iterator[list[Kernel]]:
        """Inductor builds none of the kernels that it gives here. They cannot run until `build`."""
        collected: list[Kernel] = []

        def collect(argument_types: list[str], source: str) -> Kernel | None:
            if not _ONE_FUNCTION.fullmatch(source):
                return None
            collected.append(self._kernels.setdefault(source, Kernel(argument_types, source)))
            return collected[-1]

        with _kernels_from(collect):
            yield collected

    def serving(self) -> Any:
        """A graph that is compiled again finds its kernels built."""

        def find(argument_types: list[str], source: str) -> Kernel | None:
            kernel = self._kernels.get(source)
            return kernel if kernel and kernel.library else None

        return _kernels_from(find)

    def build(self) -> None:
        """A kernel that the compiler refuses is left with no library, and the others are built without it."""
        _build(list(self._kernels.values()))


def compiled_code_kept() -> Any:
    """Installing a compiler would otherwise drop what the others of its pack have compiled."""
    return mock.patch.object(torch._dynamo, "reset_code_caches", lambda: None)


def drop_compiled_code() -> None:
    torch._dynamo.reset_code_caches()


def _kernels_from(find: Callable[[list[str], str], Kernel | None]) -> Any:
    from torch._inductor.async_compile import AsyncCompile

    plain = AsyncCompile.cpp_pybinding

    def cpp_pybinding(compiler: Any, argument_types: list[str], source: str) -> Any:
        return find(argument_types, source) or plain(compiler, argument_types, source)

    return mock.patch.object(AsyncCompile, "cpp_pybinding", cpp_pybinding)


def _build(kernels: Sequence[Kernel]) -> None:
    if not kernels:
        return
    try:
        library = _library_of(kernels)
    except Exception:
        if len(kernels) == 1:
            traceback.print_exc(limit=0)
            return
        _build(kernels[: len(kernels) // 2])
        _build(kernels[len(kernels) // 2 :])
        return
    for position, kernel in enumerate(kernels):
        kernel.library, kernel.position = library, position


def _library_of(kernels: Sequence[Kernel]) -> Any:
    """Inductor's own build and binding, with an entry that takes a kernel's position and its arguments."""
    from torch._inductor.codecache import CppPythonBindingsCodeCache

    functions, cases = [_PREFIX], []
    for position, kernel in enumerate(kernels):
        functions.append(_ONE_FUNCTION.sub(rf"\1kernel_{position}\2", kernel.source))
        arguments = ", ".join(
            f"parse_arg<{kind.replace('const ', '')}>(PyTuple_GET_ITEM(args, 1), {i})"
            for i, kind in enumerate(kernel.argument_types)
        )
        cases.append(f"case {position}: kernel_{position}({arguments}); break;\n")
    # Inductor formats this text, so its braces are doubled.
    entry = "switch (parse_arg<int64_t>(args, 0)) {{\n" + "".join(cases) + "}} Py_RETURN_NONE;"
    with mock.patch.object(CppPythonBindingsCodeCache, "call_entry_function", entry):
        return CppPythonBindingsCodeCache.load_pybinding(["int64_t", "void*"], "\n".join(functions))
