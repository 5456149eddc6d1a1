"""Scores Assay's verdicts beside upstream's rule, on programs whose right answer is known.

    python benchmarks/scorecard.py -d cuda -j 8 --out SCORECARD

Parts: `planted` (faults/index.csv), `controls` (its modern parts with no fault), `cases`
(tests/cases/index.csv) and `clean` (unmodified models).
Exits 1 when a fault was missed or blamed on the wrong side, or a sound program did not pass.
"""

import argparse
import csv
import json
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
CLEAN_MODELS = [
    *(f"timm:test_{name}" for name in ("resnet", "efficientnet", "byobnet", "nfnet", "convnext", "mambaout")),
    *("timm:lcnet_050", "torchbench:shufflenet_v2_x1_0"),
    *("timm:test_vit", "timm:test_vit3", "timm:levit_128s", "timm:pit_ti_224"),
    *(f"faults/text_models.py:{name}" for name in ("bert", "gpt2", "llama", "t5")),
]
PARTS = ["planted", "controls", "cases", "clean"]
REDRAWS = 5
MODERN = "Modern parts"
Case = dict[str, Any]
Columns = dict[str, Callable[["Trial"], bool | None]]  # None where it was not measured


@dataclass
class Trial:
    """One case of a report, and the answer it should have given."""

    group: str
    name: str
    case: Case
    side: str = ""  # empty for a sound program
    culprits: tuple[str, ...] = ()
    allclose_fails: bool | None = None

    @property
    def wrong(self) -> list[dict[str, Any]]:
        return [finding for finding in self.case["findings"] if finding["grade"] == "wrong"]

    @property
    def caught(self) -> bool:
        return self.case.get("status") == "fail_accuracy"

    @property
    def on_right_side(self) -> bool:
        return self.caught and any(finding["side"] == self.side for finding in self.wrong)

    @property
    def culprit_named(self) -> bool:
        return any(f["side"] == self.side and set(f["ops"]) & set(self.culprits) for f in self.wrong)

    @property
    def culprit_first(self) -> bool:
        return any(f["side"] == self.side and set(f["ops"][:1]) & set(self.culprits) for f in self.wrong[:1])

    @property
    def upstream_fails(self) -> bool:
        return self.case.get("upstream_status") == "fail_accuracy"

    @property
    def is_right(self) -> bool:
        return self.on_right_side if self.side else self.case["status"] == "pass"


class Scorecard:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.out = Path(options.out or tempfile.mkdtemp(prefix="scorecard-")).resolve()
        self.out.mkdir(parents=True, exist_ok=True)

    def selects(self, *labels: str) -> bool:
        label, options = " ".join(labels), self.options
        return bool(re.search(options.filter, label)) and not (
            options.exclude and re.search(options.exclude, label)
        )

    def run(self, name: str, arguments: Iterable[str], jobs: int, device: str = "") -> list[Case]:
        """The cases of one `assay run`. A run that is already in the output folder is resumed."""
        run = self.out / name
        command = [self.options.assay, "run", *arguments, "--weights", "random", "--out", str(run)]
        command += ["-d", device or self.options.device, "-j", str(jobs), *(["--resume"] * run.exists())]
        ran = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, errors="replace")
        if ran.returncode not in (0, 1):
            sys.exit(f"{name}: assay run exited with {ran.returncode}: {ran.stderr.strip()}")
        report = subprocess.check_output([self.options.assay, "report", str(run), "--format", "json"])
        cases: list[Case] = json.loads(report)["cases"]
        print(f"{name}: {len(cases)} run", file=sys.stderr, flush=True)
        return cases

    def planted(self) -> list[Trial]:
        def trial(row: dict[str, str]) -> Trial:
            fault = row["fault"]
            preload = ["--preload", f"faults/{fault}"]
            if not fault.endswith(".py"):
                preload = ["--preload", "faults/planted.py", "--env", f"PLANTED_FAULTS={fault}"]
            arguments = [row["model"], *settings(row), *preload]
            device = "cpu" if row["group"] == MODERN else ""  # some of their kernels exist only there
            (case,) = self.run(f"planted-{Path(fault).stem}", arguments, 1, device)
            culprits = tuple(row["culprit_ops"].split())
            return Trial(fault_group(row), fault, case, row["side"], culprits, allclose.get(fault))

        rows = self.fault_rows()
        allclose = self.allclose([row["fault"] for row in rows if row["group"] == MODERN])
        with ThreadPoolExecutor(self.options.jobs) as pool:
            return list(pool.map(trial, rows))

    def fault_rows(self) -> list[dict[str, str]]:
        return [row for row in read_index("faults") if self.selects(fault_group(row), *row.values())]

    def allclose(self, faults: list[str]) -> dict[str, bool]:
        """Whether allclose catches each. Answers that are already in the output folder are kept."""
        path = self.out / "allclose.jsonl"
        path.touch()

        def answers() -> dict[str, bool]:
            return {line["fault"]: line["caught"] for line in map(json.loads, path.read_text().splitlines())}

        if missing := [fault for fault in faults if fault not in answers()]:
            with path.open("a") as file:
                command = [sys.executable, ROOT / "benchmarks" / "allclose.py", *missing]
                ran = subprocess.run(command, stdout=file, stderr=subprocess.PIPE, text=True)
            if ran.returncode:
                sys.exit(f"allclose.py exited with {ran.returncode}: {ran.stderr.strip()}")
        return answers()

    def controls(self) -> list[Trial]:
        batches: dict[tuple[str, ...], set[str]] = {}
        for row in self.fault_rows():
            if row["group"] == MODERN:
                batches.setdefault(tuple(settings(row)), set()).add(row["model"])
        trials = []
        for flags, models in batches.items():
            name = re.sub(r"\W+", "-", " ".join(["controls", *flags]))
            for case in self.run(name, [*sorted(models), *flags], self.options.jobs, "cpu"):
                trials.append(Trial(f"{MODERN}, no fault", " ".join([case["model"], *flags]), case))
        return trials

    def cases(self) -> list[Trial]:
        batches: dict[tuple[str, str], dict[str, dict[str, str]]] = {}
        for row in read_index("tests/cases"):
            if self.selects(row["model"], row["expect"], row["kind"]):
                batches.setdefault((row["expect"], row["mode"]), {})[f"tests/cases/{row['model']}"] = row
        trials = []
        for (expect, mode), rows in batches.items():
            # The real faults are those of PyTorch's CPU code, on the data that they were found with.
            seeds, device = (1, "cpu") if expect == "fault" else (1 + REDRAWS, "")
            arguments = [*rows, "--mode", mode, "--seeds", str(seeds)]
            for case in self.run(f"cases-{expect}-{mode}", arguments, self.options.jobs, device):
                trials.append(case_trial(rows[case["model"]], case))
        return trials

    def clean(self) -> list[Trial]:
        models = [model for model in CLEAN_MODELS if self.selects(model)]
        matrix = [
            "--dtype",
            self.options.dtype,
            "--mode",
            self.options.mode,
            "--seeds",
            str(self.options.seeds),
        ]
        cases = self.run("clean", [*models, *matrix], self.options.jobs) if models else []
        return [
            Trial("Clean models", f"{case['model']} {case['dtype']} {case['mode']}", case) for case in cases
        ]


def read_index(folder: str) -> list[dict[str, str]]:
    with open(ROOT / folder / "index.csv", newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def fault_group(row: dict[str, str]) -> str:
    return row["group"] + ", held out" * (row["held_out"] == "yes")


def settings(row: dict[str, str]) -> list[str]:
    dtype = ["--dtype", row["dtype"]] if row["dtype"] else []
    return [*dtype, "--mode", row["mode"], *shlex.split(row["flags"])]


def case_trial(row: dict[str, str], case: Case) -> Trial:
    if row["expect"] == "sound":
        return Trial("Sound programs", row["model"], case)
    group = "Real faults, borderline" if "borderline" in row["kind"] else "Real faults"
    return Trial(group, row["model"], case, row["side"], tuple(row["culprit_ops"].split()))


def share(answers: list[bool | None]) -> str:
    count = answers.count(True)
    return "not measured" if None in answers else f"{count} ({count / len(answers):.0%})"


def print_table(trials: list[Trial], columns: Columns) -> None:
    if not trials:
        return
    print(f"\n| Work | Total | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 2)}")
    for group in sorted({trial.group for trial in trials}):
        members = [trial for trial in trials if trial.group == group]
        shares = [share([counted(trial) for trial in members]) for counted in columns.values()]
        print(f"| {group} | {len(members)} | {' | '.join(shares)} |")


def print_trial(trial: Trial) -> None:
    expected = f"{trial.side} {' or '.join(trial.culprits)}" if trial.side else "pass"
    status, upstream = trial.case["status"], trial.case.get("upstream_status")
    print(f"- {trial.name}: {status} (upstream: {upstream}); expected {expected}")
    for finding in trial.wrong[:3]:
        print("  - {side} {stage}: {}, score {score:.3g}".format(" ".join(finding["ops"]), **finding))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--part", action="append", choices=PARTS, help="default: all")
    parser.add_argument("-d", "--device", default="cpu")
    parser.add_argument("-j", "--jobs", type=int, default=1, help="cases at a time")
    parser.add_argument("-k", "--filter", default="", help="a pattern for names, kinds, sides or 'held out'")
    parser.add_argument("-x", "--exclude", default="", help="the same, for what to leave out")
    parser.add_argument("--dtype", default="all", help="of the clean models")
    parser.add_argument("--mode", default="all", help="of the clean models")
    parser.add_argument("--seeds", type=int, default=3, help="of the clean models")
    parser.add_argument("--out", help="a folder for the runs; those already there are resumed")
    parser.add_argument("--assay", default="assay", help="the executable")
    parser.add_argument("-v", "--verbose", action="store_true", help="list right answers too")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    scorecard = Scorecard(options)
    trials = [trial for part in options.part or PARTS for trial in getattr(scorecard, part)()]
    if not trials:
        sys.exit("nothing was selected")
    for trial in trials:
        if options.verbose or not trial.is_right or (trial.culprits and not trial.culprit_first):
            print_trial(trial)
    faults: Columns = {
        "allclose caught": lambda t: t.allclose_fails,
        "Upstream caught": lambda t: t.upstream_fails,
        "Assay caught": lambda t: t.caught,
        "Right side": lambda t: t.on_right_side,
        "Culprit named": lambda t: t.culprit_named,
        "Culprit first": lambda t: t.culprit_first,
    }
    alarms: Columns = {
        "Upstream alarms": lambda t: t.upstream_fails,
        "Assay alarms": lambda t: t.caught,
        "Assay passes": lambda t: t.is_right,
    }
    print_table([trial for trial in trials if trial.side], faults)
    print_table([trial for trial in trials if not trial.side], alarms)
    print(f"\nThe runs are in {scorecard.out}")
    return int(any(not trial.is_right and "borderline" not in trial.group for trial in trials))


if __name__ == "__main__":
    sys.exit(main())
