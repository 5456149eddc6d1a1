"""Whole scenarios through the real command."""

from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MODEL = """
import torch
from torch import nn

def build(seed=0):
    torch.manual_seed(seed)
    layers = nn.Linear(16, 32), nn.LayerNorm(32), nn.GELU(), nn.Linear(32, 4)
    return nn.Sequential(*layers), (torch.randn(8, 16),)
"""


@pytest.fixture
def run(assay):
    (assay.folder / "model.py").write_text(MODEL)

    def run(*arguments, code=0):
        out = f"run{len(list(assay.folder.iterdir()))}"
        assay("run", *arguments, "--out", out, code=code)
        return assay.report(out)

    return run


def is_fully_judged(case):
    return all(counts["judged"] == counts["total"] > 0 for counts in case["coverage"].values())


def test_a_device_without_float64_is_judged_on_the_cpu(run):
    device = ["model.py", "-d", "standin", "--preload", ROOT / "tests/preloads/stand_in_device.py"]
    (sound,) = run(*device, "--backend", "aot_eager", "--mode", "training")["cases"]
    assert is_fully_judged(sound)
    (faulty,) = run(*device, "--checks", "ops", "--env", "STAND_IN_FAULT=1", code=1)["cases"]
    assert [(finding["ops"], finding["module"]) for finding in faulty["findings"]] == [(["aten.gelu"], "2")]


def test_adam_and_further_seeds_need_no_further_compilation(run):
    (case,) = run(
        "model.py", "--dtype", "float16", "--mode", "training", "--optimizer", "adam", "--seeds", 3
    )["cases"]
    assert is_fully_judged(case)
    # Adam has two graphs, since one shape of parameter occurs three times and the others once.
    assert case["counters"]["unique_graphs"] == 1 + 2
    assert case["coverage"]["program"]["total"] == 3 * (1 + 7 + 6)  # the output, gradients and parameters


def test_onnx_runtime_is_judged_as_an_opaque_backend(run):
    (case,) = run(
        "model.py", "--preload", ROOT / "examples/onnxruntime_backend.py", "--backend", "onnxruntime"
    )["cases"]
    assert is_fully_judged(case)


def test_the_batch_norm_fault_is_one_cause_with_its_condition(run):
    models = ["timm:lcnet_050", "timm:test_resnet", "--weights", "random", "--batch-size", 2]
    fault = ["--preload", ROOT / "faults/batch_norm_store.py"]
    report = run(*models, *fault, "--dtype", "float32,bfloat16", "--checks", "ops", code=1)
    (title,) = (cause["title"] for cause in report["causes"] if cause["grade"] == "wrong")
    assert "eager native_batch_norm is wrong in bfloat16 when H*W is not a multiple of" in title


def test_adam_in_float16_passes_although_its_squares_underflow(assay, tmp_path):
    (tmp_path / "m.py").write_text(
        "import torch\n"
        "def build():\n"
        "    layer = torch.nn.Linear(8, 64)\n"
        "    layer.weight.data *= 0.03\n"
        "    layer.bias.data *= 0.03\n"
        "    layer.register_forward_hook(lambda module, inputs, output: output * 1e-3)\n"
        "    return layer, (torch.randn(4, 8),)\n"
    )
    assay("run", "m.py", "--dtype", "float16", "--mode", "training", "--optimizer", "adam", "--out", "run")
    (case,) = assay.report("run")["cases"]
    assert (case["status"], case["unchecked"]) == ("pass", [])
