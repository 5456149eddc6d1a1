"""Inductor's C++ toolchain: its slow one-off builds, kept for all stacks that share one PyTorch."""

import contextlib
import functools
import hashlib
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch._inductor import codecache, config, cpp_builder, cpu_vec_isa


def compiler_name() -> str:
    choices = config.cpp.cxx if isinstance(config.cpp.cxx, tuple | list) else [config.cpp.cxx]
    return str(next(filter(None, choices), ""))


def make_builds_atomic() -> None:
    """Inductor trusts any file at a build's target, so a compiler killed midway would spoil the cache."""
    build = cpp_builder.CppBuilder.build

    @functools.wraps(build)
    def build_then_rename(builder: Any) -> None:
        target, command = builder.get_target_file_path(), builder.get_command_line()
        if f"-o {target}" not in command:
            return build(builder)
        partial = f"{target}.{os.getpid()}.partial"
        with mock.patch.object(
            builder, "get_command_line", lambda: command.replace(f"-o {target}", f"-o {partial}")
        ):
            build(builder)
        os.replace(partial, target)

    cpp_builder.CppBuilder.build = build_then_rename  # type: ignore[method-assign, assignment]


def keep_in(toolchains: Path) -> None:
    """Inductor names precompiled headers by their content, so preloads can share them."""
    folder = toolchains / _digest(torch.__version__, torch.__file__, os.path.getmtime(torch.__file__))
    folder.mkdir(parents=True, exist_ok=True)
    folder.touch()  # marks it as in use
    codecache._HEADER_DIR = str(folder / "headers")
    codecache._HEADER_LOCK_DIR = str(folder / "headers" / "locks")


def probe_instruction_sets() -> None:
    """Inductor remembers the answer, and so do forked children."""
    with _compiling_into_toolchain(), contextlib.suppress(Exception):  # a case reports a missing compiler
        cpu_vec_isa.valid_vec_isa_list()


def build_in_background() -> None:
    """On first use, builds the probes side by side and then the header, while other work goes on."""
    if any(Path(codecache._HEADER_DIR).glob("*.?ch")) or os.fork():
        return
    try:
        with _compiling_into_toolchain(), ThreadPoolExecutor() as pool:
            flags = set(cpu_vec_isa.x86_isa_checker())
            list(
                pool.map(
                    bool,
                    [isa for isa in cpu_vec_isa.supported_vec_isa_list if set(str(isa).split()) <= flags],
                )
            )
            codecache.CppPythonBindingsCodeCache.load_pybinding_async(
                ["float*"], 'extern "C" void kernel(float*) {}'
            )
    finally:
        os._exit(0)


@contextlib.contextmanager
def _compiling_into_toolchain() -> Iterator[None]:
    probes = Path(codecache._HEADER_DIR).with_name("probes")
    with mock.patch.dict(os.environ, {"TORCHINDUCTOR_CACHE_DIR": str(probes)}):
        yield


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
