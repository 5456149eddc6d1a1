"""`assay repro` on faults that a preload plants, which is then emptied to fix them."""

import os
import shutil
import signal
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

# A kernel that stores two results, and reads the first too early. As on a GPU, that does no harm while
# the memory still holds a plausible number.
EARLY_READ = r"""
import re
from torch._inductor.async_compile import AsyncCompile

genuine = AsyncCompile.cpp_pybinding

def reading_early(self, types, source):
    results = re.findall(r"float\* (out_ptr\d+)", source)
    if len(results) > 1 and f"loadu({results[0]}" in source:
        source = source.replace(")\n{\n", f")\n{{\nconst float early = {results[0]}[0];\n", 1)
        source = f"{results[-1]}[0] += 0 * early;\n}}".join(source.rsplit("}", 1))
    return genuine(self, types, source)

AsyncCompile.cpp_pybinding = reading_early
"""

CENTRING = """
import torch

class Centring(torch.nn.Module):
    def forward(self, x):
        total = x.sum(0)
        return total, x - total

def build():
    return Centring(), (torch.randn(16, 32),)
"""

# An interpreter whose search finds one failure and then never ends, and whose scripts all fail.
ENDLESS_SEARCH = """
import json, pathlib, sys, time

if sys.argv[1].endswith("repro.py"):
    sys.exit("wrong: as ever")
draft = pathlib.Path(json.load(sys.stdin)["folder"], "draft-000001")
draft.mkdir()
lines = ["y0 = torch.ones(1)"]
listing = {"statements": lines, "program": lines, "step": [], "device": "cpu", "calls_model": False}
fields = {"listing": listing, "result": 0, "dtype": "torch.float32", "gate": None, "calls": 1, "builder": {}}
fields["test"] = ""
fields |= dict.fromkeys(["inputs", "set_up", "compile_arguments", "preloads"], [])
(draft / "draft.json").write_text(json.dumps(fields))
(draft / "inputs.safetensors").touch()
print("say: Found one", flush=True)
time.sleep(100)
"""


def script(folder):
    """Runs the reproducer from elsewhere, with Assay out of its reach."""
    # Its cache is empty, and building Inductor's probes for instruction sets takes longer than all the rest.
    env = os.environ | {"TORCHINDUCTOR_VEC_ISA_OK": "1"}
    command = [sys.executable, "-E", folder / "repro.py"]
    return subprocess.run(command, cwd="/", env=env, capture_output=True, text=True)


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

    made = assay("repro", "run", "--out", "out")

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


def test_a_race_within_one_launch_is_rebuilt_from_the_evidence(assay, tmp_path):
    (tmp_path / "model.py").write_text(CENTRING)
    preload = tmp_path / "fault.py"
    preload.write_text(EARLY_READ)
    assay("run", "model.py", "-d", "cpu", "--checks", "kernels", "--preload", preload, "--out", "run", code=1)

    made = assay("repro", "run", only_cause(assay, "run"), "--out", "out", "--tries", "0", "-v")

    assert "passes: sub [" in made.stdout
    assert "Loading the model" not in made.stdout
    text = (tmp_path / "out" / "repro.py").read_text()
    assert "return [y0, y1]" in text
    assert "TORCHINDUCTOR_FORCE_DISABLE_CACHES" in text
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


def test_asks_for_a_variable_on_which_merged_runs_differ(assay, fake_python):
    for part, model in enumerate(["timm:fail", "timm:pass"], 1):
        arguments = ["-d", "cpu", "--python", fake_python, "--env", f"OMP_NUM_THREADS={part}"]
        assay("run", model, *arguments, "--out", part, code=None)
    assay("merge", 1, 2, "--out", "run", code=None)
    tried = assay("repro", "run", only_cause(assay, "run"), "--python", fake_python, code=2)
    assert "give --env OMP_NUM_THREADS=VALUE" in tried.stdout


@pytest.mark.parametrize("by_interrupt", [False, True])
def test_a_stopped_search_gives_what_it_has_found(assay, pretended_run, tmp_path, by_interrupt):
    python = tmp_path / "endless"
    python.write_text(f"#!{sys.executable} -S\n{ENDLESS_SEARCH}")
    python.chmod(0o755)
    arguments = ["run", pretended_run("timm:fail"), "--python", python, "--out", "out"]

    with assay.start("repro", *arguments, "--timeout", 60 if by_interrupt else 1) as process:
        assert "Found one\n" in process.stdout
        if by_interrupt:
            process.send_signal(signal.SIGINT)
        assert "Stopped the search" in process.stdout.read()

    assert process.returncode == 0
    assert "torch.ones(1)" in (tmp_path / "out" / "repro.py").read_text()


def test_refuses_a_crash_an_unknown_cause_and_somebody_elses_script(assay, pretended_run, tmp_path):
    assert "no wrong result" in assay.refuses("repro", "run", pretended_run("timm:raise"))
    assert "there is no cause" in assay.refuses("repro", "run", "X1")
    shutil.rmtree(tmp_path / "run")
    (tmp_path / "repro.py").write_text("mine")
    assert "would be overwritten" in assay.refuses("repro", "run", pretended_run("timm:fail"), "--out", ".")


def test_asks_which_of_several_causes(assay, fake_python):
    assay("run", "timm:fail", "timm:raise", "-d", "cpu", "--python", fake_python, "--out", "run", code=1)
    line = assay.refuses("repro", "run")
    assert all(cause["id"] in line for cause in assay.report("run")["causes"])


def test_executes_nothing_inside_the_run_folder(assay, pretended_run, tmp_path):
    (tmp_path / "sent").mkdir()
    (tmp_path / "sent" / "preload.py").write_text("")
    cause = pretended_run("timm:fail", "--preload", "sent/preload.py")
    shutil.copytree(tmp_path / "run", tmp_path / "sent", dirs_exist_ok=True)
    assert "nothing inside a run folder is ever executed" in assay.refuses("repro", "sent", cause)


# Only a frozen graph has packed weights, and only a package's wrapper is written ahead of time.
FLIPPED_PACKING = """
import torch
from torch._inductor.constant_folding import ConstantFolder

genuine = ConstantFolder.call_function

def flipping(folder, target, args, kwargs):
    is_packing = target is torch.ops.mkldnn._reorder_convolution_weight
    return genuine(folder, target, (args[0].flip(0), *args[1:]) if is_packing else args, kwargs)

ConstantFolder.call_function = flipping
"""
PACKAGED_GAIN = """
import torch
from torch._inductor import lowering
from torch._inductor.virtualized import V

tanh = torch.ops.aten.tanh.default
genuine = lowering.lowerings[tanh]
lowering.lowerings[tanh] = lambda x: lowering.mul(genuine(x), 1.03) if V.aot_compilation else genuine(x)
"""


@pytest.mark.parametrize(
    ("form", "fault", "sign"),
    [
        ("--freezing", FLIPPED_PACKING, "holder.x1 = torch.nn.Parameter(x1"),
        ("--export=aot_inductor", PACKAGED_GAIN, "aoti_compile_and_package"),
    ],
    ids=["frozen", "packaged"],
)
def test_a_fault_of_a_shipped_form_is_reproduced_in_that_form(assay, tmp_path, form, fault, sign):
    (tmp_path / "model.py").write_text(MODEL)
    (tmp_path / "fault.py").write_text(fault)
    run = ["model.py", "-d", "cpu", "--checks", "kernels", "--preload", "fault.py", form]
    assay("run", *run, "--out", "run", code=1)

    made = assay("repro", "run", only_cause(assay, "run"), "--out", "out", "--tries", "0")

    assert "Loading the model" not in made.stdout
    assert sign in (tmp_path / "out" / "repro.py").read_text()
    if form == "--freezing":  # packaging once more would take as long as all the rest
        (tmp_path / "fault.py").write_text("")
        fixed = script(tmp_path / "out")
        assert fixed.returncode == 0, fixed.stderr


OWN_OP = """
import os, torch, assay

@torch.library.custom_op("mine::square", mutates_args=())
def square(x: torch.Tensor) -> torch.Tensor:
    return x * x * (1.1 if os.environ["FAULT"] == "forward" else 1)

square.register_fake(torch.empty_like)
square.register_autograd(
    lambda ctx, gradient: gradient * ctx.saved_tensors[0] * (2.2 if os.environ["FAULT"] == "backward" else 2),
    setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
)
assay.register_reference(square, lambda x: x * x)

class Model(torch.nn.Module):
    def forward(self, x, powers):
        return square(x).ldexp(powers if os.environ["FAULT"] == "formula" else powers.abs())

def build():
    return Model(), (torch.randn(6, 8).bfloat16(), torch.randint(-4, 3, (6, 8)))
"""


@pytest.mark.parametrize(
    ("fault", "op"), [("forward", "square"), ("backward", "square"), ("formula", "ldexp")]
)
def test_a_custom_op_or_a_wrong_gradient_formula_is_one_op(assay, tmp_path, fault, op):
    """PyTorch's gradient of ldexp is zero for a negative whole exponent."""
    (tmp_path / "model.py").write_text(OWN_OP)
    env = {"FAULT": fault}
    assay("run", "model.py", "--mode", "training", "--checks", "ops", "--out", "run", env=env, code=1)
    said = assay("repro", "run", only_cause(assay, "run"), "--out", "out", env=env).stdout
    assert f".{op}." in (tmp_path / "out" / "repro.py").read_text(), said


REFUSING_BACKEND = """
import torch

@torch._dynamo.register_backend
def picky(graph, inputs):
    if {faulty} and any(node.target is torch.tanh for node in graph.graph.nodes):
        raise KeyError(f"no tanh among {{len(graph.graph.nodes)}} nodes")
    return graph
"""


def test_an_error_of_the_compiler_is_cut_down_to_its_op(assay, tmp_path):
    (tmp_path / "model.py").write_text(MODEL)
    (tmp_path / "backend.py").write_text(REFUSING_BACKEND.format(faulty=True))
    run = ["model.py", "-d", "cpu", "--preload", "backend.py", "--backend", "picky", "--checks", "program"]
    assert "assay repro run" in assay("run", *run, "--out", "run", code=1).stdout

    made = assay("repro", "run", "--out", "out").stdout

    assert "BackendCompilerFailed" in made and "(1 op on float32[1, 1, 1, 1])" in made
    assert "torch.tanh(x0)" in (tmp_path / "out" / "repro.py").read_text()
    (tmp_path / "backend.py").write_text(REFUSING_BACKEND.format(faulty=False))
    assert script(tmp_path / "out").returncode == 0
