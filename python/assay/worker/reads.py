"""Reports the user's files as a case reads them, so that a resumed run can tell if one has been edited."""

import contextlib
import os
import sys
import time
from collections.abc import Callable
from typing import Any

from assay.worker.sources import loaded_packages, site_folders

# For each of Python's audit events that names a file, the place of that file among its arguments.
_FILE_ARGUMENT = {"open": 0, "exec": 0, "import": 1, "ctypes.dlopen": 0, "os.rename": 1}
_NOT_FILES = ("/dev", "/proc", "/sys")


def watch_reads(report: Callable[[str, str], None], cache_folder: str) -> None:
    """Calls `report` with "read" and a file or installed package, and with "wrote" if the case changes it."""
    began, process, sites = time.time(), os.getpid(), site_folders()
    in_fingerprint = [path for paths in loaded_packages().values() for path in paths]
    ignored = tuple(os.path.join(path, "") for path in (*in_fingerprint, *_NOT_FILES, cache_folder))
    standard_library = os.path.join(os.path.dirname(os.__file__), "")
    read: set[str] = set()

    def source_of(file: str) -> str:
        if (file + os.sep).startswith(ignored) or file.endswith(".pyc"):
            return ""
        for site in filter(file.startswith, sites):
            package = file.removeprefix(site).partition(os.sep)[0]
            return "" if package.endswith("-info") else site + package
        is_older_than_the_case = os.path.isfile(file) and os.path.getmtime(file) <= began
        return file if is_older_than_the_case and not file.startswith(standard_library) else ""

    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _FILE_ARGUMENT or os.getpid() != process:
            return
        named = arguments[_FILE_ARGUMENT[event]]
        with contextlib.suppress(TypeError, OSError):  # a descriptor, or no file at all
            file = os.path.abspath(os.fsdecode(getattr(named, "co_filename", named)))
            if event == "os.rename" or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
                if file in read:
                    report("wrote", file)
            elif (source := source_of(file)) and source not in read:
                read.add(source)
                report("read", source)

    sys.addaudithook(hear)
