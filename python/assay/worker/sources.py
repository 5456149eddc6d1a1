"""Finds the files that make up the stack. The supervisor hashes them."""

import ast
import importlib.machinery
import os
import site
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from assay.worker.preloads import import_preload

_CODE_SUFFIXES = tuple(importlib.machinery.SOURCE_SUFFIXES + importlib.machinery.EXTENSION_SUFFIXES)


def survey_files(
    preloads: list[str], import_them: bool, model_files: dict[str, Path], libraries: set[str]
) -> dict[str, Any]:
    """Imports the preloads, and lists the files to hash by content and the packages to hash by listing.

    `libraries` is the set to which PyTorch adds each operator library that it loads.
    """
    by_preload: dict[str, set[str]] = {}
    for preload in preloads:
        modules_before, libraries_before = set(sys.modules), set(libraries)
        files = by_preload.setdefault(Path(preload).name, set())
        if import_them:
            files |= _import_noting_data(preload)
        files |= _with_siblings(Path(preload)) | _local_files(set(sys.modules) - modules_before)
        files |= libraries - libraries_before
    packages = _loaded_packages(leave_out=set().union(*by_preload.values()))
    packages["libraries"] = os.environ.get("LD_PRELOAD", "").replace(":", " ").split()
    return {
        "preloads": {name: sorted(files) for name, files in by_preload.items()},
        "model_files": {label: sorted(_with_siblings(file)) for label, file in model_files.items()},
        "packages": packages,
    }


def _import_noting_data(preload: str) -> set[str]:
    """Returns the files, beside the preload or in the current folder, that it read and did not write."""
    opened: list[tuple[Any, ...]] = []
    sys.addaudithook(lambda event, arguments: opened.append(arguments) if event == "open" else None)
    import_preload(preload)
    named = [(Path(file).absolute(), flags) for file, _, flags in opened if isinstance(file, str | Path)]
    written = {file for file, flags in named if flags & (os.O_WRONLY | os.O_RDWR)}
    folders = [folder for folder in (Path(preload).absolute().parent, Path.cwd()) if folder != folder.parent]
    return {
        str(file)
        for file, _ in named
        if file.suffix not in (".py", ".pyc") and file not in written and file.is_file()
        if any(map(file.is_relative_to, folders)) and not _is_installed(str(file))
    }


def _is_installed(file: str) -> bool:
    return file.startswith(
        tuple(os.path.join(path, "") for path in (*site.getsitepackages(), site.getusersitepackages()))
    )


def _with_siblings(file: Path) -> set[str]:
    """A file, and those beside it that it imports, even if only inside a function."""
    found: set[Path] = set()
    waiting = [file]
    while waiting:
        if (source := waiting.pop()) in found or not source.is_file():
            continue
        found.add(source)
        for name in _imported_names(source):
            path = file.parent.joinpath(*name.split("."))
            waiting += [path.with_name(path.name + suffix) for suffix in _CODE_SUFFIXES]
            if (package := file.parent / name.partition(".")[0] / "__init__.py") not in found:
                found.update(_package_files(package))
    return set(map(str, found))


def _local_files(modules: Iterable[str]) -> set[str]:
    """The code of those loaded modules that are neither installed nor Python's own."""
    files: set[str] = set()
    for name in sorted(modules):
        file = _file_of(name)
        if file and file not in files and not _is_installed(file):
            files.update(
                map(str, _package_files(Path(file)))
                if file.endswith("__init__.py")
                else _with_siblings(Path(file))
            )
    return files


def _loaded_packages(leave_out: set[str]) -> dict[str, list[str]]:
    """The folders or file of each loaded top-level module that is not Python's own, nor among `leave_out`."""
    packages: dict[str, list[str]] = {}
    prefixes: tuple[str, ...] = ()
    for name in sorted(sys.modules):
        file = _file_of(name)
        # A namespace has no file, and its subpackages stand in for it.
        if file and file not in leave_out and not f"{name}.".startswith(prefixes):
            prefixes += (f"{name}.",)
            packages[name] = sorted(set(vars(sys.modules[name]).get("__path__") or [file]))
    return packages


def _file_of(name: str) -> str:
    top = name.partition(".")[0]
    if top in sys.stdlib_module_names or top.startswith(("__", "_sysconfigdata")):
        return ""
    # Lazy modules import on attribute access.
    file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
    return file if isinstance(file, str) and os.path.isabs(file) else ""


def _package_files(init: Path) -> list[Path]:
    if not init.is_file():
        return []
    return [path for path in init.parent.rglob("*") if path.name.endswith(_CODE_SUFFIXES)]


def _imported_names(source: Path) -> list[str]:
    try:
        tree = ast.parse(source.read_bytes() if source.suffix == ".py" else b"")
    except (SyntaxError, ValueError):  # importing it says where
        return []
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            names += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    return names
