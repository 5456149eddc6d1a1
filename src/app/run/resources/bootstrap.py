"""Runs the module of the assay package named by the first argument, in a Python that may not have Assay."""

import sys

if (
    sys.path[0] == ""
):  # nothing in the current folder, such as a checkout's ./torch, may stand in for a module
    del sys.path[0]

import importlib
import importlib.util
import json
import os
import runpy
import subprocess


def refuse(reason: str) -> None:
    print(f"{sys.executable} {reason}", file=sys.stderr)
    sys.exit(2)


def borrow_package(home_python: str) -> None:
    """Loads the package from the environment that holds the executable, and nothing else from there."""
    ask = "import assay, json; print(json.dumps([assay.__file__, *assay.__path__]))"
    answer = subprocess.run([home_python, "-I", "-c", ask], stdin=subprocess.DEVNULL, capture_output=True)
    if answer.returncode != 0:
        return
    file, *folders = json.loads(answer.stdout.splitlines()[-1])
    spec = importlib.util.spec_from_file_location("assay", file, submodule_search_locations=folders)
    if spec and spec.loader:
        sys.modules["assay"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["assay"])


def load_package() -> str:
    """Returns what went wrong, if anything."""
    try:
        importlib.import_module("assay._native")
    except ImportError as error:
        sys.modules.pop("assay", None)
        return str(error)
    return ""


if sys.version_info < (3, 10):  # noqa: UP036
    refuse(f"is Python {sys.version.split()[0]}; Assay needs 3.10 or later")
if importlib.util.find_spec("torch") is None:
    refuse("has no PyTorch; install it there, or name another Python with --python")
home = os.environ.pop("ASSAY_HOME_PYTHON", "")
if home:
    borrow_package(home)
problem = load_package() and load_package()  # the borrowed one, then this Python's own
if problem:
    refuse(f"cannot load Assay's package ({problem}); install torch-assay in that environment")
del sys.argv[0]
runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
