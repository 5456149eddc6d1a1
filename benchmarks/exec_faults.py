"""Runs the planted faults of faults/index.csv through a plain loop of three steps, audited as it runs.

    python benchmarks/exec_faults.py -j 8 -k compiled

Each runs in a forked process under `assay.watch`, which saves `assay exec` its start-up and is otherwise the
same. Rows that need flags of `assay run` are left out.
"""

import argparse
import csv
import multiprocessing
import os
import re
import runpy
import sys
from pathlib import Path

import torch
from torch.utils._pytree import tree_leaves

import assay
from assay import _native, models

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "faults"))

from catalogue import FAULTS  # noqa: E402

AUTOCAST = {"amp_bf16": torch.bfloat16, "amp_fp16": torch.float16}


def loop(row: dict[str, str]) -> None:
    request = _native.CaseRequest()
    key, (suite, _, name) = request.key, row["model"].partition(":")
    key.suite, key.model = ("file", row["model"]) if suite.endswith(".py") else (suite, name)
    key.dtype, key.mode, key.device = row["dtype"] or "as_built", row["mode"], "cpu"
    request.settings.weights, request.settings.model_file = (
        "random",
        str(ROOT / row["model"]) * (key.suite == "file"),
    )
    module, args, kwargs = models.load(request).instance(0)
    forward = torch.compile(module) if row["side"] == "compiled" else module
    trains, parameters = row["mode"] == "training", list(module.parameters())
    for tensor in tree_leaves((args, kwargs)) if trains else ():
        if torch.is_tensor(tensor) and tensor.is_floating_point():
            parameters.append(tensor.requires_grad_())
    for _ in range(3):
        with (
            torch.set_grad_enabled(trains),
            torch.autocast("cpu", AUTOCAST.get(key.dtype), key.dtype in AUTOCAST),
        ):
            outputs = [
                y for y in tree_leaves(forward(*args, **kwargs)) if torch.is_tensor(y) and y.requires_grad
            ]
        if trains:
            torch.autograd.backward([(y.float() - 1).square().mean() for y in outputs])
            torch.optim.SGD(parameters, 1e-4).step()
            torch.optim.SGD(parameters).zero_grad()


def trial(row: dict[str, str]) -> tuple[bool, str]:
    """Whether a finding on the right side names the culprit, and a line about it."""
    fault = row["fault"]
    planted = runpy.run_path(f"faults/{fault}") if fault.endswith(".py") else FAULTS[fault]()
    if not isinstance(planted, dict):
        planted.__enter__()
    try:
        with assay.watch() as watched:
            loop(row)
    except Exception as error:
        print(f"{fault} raised {error!r}"[:200], file=sys.stderr)
    wrong = [f for f in watched.verdict.findings if f.grade == "wrong"]
    is_named = any(f.side == row["side"] and set(f.ops) & set(row["culprit_ops"].split()) for f in wrong)
    blamed = ", ".join(op for finding in wrong for op in finding.ops[:1])
    return is_named, f"{'named' if is_named else 'MISSED':7}{fault}: {watched.verdict.status} {blamed}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-j", "--jobs", type=int, default=1)
    parser.add_argument("-k", "--filter", default="", help="only rows that match")
    options = parser.parse_args()
    os.chdir(ROOT)
    with open("faults/index.csv", encoding="utf-8") as index:
        rows = [row for row in csv.DictReader(index) if not row["flags"]]
    rows = [row for row in rows if re.search(options.filter, ",".join(row.values()))]
    for library in {"timm", "transformers.modeling_utils", "torch._inductor.compile_fx"}:
        __import__(library)
    torch._inductor.config.compile_threads = 1  # a pool's processes may have no children
    named = 0
    with multiprocessing.get_context("fork").Pool(options.jobs, maxtasksperchild=1) as pool:
        for is_named, line in pool.imap_unordered(trial, rows):
            named += is_named
            print(line, flush=True)
    print(f"{named} of {len(rows)} named")


if __name__ == "__main__":
    main()
