"""`assay repro` on faults that a preload plants, which is then emptied to fix them."""

import ast
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

FAULTS = Path(__file__).parents[2] / "faults"

MODEL = """
import torch
from torch import nn

def build():
    layers = nn.Conv2d(3, 8, 1), nn.BatchNorm2d(8), nn.Tanh(), nn.Flatten(), nn.Linear(200, 4), nn.Softplus()
    return nn.Sequential(*layers).eval(), (torch.randn(4, 3, 5, 5),)
"""

# An opaque backend whose tanh is wrong in three calls of four.
BACKEND = """
import itertools, os, torch

calls = itertools.count(1)

def tanh(x):
    return torch.tanh(x) * (float(os.environ["GAIN"]) if next(calls) % 4 else 1)

@torch._dynamo.register_backend
def shaky(graph, inputs):
    for node in graph.graph.nodes:
        if node.target is torch.tanh and {faulty}:
            node.target = tanh
    graph.recompile()
    return graph
"""


def script(folder):
    """Runs the reproducer from elsewhere, with Assay out of its reach."""
    return subprocess.run(
        [sys.executable, "-E", folder / "repro.py"], cwd="/", capture_output=True, text=True
    )


def only_cause(assay, run):
    (cause,) = assay.report(run)["causes"]
    return cause["id"]


def test_an_eager_fault_is_one_small_op_and_passes_once_fixed(assay, tmp_path):
    (tmp_path / "model.py").write_text(MODEL)
    preload = tmp_path / 'it\'s "odd" {{x}}\\' / "fault.py"
    preload.parent.mkdir()
    shutil.copy(FAULTS / "batch_norm_store.py", preload)
    run = ["model.py", "-d", "cpu", "--dtype", "bfloat16", "--channels-last", "--checks", "ops"]
    assay("run", *run, "--preload", preload, "--out", "run", code=1)

    made = assay("repro", "run", only_cause(assay, "run"), "--out", "out")

    text = (tmp_path / "out" / "repro.py").read_text()
    assert f"Preloading {preload}" in made.stdout
    assert len(text.splitlines()) < 40
    assert text.count("torch.ops.aten") == 1
    assert ".as_strided([1, 2, 1, 2], [4, 1, 4, 2], 0)" in text
    failed = script(tmp_path / "out")
    assert (failed.returncode, failed.stderr[:6]) == (1, "wrong:")
    preload.write_text("")
    assert script(tmp_path / "out").returncode == 0


def test_an_opaque_backends_intermittent_fault_is_found_by_cutting(assay, tmp_path):
    (tmp_path / "model.py").write_text(MODEL)
    (tmp_path / "backend.py").write_text(BACKEND.format(faulty=True))
    run = ["model.py", "-d", "cpu", "--preload", "backend.py", "--backend", "shaky", "--env", "GAIN=1.5"]
    assay("run", *run, "--out", "run", code=1)

    made = assay("repro", "run", only_cause(assay, "run"), "--out", "out", "--env", "GAIN=1.5")

    text = (tmp_path / "out" / "repro.py").read_text()
    assert "(1 op on float32[1, 1, 1, 1])" in made.stdout
    assert "torch.tanh(x0)" in text
    assert "range(1)" not in text
    (tmp_path / "backend.py").write_text(BACKEND.format(faulty=False))
    assert script(tmp_path / "out").returncode == 0


def test_a_kernel_fault_is_never_served_from_a_cache(assay, tmp_path):
    (tmp_path / "model.py").write_text("import torch\ndef build(): return torch.nn.ReLU(), (torch.randn(1),)")
    preload = tmp_path / "fault.py"
    preload.write_text(
        "from torch._inductor import config\nconfig.cpp.inject_relu_bug_TESTING_ONLY = 'accuracy'"
    )
    assay("run", "model.py", "-d", "cpu", "--preload", preload, "--out", "run", code=1)

    made = assay("repro", "run", only_cause(assay, "run"), "--out", "out")

    assert "Loading the model" not in made.stdout
    assert "TORCHINDUCTOR_FORCE_DISABLE_CACHES" in (tmp_path / "out" / "repro.py").read_text()
    preload.write_text("")
    assert script(tmp_path / "out").returncode == 0


@pytest.fixture
def pretended_run(assay, fake_python):
    def run(model, *arguments):
        assay("run", model, "-d", "cpu", "--python", fake_python, *arguments, "--out", "run", code=1)
        return only_cause(assay, "run")

    return run


def test_says_when_nothing_could_be_verified(assay, pretended_run, tmp_path):
    line = assay.refuses("repro", "run", pretended_run("timm:fail", "--env", "SWITCH=on"), "--out", "out")
    assert "no reproducer could be verified" in line
    assert "--env SWITCH=VALUE" in line
    assert not (tmp_path / "out").exists()


def test_refuses_a_crash_an_unknown_cause_and_somebody_elses_script(assay, pretended_run, tmp_path):
    assert "no wrong result" in assay.refuses("repro", "run", pretended_run("timm:raise"))
    assert "there is no cause" in assay.refuses("repro", "run", "X1")
    shutil.rmtree(tmp_path / "run")
    (tmp_path / "repro.py").write_text("mine")
    assert "would be overwritten" in assay.refuses("repro", "run", pretended_run("timm:fail"), "--out", ".")


def test_executes_nothing_inside_the_run_folder(assay, pretended_run, tmp_path):
    (tmp_path / "sent").mkdir()
    (tmp_path / "sent" / "preload.py").write_text("")
    cause = pretended_run("timm:fail", "--preload", "sent/preload.py")
    shutil.copytree(tmp_path / "run", tmp_path / "sent", dirs_exist_ok=True)
    assert "nothing inside a run folder is ever executed" in assay.refuses("repro", "sent", cause)


def test_stored_text_cannot_become_code():
    import torch

    from assay.adapter.ops import op_of
    from assay.audit.fragment import Fragment, Node, Ref
    from assay.repro.program import Program
    from assay.repro.source import listing_of

    def statement(kwargs):
        node = Node(1, op_of(torch.ops.aten.gelu.default), (Ref(0),), kwargs, ())
        program = Program(Fragment([0], [node], [Ref(1)]), [torch.ones(1)], "cpu")
        return listing_of(program, differentiates=False)["statements"][0]

    text = "'); exit()#\n"
    assert ast.parse(statement({"approximate": text})).body[0].value.keywords[0].value.value == text
    with pytest.raises(ValueError, match="identifier"):
        statement({"a=exit(), b": 1})
