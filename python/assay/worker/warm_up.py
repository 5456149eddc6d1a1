"""What a worker does before it knows its job. A fork server does it once for all."""

import contextlib
import gc
import importlib
import os
from pathlib import Path
from typing import Any

# With this, asking whether CUDA is there does not initialise it, which no fork would survive.
_CHECK_CUDA_GENTLY = "PYTORCH_NVML_BASED_CUDA_CHECK"


def warm_up(wanted: dict[str, Any], *, will_fork: bool) -> None:
    gc.disable()  # imports make many objects and little garbage
    is_users_choice = _CHECK_CUDA_GENTLY in os.environ
    os.environ.setdefault(_CHECK_CUDA_GENTLY, "1")
    try:
        _import_and_prepare(wanted, will_fork)
    finally:
        if not is_users_choice:
            del os.environ[_CHECK_CUDA_GENTLY]
        gc.freeze()  # a collection in a forked child would otherwise copy every page that holds an object
        gc.enable()


def _import_and_prepare(wanted: dict[str, Any], will_fork: bool) -> None:
    from assay.adapter import toolchain, warm

    toolchain.make_builds_atomic()
    toolchain.keep_in(Path(wanted["toolchains"]))
    compiles_for_cpu = "cpu" in wanted["inductor_devices"]
    if compiles_for_cpu and will_fork:
        toolchain.build_in_background()

    from assay import audit, models

    for module in ("assay.worker.case", "assay.worker.preflight"):
        importlib.import_module(module)
    for suite in wanted["suites"]:
        for library in models.libraries(suite):
            with contextlib.suppress(Exception):  # a model that needs it says what is wrong
                importlib.import_module(library)
    warm.warm_compiler(wanted["inductor_devices"])
    if compiles_for_cpu:
        toolchain.probe_instruction_sets()
    getattr(audit, "warm_up", lambda: None)()
