"""What a worker does before it knows its job. A fork server does it once for all."""

import contextlib
import gc
import importlib
import importlib.util
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_CORES_TO_SPARE = 8
_MOST_COMPILERS = 16
_LARGE_PACKAGES = ("torch", "sympy", "networkx", "timm", "torchvision", "triton")
_NEVER_IMPORTED = {"tests", "testing", "benchmarks"}


def warm_up(wanted: dict[str, Any], *, will_fork: bool) -> None:
    with _collector_paused(), _cuda_left_alone(), _bytecode_kept_in(Path(wanted["toolchains"], "bytecode")):
        _import_and_prepare(wanted, will_fork)


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    gc.disable()  # imports make many objects and little garbage
    try:
        yield
    finally:
        gc.freeze()  # a collection in a forked child would otherwise copy every page that holds an object
        gc.enable()


@contextlib.contextmanager
def _cuda_left_alone() -> Iterator[None]:
    """Asking whether CUDA is there then does not initialise it, which no fork would survive."""
    name = "PYTORCH_NVML_BASED_CUDA_CHECK"
    was_set = name in os.environ
    os.environ.setdefault(name, "1")
    try:
        yield
    finally:
        if not was_set:
            del os.environ[name]


@contextlib.contextmanager
def _bytecode_kept_in(folder: Path) -> Iterator[None]:
    """Many images ship PyTorch without bytecode and cannot write any, so each import compiles it again."""
    before = sys.pycache_prefix, sys.dont_write_bytecode
    compilers: list[subprocess.Popen[bytes]] = []
    torch = importlib.util.find_spec("torch")
    if torch and torch.cached and not os.path.exists(torch.cached):
        if not folder.exists() and (os.cpu_count() or 1) >= _CORES_TO_SPARE:
            compilers = _compile_ahead(folder)
        folder.mkdir(parents=True, exist_ok=True)
        folder.touch()  # marks it as in use
        sys.pycache_prefix, sys.dont_write_bytecode = str(folder), False
    try:
        yield
    finally:
        sys.pycache_prefix, sys.dont_write_bytecode = before
        for compiler in compilers:
            compiler.kill()
            compiler.wait()


def _compile_ahead(folder: Path) -> list[subprocess.Popen[bytes]]:
    """While this process imports one module after another, idle cores compile the ones it will come to."""
    specs = filter(None, map(importlib.util.find_spec, _LARGE_PACKAGES))
    files = [file for spec in specs if spec.origin for file in Path(spec.origin).parent.rglob("*.py")]
    names = [os.fsencode(file) for file in files if _NEVER_IMPORTED.isdisjoint(file.parts[-5:])]
    command = [sys.executable, "-X", f"pycache_prefix={folder}", "-m", "compileall", "-qq", "-i", "-"]
    count = min(os.cpu_count() or 2, _MOST_COMPILERS) - 1
    compilers = []
    for first in range(count):
        with tempfile.TemporaryFile() as share:
            share.write(b"\n".join(names[first::count]))
            share.seek(0)
            compilers.append(subprocess.Popen(command, stdin=share))
    return compilers


def _import_and_prepare(wanted: dict[str, Any], will_fork: bool) -> None:
    from assay.adapter import binaries, opinfo, toolchain, warm

    toolchain.make_builds_atomic()
    binaries.check_cpp_on_each_hit()
    toolchain.keep_in(Path(wanted["toolchains"]))
    compiles_for_cpu = "cpu" in wanted["inductor_devices"]
    if compiles_for_cpu and will_fork:
        toolchain.build_in_background()

    from assay import models

    for module in ("assay.worker.case", "assay.worker.preflight"):
        importlib.import_module(module)
    for suite in sorted(wanted["suites"], reverse=True):  # llm configures transformers before it is imported
        for library in models.libraries(suite):
            with contextlib.suppress(Exception):  # a model that needs it says what is wrong
                importlib.import_module(library)
    # Importing OpInfo runs the set-up of PyTorch's tests, which must not reach another suite's cases.
    # It also starts an accelerator, which no fork could then use.
    if will_fork and wanted["suites"] == ["ops"] and wanted["devices"] == ["cpu"]:
        opinfo.entries()
    warm.warm_compiler(wanted["inductor_devices"])
    binaries.spare_hashing_triton()
    if compiles_for_cpu:
        toolchain.probe_instruction_sets()
