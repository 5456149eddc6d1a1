"""From a failed run to a reproducer: `assay repro` beside PyTorch's minifier with --no-isolate.

The fault is Inductor's injected relu bug, in timm's test_resnet on the CPU. The failing runs come first
and are not timed, so both start with warm toolchains. Assay's time includes verifying its script.

    python benchmarks/repro_speed.py
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FAULT = "from torch._inductor import config\nconfig.cpp.inject_relu_bug_TESTING_ONLY = 'accuracy'\n"
FAILING_PROGRAM = """
import timm, torch
with torch.no_grad():
    torch.compile(timm.create_model("test_resnet").eval())(torch.randn(2, 3, 160, 160))
"""


def run(folder, *words, **variables):
    return subprocess.run(words, cwd=folder, env=os.environ | variables, capture_output=True, text=True)


def timed(name, folder, *words, **variables):
    """The CPU seconds of a command and all its children."""
    before, start = sum(os.times()[2:4]), time.perf_counter()
    done = run(folder, *words, **variables)
    seconds = sum(os.times()[2:4]) - before
    if not (folder / "repro.py").exists():
        sys.exit(f"{name} wrote no reproducer:\n{done.stdout}{done.stderr}")
    print(f"{name:12} {seconds:6.1f} CPU-s {time.perf_counter() - start:6.1f} s", flush=True)
    return seconds


def time_assay(folder):
    (folder / "fault.py").write_text(FAULT)
    model = ["timm:test_resnet", "-d", "cpu", "--weights", "random", "--batch-size", "2"]
    run(folder, "assay", "run", *model, "--preload", "fault.py", "--out", "run")
    cause = json.loads(run(folder, "assay", "report", "run", "--format", "json").stdout)["causes"][0]["id"]
    return timed("assay repro", folder, "assay", "repro", "run", cause, "--out", ".")


def time_minifier(folder):
    # Its compile workers would otherwise outlive it, and their time would go uncounted.
    variables = {"TORCHINDUCTOR_CACHE_DIR": str(folder / "cache"), "TORCHINDUCTOR_COMPILE_THREADS": "1"}
    dump = {"TORCHDYNAMO_REPRO_AFTER": "aot", "TORCHDYNAMO_REPRO_LEVEL": "4"}
    run(folder, sys.executable, "-c", FAULT + FAILING_PROGRAM, **variables, **dump)
    (launcher,) = folder.rglob("minifier_launcher.py")
    return timed("minifier", folder, sys.executable, launcher, "minify", "--no-isolate", **variables)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as ours, tempfile.TemporaryDirectory() as theirs:
        print(f"ratio {time_assay(Path(ours)) / time_minifier(Path(theirs)):.2f}")
