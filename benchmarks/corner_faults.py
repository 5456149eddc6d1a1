"""Scores the ops suite on the faults in faults/corners.csv, beside OpInfo's own samples under assert_close.

    python benchmarks/corner_faults.py [-k PATTERN] [--seed N]

A fault counts as caught if its op is blamed with it, and is not blamed without it.
"""

import argparse
import csv
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves

FOLDER = Path(__file__).resolve().parent.parent / "faults"


def opinfo_catches(row, fault, device):
    """It is given the sound kernel's results as its reference."""
    (info,) = [op for op in op_db if f"op:{op.full_name}" == row["model"]]

    def results():
        found, is_training = [], row["mode"] == "training"
        torch.manual_seed(0)
        for sample in info.sample_inputs(device, getattr(torch, row["dtype"]), is_training, set_seed=False):
            outputs = tree_leaves(info(sample.input, *sample.args, **sample.kwargs))
            if roots := [y for y in outputs if y.requires_grad]:
                given = tree_leaves((sample.input, sample.args, sample.kwargs))
                leaves = [x for x in given if torch.is_tensor(x) and x.requires_grad]
                outputs += torch.autograd.grad(
                    roots, leaves, [*map(torch.randn_like, roots)], allow_unused=True
                )
            found.append(outputs)
        return found

    sound = results()
    with fault():
        faulty = results()
    try:
        torch.testing.assert_close(faulty, sound, equal_nan=True)
    except AssertionError:
        return True
    return False


def blamed_samples(rows, options, *, planted):
    """For each fault, the samples that blame its op. Each is in an op of its own, so they share runs."""
    found = {}
    for dtype, mode in sorted({(row["dtype"], row["mode"]) for row in rows}):
        batch = {row["model"]: row for row in rows if (row["dtype"], row["mode"]) == (dtype, mode)}
        faults = ",".join(row["fault"] for row in batch.values())
        flags = ["--preload", FOLDER / "planted.py", "--env", f"PLANTED_FAULTS={faults}"] * planted
        flags += ["--dtype", dtype, "--mode", mode, "--checks", "ops", "--seed", options.seed]
        with tempfile.TemporaryDirectory() as folder:
            run = f"{folder}/run"
            command = ["assay", "run", *batch, *flags, "-d", options.device, "-j", options.jobs, "--out", run]
            subprocess.run(command, capture_output=True, check=False)
            cases = json.loads(subprocess.check_output(["assay", "report", run, "--format", "json"]))["cases"]
        for case in cases:
            row = batch[f"op:{case['model']}"]
            wrong = [finding for finding in case["findings"] if finding["grade"] == "wrong"]
            found[row["fault"]] = {(f["sample"], f["score"]) for f in wrong if f["ops"][0] == row["culprit"]}
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("-k", "--filter", default="", help="a pattern for a row of the list")
    parser.add_argument("-d", "--device", default="cpu")
    parser.add_argument("-j", "--jobs", default="1")
    parser.add_argument("--seed", default="0")
    options = parser.parse_args()
    sys.path.insert(0, str(FOLDER))
    from catalogue import FAULTS

    listed = csv.DictReader((FOLDER / "corners.csv").read_text().splitlines())
    rows = [row for row in listed if re.search(options.filter, ",".join(row.values()))]
    faulty, sound = (blamed_samples(rows, options, planted=planted) for planted in (True, False))
    print("| Fault | Held out | OpInfo | Assay |\n|---|---|---|---|")
    for row in rows:
        name = row["fault"]
        row["caught"] = opinfo_catches(row, FAULTS[name], options.device), bool(faulty[name] - sound[name])
        print(f"| {name} | {row['held_out']} |", *("caught |" if c else "missed |" for c in row["caught"]))
    for label, held_out in (("All", ("yes", "no")), ("Held out", ("yes",))):
        caught = [row["caught"] for row in rows if row["held_out"] in held_out]
        print(f"| {label} | of {len(caught)} | {sum(c[0] for c in caught)} | {sum(c[1] for c in caught)} |")


if __name__ == "__main__":
    main()
