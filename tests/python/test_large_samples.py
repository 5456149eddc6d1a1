"""`--large`, with the limits of an index lowered so far that its samples are small."""

import math
import re
from pathlib import Path

import pytest
from conftest import Assay

from assay import _native

OVERFLOWS = ("--preload", Path(__file__).parents[1] / "preloads" / "index_overflows.py")
FAULTY = ["sin", "softmax", "cumsum", "sum", "amax", "bmm", "cat", "index_select"]
SOUND = ["exp", "add", "mean", "nn.functional.layer_norm", "nn.functional.avg_pool2d", "tril"]
FIXED = ["nonzero", "_segment_reduce.lengths"]  # the second crashes on operands that do not agree
EAGER = ("--large", "--checks", "ops", "--effort", 1, "-j1", "--out", "run")
FIRST = _native.FIRST_LARGE_SAMPLE


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    assay = Assay(tmp_path_factory.mktemp("large"))
    names = [f"op:{name}" for name in (*FAULTY, *SOUND, *FIXED)]
    assay("run", *names, *OVERFLOWS, *EAGER, code=1)
    return {case["model"]: case for case in assay.report("run")["cases"]}


@pytest.mark.parametrize("name", FAULTY)
def test_an_overflow_is_found_although_float64_has_it_too(cases, name):
    assert cases[name]["status"] == "fail_accuracy"
    assert all(finding["sample"] >= FIRST for finding in cases[name]["findings"])


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_op_passes_both_limits(cases, name):
    assert (cases[name]["status"], cases[name]["counters"]["samples"]) == ("pass", 3)


def test_a_sample_is_only_just_past_its_limit(cases):
    shape = re.search(r"float32\[(.*?)\]", cases["sin"]["findings"][0]["variation"])[1]
    assert 2**16 < math.prod(map(int, shape.split(","))) < 2**17


@pytest.mark.parametrize("name", FIXED)
def test_an_op_that_cannot_grow_says_so(cases, name):
    assert (cases[name]["status"], cases[name]["counters"]["samples"]) == ("pass", 1)
    assert "has no large samples" in cases[name]["notes"][0]


def test_a_sample_of_a_backward_pass_runs_alone_and_is_compiled_too(assay):
    alone = ("--mode", "training", "--sample", FIRST, "--out", "run")
    assay("run", "op:tanh", *OVERFLOWS, "--large", *alone, code=1)
    (case,) = assay.report("run")["cases"]
    assert [(f["ops"], f["backward"]) for f in case["findings"]] == [(["aten.tanh_backward"], True)]
    assert case["coverage"]["kernels"]["judged"] >= 2 and not case["unchecked"]


def test_a_sample_that_cannot_fit_is_refused_before_it_starts(assay):
    (assay.folder / "vast.py").write_text("import assay\nassay._native.index_limits = lambda: [2**44, 2**45]")
    assay("run", "op:exp", "--preload", "vast.py", *EAGER, code=1)
    (case,) = assay.report("run")["cases"]
    assert (case["status"], case["counters"]["samples"], case["counters"]["samples_failed"]) == ("OOM", 1, 2)
    assert re.search(
        r"a large sample was not run. It needs [\d.]+ GiB, and cpu has [\d.]+ GiB free", case["error"]
    )
