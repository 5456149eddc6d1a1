"""The ops suite, through the real command."""

import shlex
from pathlib import Path

import pytest
from conftest import Assay

FAULTS = ("--preload", Path(__file__).parents[1] / "preloads" / "corner_faults.py")
EAGER = ("--checks", "ops")
WRONG = ["sin", "cos", "tanh", "neg", "unfold"]
TROUBLE = """
import time, torch
from assay.models.ops.samples import OpSamples
make = OpSamples.__call__
def troubled(samples, seed, number):
    time.sleep(600 * (number == 1))
    sample = make(samples, seed, number)
    if number == 2:
        torch.ones = None
    return sample
OpSamples.__call__ = troubled
"""
SPOILS_ITS_PROCESS = """
import itertools, os
from assay.models.ops.samples import OpSamples
begin, cases = OpSamples.__init__, itertools.count(1)
def counted(samples, *arguments):
    with open("processes", "a") as file:
        print(os.getpid(), file=file)
    if next(cases) == 3:
        os.abort()
    begin(samples, *arguments)
OpSamples.__init__ = counted
"""
CUSTOM_OPS = """
import assay, torch
@torch.library.custom_op("mine::rows", mutates_args=())
def rows(x: torch.Tensor, gain: float) -> torch.Tensor:
    return torch.from_numpy(x.numpy()[:, :64].sum(1) * gain)
@torch.library.custom_op("mine::doubled", mutates_args=())
def doubled(x: torch.Tensor) -> torch.Tensor:
    return x + x
assay.register_reference(rows, lambda x, gain: x.sum(1) * gain)
assay.register_example(rows, torch.randn(4, 8), gain=0.5)
assay.register_example(torch.ops.mine.doubled, torch.randn(4, 8))
"""


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    """The command, what it printed, and its cases by name."""
    assay = Assay(tmp_path_factory.mktemp("ops"))
    names = [f"op:{name}" for name in (*WRONG, "erf", "atan", "cosh", "exp", "bitwise_not")]
    printed = assay("run", *names, *FAULTS, *EAGER, "-j1", "--out", "run", code=1).stdout
    return assay, printed, {case["model"]: case for case in assay.report("run")["cases"]}


@pytest.mark.parametrize("name", WRONG)
def test_a_fault_in_a_corner_is_found_and_names_its_sample(faulty, name):
    case = faulty[2][name]
    finding = case["findings"][0]
    assert (case["suite"], case["status"]) == ("ops", "fail_accuracy")
    assert finding["ops"][0].rstrip("_") == f"aten.{name}"
    assert finding["sample"] >= 0 and finding["variation"].startswith(f"{name}(float32[")


def test_stray_writes_and_copied_views_are_told_apart(faulty):
    assert "memory around the result" in faulty[2]["neg"]["findings"][0]["reason"]
    assert "shares its base's memory" in faulty[2]["unfold"]["findings"][0]["reason"]


def test_a_sound_op_passes_with_every_sample_and_compiles_nothing(faulty):
    case = faulty[2]["exp"]
    assert (case["status"], case["counters"]["samples"]) == ("pass", 100)
    assert case["coverage"]["ops"]["judged"] > 100 and "compile" not in case["phase_seconds"]


def test_a_sample_that_crashes_or_raises_costs_only_itself(faulty):
    crashed, raised = faulty[2]["erf"], faulty[2]["atan"]
    assert crashed["status"] == "fail_accuracy" and "in sample" in crashed["error"]
    assert crashed["counters"]["samples"] + crashed["counters"]["samples_lost"] == 100
    assert raised["status"] == "eager_fail_to_run" and "no kernel for these strides" in raised["error"]
    assert raised["counters"]["samples"] + raised["counters"]["samples_failed"] == 100


def test_what_is_not_implemented_is_skipped_and_listed(faulty):
    _, printed, cases = faulty
    assert cases["cosh"]["status"] == cases["bitwise_not"]["status"] == "skipped"
    assert "this backend has no cosh" in cases["cosh"]["notes"][0]
    assert "float32 inference: bitwise_not and cosh" in printed


def test_the_printed_command_runs_a_findings_sample_alone(faulty):
    assay, printed, cases = faulty
    (line,) = [line for line in printed.splitlines() if line.startswith("re-run")]
    assay(*shlex.split(line)[2:], "--out", "again", code=1)
    (case,) = assay.report("again")["cases"]
    assert case["counters"]["samples"] == 1
    assert case["findings"][0]["variation"] == cases[case["model"]]["findings"][0]["variation"]


def test_aten_names_other_dtypes_training_and_expectations(assay):
    (assay.folder / "known.csv").write_text("name,dtype,accuracy\nop:bitwise_not,int32,fail_accuracy\n")
    names = ("op:aten::bitwise_not", "op:aten.linalg_cross.default")
    scenarios = ("--dtype", "int32,bool,complex64", "--mode", "all", "--effort", 48, *EAGER)
    assay("run", *names, *scenarios, *FAULTS, "--expect", "known.csv", "-j1", "--out", "run")
    ran = {(c["model"], c["dtype"], c["mode"]): c["status"] for c in assay.report("run")["cases"]}
    assert {key: status for key, status in ran.items() if status != "skipped"} == {
        ("bitwise_not", "int32", "inference"): "fail_accuracy",
        ("bitwise_not", "bool", "inference"): "pass",
        ("linalg.cross", "int32", "inference"): "pass",
        ("linalg.cross", "complex64", "inference"): "pass",
        ("linalg.cross", "complex64", "training"): "pass",
    }


def test_an_unknown_op_gets_its_variants(assay):
    assert "'div.floor_rounding'" in assay.refuses("run", "op:div")


def test_a_missing_extra_is_named(assay):
    (assay.folder / "expecttest.py").write_text("raise ModuleNotFoundError(name='expecttest')")
    assert "pip install expecttest" in assay.refuses("run", "op:add", "--env", f"PYTHONPATH={assay.folder}")


def test_a_sample_that_hangs_or_loses_the_device_costs_only_itself(assay):
    (assay.folder / "trouble.py").write_text(TROUBLE)
    trouble = ("--preload", "trouble.py", "--timeout", 8, *EAGER)
    assay("run", "op:exp", *trouble, "--effort", 4, "--out", "run", code=1)
    (case,) = assay.report("run")["cases"]
    assert (case["status"], case["counters"]["samples"], case["counters"]["samples_lost"]) == (
        "timeout",
        2,
        2,
    )
    assert [note.split("; ")[1] for note in case["notes"]] == [f"--sample {n} runs it alone." for n in (1, 2)]


def test_one_worker_serves_many_cases_and_its_death_is_not_blamed_on_the_next(assay):
    (assay.folder / "spoil.py").write_text(SPOILS_ITS_PROCESS)
    assay(
        "run",
        "op:abs",
        "op:acos",
        "op:asin",
        *EAGER,
        "--preload",
        "spoil.py",
        "--effort",
        2,
        "-j1",
        "--out",
        "run",
    )
    cases = assay.report("run")["cases"]
    assert [case["counters"] for case in cases] == [{"samples": 2}] * 3
    assert sorted(len(case["notes"]) for case in cases) == [0, 0, 1]
    first, second, third, again = (assay.folder / "processes").read_text().split()
    assert first == second == third != again


def test_a_custom_op_is_varied_from_its_example(assay):
    (assay.folder / "mine.py").write_text(CUSTOM_OPS)
    assay(
        "run",
        "op:mine::rows",
        "op:mine.doubled",
        *EAGER,
        "--preload",
        "mine.py",
        "-j1",
        "--out",
        "run",
        code=1,
    )
    cases = {case["model"]: case for case in assay.report("run")["cases"]}
    assert cases["mine.doubled"]["status"] == "pass"
    assert cases["mine::rows"]["findings"][0]["ops"] == ["mine.rows"]
