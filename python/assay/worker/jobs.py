"""Reads each job from standard input, does it and answers. The other end is src/app/run/worker.cpp."""

import contextlib
import ctypes
import faulthandler
import json
import os
import sys
import traceback
from collections.abc import Callable
from typing import Any, NoReturn

from assay.errors import BadRequest
from assay.worker.channel import Channel
from assay.worker.preloads import import_preload
from assay.worker.reads import watch_reads

# The share of its time after which a case writes its stack to the log, to show where it hangs.
_STACK_DUMP_AT = 0.95


def do_jobs(channel: Channel, warm_up_failure: Exception | None) -> NoReturn:
    """The supervisor kills a worker for which it has no further job."""
    faulthandler.enable()
    with open(os.dup(0), "rb") as lines, open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)  # a program that asks for input must not wait for it
        channel.send("ready")
        for count, line in enumerate(lines):
            _do(json.loads(line), channel, warm_up_failure, is_first=count == 0)
    os._exit(1)  # the supervisor is gone


def _do(job: dict[str, Any], channel: Channel, warm_up_failure: Exception | None, *, is_first: bool) -> None:
    def answer(event: str, **fields: Any) -> None:
        _flush_output()
        channel.send(event, **fields)

    try:
        if warm_up_failure:
            raise warm_up_failure
        if is_first and job["job"] == "case" and _runs_users_code(job["request"]["settings"]):
            watch_reads(lambda event, path: channel.send(event, path=path), job["cache_folder"])
        work = _preflight if job["job"] == "preflight" else _case
        answer("result", result=work(job, lambda phase: channel.send("phase", phase=phase)))
    except BadRequest as error:
        answer("bad_request", message=str(error))
    except BaseException as error:
        traceback.print_exc()
        answer("failure", message=f"{type(error).__name__}: {error}")


def _runs_users_code(settings: dict[str, Any]) -> bool:
    named = settings["preloads"] or settings["model_file"] or settings["torchbench_dir"]
    return bool(named) or settings["backend"] != "inductor"


def _preflight(job: dict[str, Any], on_phase: Callable[[str], None]) -> dict[str, Any]:
    from assay.worker.preflight import preflight

    return preflight(job, on_phase)


def _case(job: dict[str, Any], on_phase: Callable[[str], None]) -> dict[str, Any]:
    from assay.worker import devices
    from assay.worker.case import run_case

    os.environ.update(job["environment"])
    faulthandler.dump_traceback_later(min(job["timeout"] * _STACK_DUMP_AT, 1e9))
    for preload in job["request"]["settings"]["preloads"]:
        on_phase("preload")
        try:
            import_preload(preload)
        except BadRequest as error:  # it passed the pre-flight check, so this is no typing mistake
            traceback.print_exc()
            return {"status": "infra_error", "error": f"PreloadFailed: {error}"}
    if job["device_index"] is not None:
        devices.select_device(job["device_index"])
    devices.sleep_while_waiting(job["request"]["key"]["device"])
    request = job["request"] | {name: job[name] for name in ("lost_samples", "free_host_bytes")}
    return run_case(request, on_phase) | {"peak_host_bytes": _peak_host_bytes()}


def _peak_host_bytes() -> int:
    if sys.platform == "win32":
        return 0
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()
    ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).fflush(None)  # a kernel's printf
