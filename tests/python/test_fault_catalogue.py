"""The planted faults are real: a scorecard built on a fault that changes nothing would mean nothing."""

import csv
import json
import runpy
import sys
from pathlib import Path

import pytest
import torch

from assay import models
from assay._native import CaseRequest

FOLDER = Path(__file__).parents[2] / "faults"
ROWS = list(csv.DictReader((FOLDER / "index.csv").read_text().splitlines()))
EAGER = [row for row in ROWS if row["side"] == "eager" and not row["fault"].endswith(".py")]
NOT_FAULTS = {"planted.py", "text_models.py", "modern_models.py", "own_kernels.py"}


@pytest.fixture(scope="module")
def faults():
    sys.path.insert(0, str(FOLDER))
    try:
        from catalogue import FAULTS
    finally:
        sys.path.remove(str(FOLDER))
    return FAULTS


def results(subject, row):
    module, args, kwargs = subject.instance(0)
    with torch.autocast("cpu", torch.bfloat16, enabled=row["dtype"] == "amp_bf16"):
        output = module(*args, **kwargs)
    tensors = [output] if torch.is_tensor(output) else list(output.values())
    if row["mode"] == "training":
        subject.loss(output).backward()
        tensors += [parameter.grad for parameter in module.parameters() if parameter.grad is not None]
    return torch.cat([tensor.detach().flatten().double() for tensor in tensors])


def test_the_index_lists_every_fault_once(faults):
    standalone = {path.name for path in FOLDER.glob("*.py")} - NOT_FAULTS
    corners = csv.DictReader((FOLDER / "corners.csv").read_text().splitlines())
    assert sorted(row["fault"] for row in (*ROWS, *corners)) == sorted([*faults, *standalone])


@pytest.mark.parametrize(
    "row",
    [row for row in EAGER if row["group"] != "Modern parts"],
    ids=lambda row: row["fault"],
)
def test_an_eager_fault_changes_its_model(faults, row):
    suite, _, name = row["model"].partition(":")
    if suite.endswith(".py"):
        suite, name = "file", str(FOLDER.parent / row["model"])
    key = {"suite": suite, "model": name, "dtype": row["dtype"], "mode": row["mode"], "device": "cpu"}
    request = {"key": key, "settings": {"weights": "random", "batch_size": 2}}
    subject = models.load(CaseRequest.from_json(json.dumps(request)))
    with faults[row["fault"]]():
        faulty = results(subject, row)
    sound = results(subject, row)
    assert not torch.equal(faulty, sound) and torch.equal(results(subject, row), sound)


@pytest.mark.parametrize(
    "row",
    [row for row in EAGER if row["group"] == "Modern parts"],
    ids=lambda row: row["fault"],
)
def test_an_eager_fault_changes_its_modern_part(faults, row, monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    results = runpy.run_path(str(FOLDER.parent / "benchmarks" / "allclose.py"))["results"]
    sound = results(row)
    with faults[row["fault"]]():
        faulty = results(row)
    assert sound.isfinite().all() and not torch.equal(faulty, sound) and torch.equal(results(row), sound)
