"""Every program in tests/cases, through the real command, against its model-labelled answer."""

import csv
from pathlib import Path

import pytest
from conftest import Assay

CASES = Path(__file__).parents[1] / "cases"
with (CASES / "index.csv").open(newline="") as index:
    ROWS = list(csv.DictReader(index))
FAULTS = [row for row in ROWS if row["expect"] == "fault"]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    assay = Assay(tmp_path_factory.mktemp("cases"))
    cases = {}
    for mode in ("inference", "training"):
        models = [row["model"] for row in ROWS if row["mode"] == mode]
        assay("run", *models, "--mode", mode, "--out", assay.folder / mode, cwd=CASES, code=1)
        cases |= {case["model"]: case for case in assay.report(mode)["cases"]}
    return cases


@pytest.mark.parametrize("row", FAULTS, ids=lambda row: row["model"])
def test_a_fault_gives_one_finding_on_its_side(results, row):
    case = results[row["model"]]
    assert case["status"] == "fail_accuracy"
    assert [finding["side"] for finding in case["findings"] if finding["grade"] == "wrong"] == [row["side"]]


def test_the_culprit_is_named(results):
    labelled = [row for row in FAULTS if row["culprit_ops"]]
    missed = [
        row["model"]
        for row in labelled
        if not set(results[row["model"]]["findings"][0]["ops"]) & set(row["culprit_ops"].split())
    ]
    assert len(missed) <= 0.15 * len(labelled), missed


@pytest.mark.parametrize("row", [row for row in ROWS if row not in FAULTS], ids=lambda row: row["model"])
def test_a_sound_program_passes_with_everything_judged(results, row):
    case = results[row["model"]]
    assert case["status"] == "pass", case["findings"]
    assert all(counts["judged"] == counts["total"] for counts in case["coverage"].values()), case["unchecked"]


@pytest.mark.parametrize(
    ("model", "stage"),
    [
        ("sinh_overflows_early.py", "op"),
        ("size_constructor_becomes_data.py", "dynamo"),
        ("eval_dropout_alias_lost.py", "aot"),
        ("scatter_result_wiped_by_later_reset.py", "graph_pass"),
        ("argmax_of_channels_last_mean.py", "kernel"),
    ],
)
def test_the_first_stage_that_changed_the_meaning_is_named(results, model, stage):
    assert results[model]["findings"][0]["stage"] == stage
