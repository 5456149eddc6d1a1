"""--preload."""

import functools
import importlib
import importlib.machinery
import importlib.util
import os
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

from assay.errors import BadRequest


class _RunFolderGuard:
    """Finds no module, but stops the import of one from a run folder, which may be a stranger's."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> None:
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        if spec and spec.origin:
            file = Path(spec.origin)
            for run in filter(_is_run_folder, [*file.absolute().parents, *file.resolve().parents]):
                raise ImportError(
                    f"{file} lies in the run {run}, and nothing inside a run folder is ever executed"
                )


@functools.cache
def _is_run_folder(folder: Path) -> bool:
    """The same test as in src/app/run/stored_code.cpp."""
    if not os.path.isfile(folder / "run.sqlite"):
        return False
    with open(folder / "run.sqlite", "rb") as database:
        return database.read(72)[68:] == b"Assy"


def import_preload(preload: str) -> None:
    """Imports an absolute path, with its folder on the module path, or else a module by name."""
    # Bytecode is checked by size and whole seconds, so it could hide a quick edit.
    writes_no_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        if os.path.isabs(preload):
            _import_file(Path(preload))
        else:
            if _RunFolderGuard not in sys.meta_path:
                sys.meta_path.insert(0, _RunFolderGuard)
            sys.path.append(os.getcwd())
            importlib.import_module(preload)
    except (Exception, SystemExit) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == preload]
        place = f"{preload}:{frames[-1].lineno}" if frames else preload
        raise BadRequest(f"cannot import the preload {place}: {type(error).__name__}: {error}") from error
    finally:
        sys.dont_write_bytecode = writes_no_bytecode


def _import_file(path: Path) -> None:
    name = path.stem.replace(".", "_")
    while name in sys.modules:
        if getattr(sys.modules[name], "__file__", None) == str(path):
            return
        name += "_preload"
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise ImportError("it is not a Python file")
    sys.path.insert(0, str(path.parent))
    sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])
