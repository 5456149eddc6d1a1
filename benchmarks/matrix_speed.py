"""Times one matrix under upstream's harness and under Assay, each on all cores and from empty caches.

python benchmarks/matrix_speed.py --harness DIR timm:lcnet_050 timm:gernet_l --dtype float32,bfloat16

DIR is upstream's benchmarks/dynamo. Its model lists must name the models, and it must not download weights.
"""

import argparse
import csv
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SCRIPTS = {"timm": "timm_models.py", "huggingface": "huggingface.py", "torchbench": "torchbench.py"}
DTYPE_FLAGS = {
    "float32": ["--float32"],
    "float16": ["--float16"],
    "bfloat16": ["--bfloat16"],
    "amp_bf16": ["--amp", "--amp-dtype=bfloat16"],
    "amp_fp16": ["--amp", "--amp-dtype=float16"],
}


def run(command: list[str | Path], folder: Path) -> None:
    """Every cache that the command may fill, the CUDA driver's too, lies in `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    caches = dict.fromkeys(("TMPDIR", "CUDA_CACHE_PATH", "TRITON_HOME"), str(folder))
    with (folder / "log").open("ab") as log:
        subprocess.run(command, env=os.environ | caches, stdout=log, stderr=log, check=False)


def time_upstream(matrix: argparse.Namespace, folder: Path) -> float:
    """One process for each case and one case for each core, in the order of the matrix, as xargs -P does."""
    commands = []
    for model, dtype, mode in itertools.product(matrix.models, matrix.dtype, matrix.mode):
        suite, name = model.split(":")
        command = [sys.executable, matrix.harness / SCRIPTS[suite], "--accuracy", "--backend=inductor"]
        command += [f"--only={name}", *DTYPE_FLAGS[dtype], f"--{mode}", f"--devices={matrix.device}"]
        commands.append([*command, f"--output={folder / f'{name}-{dtype}-{mode}.csv'}"])
    start = time.perf_counter()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(run, commands, itertools.repeat(folder)))
    seconds = time.perf_counter() - start
    rows = (row for table in folder.glob("*.csv") for row in csv.DictReader(table.read_text().splitlines()))
    print(f"upstream     {seconds:6.1f} s  {dict(Counter(row['accuracy'] for row in rows))}", flush=True)
    return seconds


def time_assay(matrix: argparse.Namespace, folder: Path, name: str) -> float:
    command = ["assay", "run", *matrix.models, "--weights", "random", "-d", matrix.device]
    command += ["--dtype", ",".join(matrix.dtype), "--mode", ",".join(matrix.mode)]
    command += ["--optimizer", "adam"] if matrix.device == "cuda" else []  # as upstream does
    start = time.perf_counter()
    run([*command, "--cache-dir", folder, "--out", folder / name], folder)
    seconds = time.perf_counter() - start
    cases = json.loads(subprocess.check_output(["assay", "report", folder / name, "--format", "json"]))[
        "cases"
    ]
    share = sum(case["phase_seconds"].get("audit", 0) for case in cases) / sum(c["seconds"] for c in cases)
    statuses = dict(Counter(case["status"] for case in cases))
    print(f"assay, {name:5} {seconds:6.1f} s  {statuses}, audit {share:.0%}", flush=True)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--harness", type=Path, required=True)
    parser.add_argument("--dtype", type=lambda text: text.split(","), default=list(DTYPE_FLAGS))
    parser.add_argument("--mode", type=lambda text: text.split(","), default=["inference", "training"])
    parser.add_argument("-d", "--device", default="cpu")
    parser.add_argument("--keep", type=Path, help="a new folder for the runs, logs and caches")
    matrix = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = (matrix.keep or Path(temporary)).absolute()
        cold, again = (time_assay(matrix, folder / "assay", name) for name in ("cold", "again"))
        upstream = time_upstream(matrix, folder / "upstream")
    print(f"cold is {upstream / cold:.2f}x upstream; again is {cold / again:.2f}x cold")


if __name__ == "__main__":
    main()
