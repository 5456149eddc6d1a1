"""The parts of `assay run` that only real PyTorch can show."""

import shutil
import sys
import types
import venv
from pathlib import Path

import pytest

MODEL = """
import torch

class Pool(torch.nn.Module):
    def forward(self, x):
        return x.mean(1), x.sinh()

def build():
    return Pool(), (torch.randn(4, 49) + 1,)
"""
LOWERING = """
import torch
from torch._inductor import lowering

genuine = lowering.lowerings[torch.ops.aten.mean.dim]
lowering.lowerings[torch.ops.aten.mean.dim] = lambda *a, **k: lowering.mul(genuine(*a, **k), {gain})
"""
INDEX_OUT_OF_RANGE = """
import torch

def build():
    return torch.nn.Embedding(4, 8), (torch.tensor([1, 99]),)
"""
EAGER_KERNEL = """
import torch

library = torch.library.Library("aten", "IMPL")
library.impl("sinh", lambda x: x.exp() / 2, "CPU")
"""


def test_no_cache_hides_a_changed_lowering_kernel_or_preload(assay):
    def culprits(run, *arguments, code):
        assay("run", "model.py", "--preload", "stack.py", *arguments, "--out", run, code=code)
        (case,) = assay.report(run)["cases"]
        return [(finding["side"], finding["ops"][0]) for finding in case["findings"]]

    (assay.folder / "model.py").write_text(MODEL)
    (assay.folder / "stack.py").write_text("import passes")
    (assay.folder / "passes.py").write_text(LOWERING.format(gain=1.0))
    assert culprits("sound", code=0) == []

    (assay.folder / "passes.py").write_text(LOWERING.format(gain=1.1))
    assert culprits("lowering", code=1) == [("compiled", "aten.mean")]

    (assay.folder / "stack.py").write_text(EAGER_KERNEL)
    assert culprits("kernel", "--launcher", "spawn", code=1) == [("eager", "aten.sinh")]


def test_a_poisoned_gpu_context_costs_only_its_own_case(assay):
    import torch

    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    (assay.folder / "model.py").write_text(MODEL)
    (assay.folder / "poison.py").write_text(INDEX_OUT_OF_RANGE)
    assay("run", "poison.py", "model.py", "-d", "cuda", "--checks", "ops", "-j1", "--out", "run", code=1)
    poisoned, after = assay.report("run")["cases"]
    assert "device-side assert" in poisoned["error"]
    assert after["status"] == "pass"


def test_a_python_without_assay_borrows_it_from_beside_the_executable(assay):
    import torch

    import assay as package

    venv.create(assay.folder / "other", symlinks=True)
    (other_site,) = assay.folder.glob("other/lib/*/site-packages")
    torch_site = Path(torch.__file__).parents[1]
    for entry in torch_site.iterdir():
        if "assay" not in entry.name and entry.suffix != ".pth":
            (other_site / entry.name).symlink_to(entry)
    home = assay.folder / "home" / "bin"
    home.mkdir(parents=True)
    search_path = Path(package.__file__).parents[1]
    script = f'#!/bin/sh\nshift\nPYTHONPATH="{search_path}" exec "{sys.executable}" "$@"\n'  # without -I
    (home / "python").write_text(script)
    (home / "python").chmod(0o755)
    assay.program = shutil.copy(assay.program, home)

    arguments = ["env", "--python", "other/bin/python", "-d", "cdua"]
    assert "did you mean 'cuda'" in assay.refuses(*arguments, env={"PYTHONPATH": ""})
    (home / "python").unlink()
    assert "install torch-assay" in assay.refuses(*arguments, env={"PYTHONPATH": ""})


def test_a_compiler_killed_midway_leaves_nothing_at_its_target(tmp_path, monkeypatch):
    from torch._inductor.cpp_builder import CppBuilder

    from assay.adapter.toolchain import make_builds_atomic

    def write_half(builder):
        Path(builder.get_command_line().split("-o ")[1]).write_text("half a library")
        raise KeyboardInterrupt

    monkeypatch.setattr(CppBuilder, "build", write_half)
    make_builds_atomic()
    target = tmp_path / "kernel.so"
    builder = types.SimpleNamespace(
        get_target_file_path=lambda: str(target), get_command_line=lambda: f"g++ kernel.cpp -o {target}"
    )
    with pytest.raises(KeyboardInterrupt):
        CppBuilder.build(builder)
    assert not target.exists()
