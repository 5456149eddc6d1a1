"""Stands in for `python` as a worker: its own code runs, with no PyTorch, on cases that only pretend.

A suite model's name says what its case does: see BEHAVIOURS. Any other name passes, unless it starts with
"unknown". A model file may define `result(request)`, which returns the case's result.
FAKE_TRACE names a file that gets a line of JSON as each case starts. FAKE_GPUS is the number of cuda devices.
"""

import json
import os
import runpy
import signal
import subprocess
import sys
import time
import types
from pathlib import Path


def forever():
    while True:
        time.sleep(1)


def flood(request):
    print("first words")
    for _ in range(512):
        os.write(1, b"\xff" + b"x" * 65534 + b"\n")
    print("last words")


def hang_with_child(request):
    subprocess.Popen(["sleep", "600"])
    print("hanging")
    forever()


def short_of_memory_once(request):
    marker = Path(f"{request['key']['model']}.tried")
    if marker.exists():
        return None
    marker.touch()
    if "killed" in marker.name:
        os.kill(os.getpid(), signal.SIGKILL)
    return {"status": "OOM", "error": "OutOfMemoryError: pretended"}


def fail(request):
    Path(request["evidence_dir"], "0").mkdir()
    Path(request["evidence_dir"], "0", "kernel.txt").write_text("the kernel")
    finding = {
        "grade": "wrong",
        "side": "eager",
        "stage": "op",
        "ops": ["aten.mean"],
        "score": 50,
        "evidence": "0",
    }
    return {"status": "fail_accuracy", "findings": [finding]}


def leak(request):
    print(dict(os.environ))
    return {"status": "fail_to_run", "error": f"RuntimeError: {dict(os.environ)}"}


def wait_for_release(request):
    while not Path("release").exists():
        time.sleep(0.02)


def refuse(request):
    raise sys.modules["assay.errors"].BadRequest("a pretended mistake")


# By the start of a model's name.
BEHAVIOURS = {
    "fail": fail,
    "segfault": lambda request: os.kill(os.getpid(), signal.SIGSEGV),
    "terminated": lambda request: os.kill(os.getpid(), signal.SIGTERM),
    "exit": lambda request: os._exit(0),
    "raise": lambda request: 1 / 0,
    "garbage": lambda request: {"findings": "none"},
    "hang": hang_with_child,
    "daemon": lambda request: subprocess.Popen(["sleep", "600"]) and None,
    "parricide": lambda request: os.kill(os.getppid(), signal.SIGKILL),
    "flood": flood,
    "oom_once": short_of_memory_once,
    "oom_always": lambda request: {"status": "OOM"},
    "disk_full_in_a_check": lambda request: {
        "status": "inconclusive",
        "unchecked": [{"check": "kernels", "what": "a graph", "why": "OSError: No space left on device"}],
    },
    "disk_full": lambda request: {"status": "fail_to_run", "error": "OSError: No space left on device"},
    "leak": leak,
    "slow": lambda request: subprocess.run(["sleep", "0.05"]) and None,
    "wait": wait_for_release,
    "refuse": refuse,
}


def run_case(request, on_phase):
    on_phase("eager")
    if trace := os.environ.get("FAKE_TRACE"):
        with open(trace, "a") as file:
            file.write(json.dumps(request | {"environment": dict(os.environ)}) + "\n")
    if request["key"]["suite"] == "file":
        behaviour = runpy.run_path(request["settings"]["model_file"].partition(":")[0]).get("result")
    else:
        name = request["key"]["model"]
        behaviour = next((act for start, act in BEHAVIOURS.items() if name.startswith(start)), None)
    return (behaviour and behaviour(request)) or {"status": "pass"}


def preflight(job, on_phase):
    from assay.worker.sources import survey_files

    models = job["models"]
    files = {label: model["name"] for label, model in models.items() if model["suite"] == "file"}
    on_phase("preload")
    reply = survey_files(job["preloads"], job["import_preloads"], set())
    gpus = [80 << 30] * int(os.environ.get("FAKE_GPUS", "1"))
    return reply | {
        "environment": {"torch": os.environ.get("FAKE_TORCH_VERSION", "0.0"), "driver": "fake"},
        "packages": {"torch": [os.environ.get("FAKE_TORCH_FOLDER", __file__)]},
        "builders": ["torch"],
        "model_files": files,
        "compiler": "no-compiler",
        "devices": {name.replace("ANY", "cpu"): gpus if name == "cuda" else [] for name in job["devices"]},
        "unknown": [],
        "unknown_models": {
            label: {"kind": "model", "typed": model["name"], "valid": ["known"]}
            for label, model in models.items()
            if model["name"].startswith("unknown")
        },
    }


def stand_in(name, **attributes):
    sys.modules[name] = types.ModuleType(name)
    vars(sys.modules[name]).update(attributes)


stand_in("assay", __path__=[str(Path(__file__).parents[2] / "python" / "assay")])
stand_in("assay.worker.warm_up", warm_up=lambda wanted, will_fork: None)
stand_in("assay.worker.devices", select_device=None, sleep_while_waiting=lambda device: None)
stand_in("assay.worker.case", run_case=run_case)
stand_in("assay.worker.preflight", preflight=preflight)
del sys.argv[:3]  # this file, -c and its script
runpy.run_module(sys.argv[0], run_name="__main__")
