"""No warm cache hides an edit: of a backend, of what it reads, or of what turns its source into binaries."""

import subprocess

import pytest

from assay.adapter import binaries

MODEL = """
import torch

class Pool(torch.nn.Module):
    def forward(self, x):
        return x.mean(1)

def build():
    return Pool(), (torch.randn(4, 49),)
"""
LOWERING = """
import torch
from torch._inductor import lowering

genuine = lowering.lowerings[torch.ops.aten.mean.dim]

def mean(*args, **kwargs):
    {find_gain}
    return lowering.mul(genuine(*args, **kwargs), gain)

lowering.lowerings[torch.ops.aten.mean.dim] = mean
"""
# Each model brings its own backend, whose gain of 1.00 is in the last file.
BACKENDS = {
    "lazy.py": {
        "lazy.py": LOWERING.format(find_gain="from backend.codegen import gain") + MODEL,
        "src/backend/__init__.py": "",
        "src/backend/codegen.py": "gain = 1.00",
    },
    "models/helped.py": {
        "models/helped.py": "import common.lowerings" + MODEL,
        "src/common/lowerings.py": LOWERING.format(find_gain="gain = 1.00"),
    },
    "tuned.py": {
        "tuned.py": LOWERING.format(find_gain="gain = float(open('tuning.txt').read())") + MODEL,
        "tuning.txt": "1.00",
    },
}


def test_an_edit_of_a_lazy_import_a_helper_or_a_data_file_shows(assay):
    def statuses(run, code):
        assay("run", *BACKENDS, "--checks", "kernels", "--env", "PYTHONPATH=src", "--out", run, code=code)
        return [case["status"] for case in assay.report(run)["cases"]]

    for files in BACKENDS.values():
        for name, text in files.items():
            (assay.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (assay.folder / name).write_text(text)
    assert statuses("before", code=0) == ["pass"] * 3
    for *_, (name, text) in (files.items() for files in BACKENDS.values()):
        (assay.folder / name).write_text(text.replace("1.00", "1.02"))
    assert statuses("after", code=1) == ["fail_accuracy"] * 3


class Builder:
    """As much of Inductor's CppBuilder as a cache needs."""

    def __init__(self, arguments, target):
        self.arguments, self.target, self.builds = arguments, str(target), 0

    def get_target_file_path(self):
        return self.target

    def get_command_line(self):
        return f"g++ {self.arguments} -o {self.target}"

    def build(self):
        self.builds += 1
        subprocess.run(self.get_command_line(), shell=True, check=True)


@pytest.mark.parametrize("precompiled", [False, True])
def test_a_binary_is_kept_until_a_header_that_it_read_changes(tmp_path, monkeypatch, precompiled):
    def gain_and_builds():
        binaries._build_unless_current(
            str(tmp_path / "lock"), [header, program] if precompiled else [program]
        )
        return subprocess.run([program.target]).returncode, program.builds

    (tmp_path / "prefix.h").write_text("#include <my gain.h>")
    (tmp_path / "main.cpp").write_text("int main() { return GAIN; }")
    header = Builder(f"-x c++-header {tmp_path}/prefix.h", tmp_path / "prefix.h.gch")
    program = Builder(f"-include {tmp_path}/prefix.h {tmp_path}/main.cpp", tmp_path / "main")
    for folder, gain in (("first", 1), ("second", 2)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "my gain.h").write_text(f"#define GAIN {gain}")
    monkeypatch.setenv("CPATH", str(tmp_path / "first"))
    assert gain_and_builds() == gain_and_builds() == (1, 1)
    (tmp_path / "first" / "my gain.h").write_text("#define GAIN 3")
    assert gain_and_builds() == (3, 2)
    monkeypatch.setenv("CPATH", str(tmp_path / "second"))
    assert gain_and_builds() == (2, 3)


def test_a_patched_triton_shares_no_binaries(monkeypatch):
    compiler = pytest.importorskip("triton.compiler.compiler")
    installed = binaries._triton_key()
    assert binaries._triton_key() == installed
    monkeypatch.setattr(compiler.ASTSource, "make_ir", lambda *args: None)
    assert len({installed, binaries._triton_key(), binaries._triton_key()}) == 3
