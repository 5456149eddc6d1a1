"""Keeps the caches from source to binary right. Inductor and Triton key them by little but the source."""

import functools
import hashlib
import json
import os
import re
import shlex
import shutil
import sys
import time
import types
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

from filelock import FileLock
from torch._inductor import codecache

_INCLUDE_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH")
_PRECOMPILED = (".gch", ".pch")
_TRITON_KEYS = ("triton.runtime.cache", "torch._inductor.runtime.triton_compat")


def check_cpp_on_each_hit() -> None:
    """Records the files that the compiler read for each binary, and builds it again when one has changed."""
    codecache._worker_compile_cpp = _build_unless_current  # type: ignore[assignment]
    if hasattr(codecache, "_precompile_header"):
        codecache._precompile_header = _remembered(codecache._precompile_header)  # type: ignore[assignment]


def builder_packages() -> dict[str, list[str]]:
    """The folders of the loaded packages that turn generated source into binaries."""
    backends = getattr(sys.modules.get("triton.backends"), "backends", {}).values()
    names = ["torch", "triton", *(backend.compiler.__module__.rpartition(".")[0] for backend in backends)]
    return {name: list(sys.modules[name].__path__) for name in names if name in sys.modules}


def spare_hashing_triton() -> None:
    """That takes a second, and its cache already lies in a folder named after `builder_packages`."""
    for owner in _TRITON_KEYS:
        if hasattr(sys.modules.get(owner), "triton_key"):
            mock.patch(f"{owner}.triton_key", _triton_key).start()


def _triton_key() -> str:
    """What Triton builds while someone has replaced one of its functions is never served again."""
    own = (*(path for paths in builder_packages().values() for path in paths), __file__, "<")
    standard_library = os.path.dirname(os.__file__)
    modules = [vars(module) for name, module in list(sys.modules.items()) if name.startswith("triton.")]
    values = [value for module in modules for value in list(module.values())]
    values += [member for value in values if isinstance(value, type) for member in vars(value).values()]
    for value in values:
        function = value.__func__ if isinstance(value, staticmethod | classmethod) else value
        if isinstance(function, types.FunctionType):
            file = function.__code__.co_filename
            is_pythons = file.startswith(standard_library) and "-packages" not in file
            if not is_pythons and not file.startswith(own):
                return uuid.uuid4().hex
    return "as installed"


def _build_unless_current(lock_path: str, builders: Sequence[Any]) -> None:
    with FileLock(lock_path, timeout=codecache.LOCK_TIMEOUT):
        for builder in builders:
            target, command = builder.get_target_file_path(), builder.get_command_line()
            if sys.platform == "win32":  # its compilers list what they read in another way
                if not os.path.exists(target):
                    builder.build()
            elif _unchanged_build_of(target) != _identity_of(command):
                _build_and_record(builder, target, command)


def _build_and_record(builder: Any, target: str, command: str) -> None:
    record, rule, began = Path(f"{target}.read"), Path(f"{target}.d"), time.time_ns()
    record.unlink(missing_ok=True)
    with mock.patch.object(
        builder, "get_command_line", lambda: f"{command} -MD -MF {shlex.quote(str(rule))}"
    ):
        builder.build()
    compiler, *arguments = shlex.split(command)
    # A rule for make, in which a backslash escapes a space. Linking writes none.
    included = re.findall(r"(?:\\ |\S)+", os.fsdecode(rule.read_bytes())) if rule.exists() else []
    rule.unlink(missing_ok=True)
    named = {shutil.which(compiler) or compiler, *arguments, *(word.replace("\\ ", " ") for word in included)}
    # The rule leaves out a precompiled header, and the files that went into it.
    named |= {argument + suffix for argument in arguments for suffix in _PRECOMPILED}
    stamps = {file: _stamp_of(file) for file in named - {target} if os.path.isfile(file)}
    if all(modified <= began for modified, _ in stamps.values()):
        record.write_text(json.dumps([_identity_of(command), stamps]))


def _unchanged_build_of(target: str) -> str:
    """The identity of the command that built it, or nothing if a file that it was built from has changed."""
    try:
        identity, stamps = json.loads(Path(f"{target}.read").read_text())
        is_current = os.path.exists(target) and all(_stamp_of(file) == stamps[file] for file in stamps)
    except (OSError, ValueError):
        return ""
    return str(identity) if is_current else ""


def _stamp_of(file: str) -> list[int]:
    status = os.stat(file)
    return [status.st_mtime_ns, status.st_size]


def _identity_of(command: str, header: str = "") -> str:
    parts = command, header, shutil.which(shlex.split(command)[0]), *map(os.environ.get, _INCLUDE_VARIABLES)
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _remembered(precompile: Callable[..., str]) -> Callable[..., str]:
    """Each process would preprocess a header again to name it, though none of its files has changed."""

    @functools.wraps(precompile)
    def remembered(header: str, command: str, **options: Any) -> str:
        note = Path(codecache._HEADER_DIR, f"{_identity_of(command, header)}.name")
        path = note.read_text() if note.exists() else ""
        if not any(_unchanged_build_of(path + suffix) for suffix in _PRECOMPILED):
            path = precompile(header, command, **options)
            note.write_text(path)
        return path

    return remembered
