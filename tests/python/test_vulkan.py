"""A real third-party device: torchvulkan, on Mesa's Vulkan driver for the CPU. `.ci/run` installs both."""

import importlib.util
from pathlib import Path

import pytest
from conftest import Assay

DRIVER = next(Path("/usr/share/vulkan/icd.d").glob("lvp_icd.*json"), None)
pytestmark = pytest.mark.skipif(
    not (DRIVER and importlib.util.find_spec("torchvulkan")), reason="needs torchvulkan and Mesa's lavapipe"
)
SOUND = ["add", "mm", "softmax", "transpose", "nan_to_num", "fft.hfft2", "nn.functional.nll_loss"]
WRONG = ["tanh", "logical_not"]
ABSENT = ["to_sparse", "sparse.sampled_addmm"]
MODEL = """
import torch
from torch import nn

def build():
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(144, 16), nn.LayerNorm(16)
    return nn.Sequential(*layers), (torch.randn(4, 3, 8, 8),)
"""


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    assay = Assay(tmp_path_factory.mktemp("vulkan"))
    (assay.folder / "model.py").write_text(MODEL)
    device = ["-d", "vulkan", "--preload", "torchvulkan", "--checks", "ops", "-j1"]
    variables = {"VK_ICD_FILENAMES": DRIVER, "TORCHVULKAN_STRICT": 1, "TORCHVULKAN_PIPELINE_CACHE": 0}
    device += [f"--env={name}={value}" for name, value in variables.items()]
    names = [f"op:{name}" for name in (*SOUND, *WRONG, *ABSENT)]
    assay("run", *names, *device, "--effort", 3, "--out", "ops", code=1)
    assay("run", "model.py", *device, "--mode", "training", "--out", "model")
    return {case["model"]: case for run in ("ops", "model") for case in assay.report(run)["cases"]}


@pytest.mark.parametrize("name", [*SOUND, "model.py"])
def test_what_the_device_gets_right_passes(cases, name):
    assert (cases[name]["status"], cases[name]["device"]) == ("pass", "vulkan")
    assert cases[name]["coverage"]["ops"]["judged"] >= 3


@pytest.mark.parametrize("name", WRONG)
def test_its_real_faults_are_found(cases, name):
    """Its tanh is 3e-8 for 1e-20, and its logical_not_ writes single bytes to a strided float tensor."""
    assert cases[name]["status"] == "fail_accuracy"
    assert cases[name]["findings"][0]["ops"][0].rstrip("_") == f"aten.{name}"


@pytest.mark.parametrize("name", ABSENT)
def test_what_it_lacks_is_skipped_with_its_own_words(cases, name):
    assert cases[name]["status"] == "skipped" and "NOT IMPLEMENTED" in cases[name]["notes"][-1]
