"""Finds the files that make up the stack. The supervisor hashes them."""

import os
import site
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

from assay.worker.preloads import import_preload


def survey_files(preloads: list[str], import_them: bool, libraries: set[str]) -> dict[str, Any]:
    """Imports the preloads, and lists the files to hash by content and the packages to hash by listing.

    `libraries` is the set to which PyTorch adds each operator library that it loads.
    """
    by_preload: dict[str, set[str]] = {}
    for preload in preloads:
        modules_before, libraries_before = set(sys.modules), set(libraries)
        if import_them:
            import_preload(preload)
        code = {preload, *map(_file_of, set(sys.modules) - modules_before)}
        files = by_preload.setdefault(Path(preload).name, set())
        files |= {file for file in code if os.path.isabs(file) and not file.startswith(site_folders())}
        files |= libraries - libraries_before
    packages = loaded_packages(leave_out=set().union(*by_preload.values()))
    packages["libraries"] = os.environ.get("LD_PRELOAD", "").replace(":", " ").split()
    return {"preloads": {name: sorted(files) for name, files in by_preload.items()}, "packages": packages}


def site_folders() -> tuple[str, ...]:
    return tuple(os.path.join(path, "") for path in (*site.getsitepackages(), site.getusersitepackages()))


def loaded_packages(leave_out: Collection[str] = ()) -> dict[str, list[str]]:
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
