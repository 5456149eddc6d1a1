"""Asks `assay repro` for a reproducer of each known fault, and counts those with few enough ops.

python benchmarks/reproducers.py --out DIR                  # the real faults in tests/cases
python benchmarks/reproducers.py --out DIR --part planted   # those in faults/, each also with the fault gone
"""

import argparse
import csv
import json
import os
import re
import subprocess
import sys
from pathlib import Path

from scorecard import settings

ROOT = Path(__file__).parents[1]
MOST_OPS = 6


def command(*words, **options):
    return subprocess.run(list(map(str, words)), cwd=ROOT, capture_output=True, text=True, **options)


def children_seconds():
    return sum(os.times()[2:4])


def faults_of(part, device):
    """Each fault's name, its run's arguments, and those that `assay repro` needs too."""
    if part == "cases":
        for row in csv.DictReader((ROOT / "tests/cases/index.csv").open()):
            if row["expect"] == "fault":
                yield row["model"], [f"tests/cases/{row['model']}", "--mode", row["mode"], "-d", "cpu"], []
        return
    for row in csv.DictReader((ROOT / "faults/index.csv").open()):
        alone = row["fault"].endswith(".py")
        run = [row["model"], *settings(row), "-d", device, "--weights", "random"]
        run += ["--preload", f"faults/{row['fault'] if alone else 'planted.py'}"]
        run += ["--checks", "ops"] if row["side"] == "eager" else []
        yield row["fault"], run, [] if alone else ["--env", f"PLANTED_FAULTS={row['fault']}"]


def passes_without_preloads(script):
    fixed = script.with_name("fixed.py")
    fixed.write_text(re.sub(r"(?m)^load\(.*\n", "", script.read_text()))
    return command(sys.executable, fixed).returncode == 0


def score(name, run_arguments, variables, folder, planted):
    run, out = folder / "run", folder / "repro"
    if not run.exists():
        command("assay", "run", *run_arguments, *variables, "--out", run)
    causes = json.loads(command("assay", "report", run, "--format", "json").stdout)["causes"]
    cause = next((cause["id"] for cause in causes if cause["grade"] == "wrong"), None)
    if cause is None:
        print(f"{name:45} the run found nothing wrong", flush=True)
        return False
    start = children_seconds()
    made = command("assay", "repro", run, cause, "--out", out, "--verbose", *variables)
    seconds = children_seconds() - start
    (folder / "repro.log").write_text(made.stdout + made.stderr)
    verified = re.search(r"^Verified a reproducer \((.*)\)", made.stdout, re.MULTILINE)
    summary = verified[1] if verified else made.stderr.strip()
    if verified and planted and not passes_without_preloads(out / "repro.py"):
        summary = "FAILS WITHOUT THE FAULT: " + summary
    print(f"{name:45} {seconds:5.1f} CPU-s  {summary}", flush=True)
    ops = re.match(r"(\d+) op", summary)
    return bool(ops) and int(ops[1]) <= MOST_OPS


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, required=True, help="runs already there are used again")
    parser.add_argument("--part", choices=["cases", "planted"], default="cases")
    parser.add_argument("-d", "--device", default="cpu", help="for the planted faults")
    parser.add_argument("-k", default="", help="only the faults whose name matches this pattern")
    options = parser.parse_args()
    reached = [
        score(
            name, run, variables, options.out.resolve() / name.removesuffix(".py"), options.part == "planted"
        )
        for name, run, variables in faults_of(options.part, options.device)
        if re.search(options.k, name)
    ]
    print(f"{sum(reached)} of {len(reached)} have a verified reproducer of at most {MOST_OPS} ops")


if __name__ == "__main__":
    main()
