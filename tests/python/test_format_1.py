"""Every command reads a run folder of the first release whole."""

import json
import shutil
from pathlib import Path

import pytest

FIXTURE = Path(__file__).parents[1] / "fixtures" / "format_1"
RELEASED_CASES = json.loads((FIXTURE / "cases.json").read_text())
EAGER_SINH, COMPILED_ERF, CRASH = "C194802", "C446879", "C191476"


@pytest.fixture(autouse=True)
def old_run(assay):
    shutil.copytree(FIXTURE / "run", assay.folder / "old")


def as_far_as(released, value):
    """`value` without the fields that later releases added."""
    if isinstance(released, dict):
        return {name: as_far_as(released[name], value[name]) for name in released}
    if isinstance(released, list) and len(released) == len(value):
        return list(map(as_far_as, released, value))
    return value


def files_of(run):
    return {path.relative_to(run): path.read_bytes() for path in run.glob("*/**/*") if path.is_file()}


def test_report_has_every_released_field(assay):
    report = assay.report("old")
    assert as_far_as(RELEASED_CASES, report["cases"]) == RELEASED_CASES
    assert {EAGER_SINH, COMPILED_ERF, CRASH} <= {cause["id"] for cause in report["causes"]}
    assert report["environment"]["torch"] == "2.13.0+cu130"
    for form in ("text", "markdown", "html", "junit", "csv", "upstream"):
        assert "nets.py:compiled" in assay("report", "old", "--format", form).stdout


@pytest.mark.parametrize(
    ("subject", "shown"),
    [
        (COMPILED_ERF, ".erf()"),  # from the stored kernel
        (EAGER_SINH, "nets.py:13"),
        (CRASH, "signal 6"),
        ("nets.py:partly", "linalg_qr has more than one right answer"),
    ],
)
def test_explain_shows_the_evidence(assay, subject, shown):
    assert shown in assay("explain", "old", subject).stdout


def test_diff_lines_it_up_with_a_new_run(fake):
    (fake.folder / "nets.py").write_text("")
    fake(*(case["model"] for case in RELEASED_CASES), "--out", "new")
    changes = json.loads(fake.assay("diff", "old", "new", "--format", "json").stdout)
    assert [case["model"] for case in changes["fixed"]] == [
        case["model"] for case in RELEASED_CASES if case["status"] != "pass"
    ]
    assert {EAGER_SINH, COMPILED_ERF, CRASH} <= {cause["id"] for cause in changes["gone_causes"]}
    assert "4 newly failing" in fake.assay("diff", "new", "old", code=1).stdout


def test_merge_keeps_results_logs_and_evidence(assay):
    assay("merge", "old", "--out", "merged")
    assert as_far_as(RELEASED_CASES, assay.report("merged")["cases"]) == RELEASED_CASES
    assert files_of(assay.folder / "merged") == files_of(FIXTURE / "run")


def test_repro_starts_from_the_stored_op(assay):
    import torch

    if torch.full((32,), 89.0).sinh().isfinite().all():
        pytest.skip("this PyTorch's sinh does not overflow early")
    assert "wrong:" in assay("repro", "old", EAGER_SINH, "--out", "repro").stdout
    assert "aten.sinh" in (assay.folder / "repro" / "repro.py").read_text()
