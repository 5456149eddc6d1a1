"""`assay repro` on samples of the ops suite that leave no wrong call to start from."""

import pytest
from conftest import Assay
from test_repro import script

TROUBLE = """
import os, torch

library, plans = torch.library.Library("aten", "IMPL"), {}

def planted(fault):
    genuine = torch.library.get_kernel(f"aten::{fault.__name__}", "CPU")

    def kernel(keys, x, *args):
        result = genuine.call_boxed(keys, x, *args)
        return fault(result, x) if x.dtype == torch.float32 and not os.environ.get("FIXED") else result

    library.impl(fault.__name__, kernel, "CPU", with_keyset=True, allow_override=True)

@planted
def erf(result, x):
    return result * 2 if x.is_contiguous() else os.abort()

@planted
def sigmoid_backward(result, gradient):
    raise IndexError("no kernel")

@planted
def flip(result, x):
    return result if plans.setdefault(x.shape, x.stride()) == x.stride() else -result
"""


@pytest.fixture(scope="module")
def troubled(tmp_path_factory):
    assay = Assay(tmp_path_factory.mktemp("samples"))
    (assay.folder / "trouble.py").write_text(TROUBLE)
    ops = ("op:erf", "op:sigmoid", "op:flip", "--mode", "training", "--effort", 6)
    assay("run", *ops, "--preload", "trouble.py", "-j1", "--out", "run", code=1)
    return assay, assay.report("run")["causes"]


@pytest.mark.parametrize(
    ("title", "symptom", "call"),
    [
        ("a sample fails", "killed by signal 6", "y0 = torch.ops.aten.erf."),  # beside erf's wrong results
        ("IndexError", "IndexError: no kernel", "y0 = torch.ops.aten.sigmoid_backward."),
        ("flip is wrong", "wrong: ", "y1 = torch.ops.aten.flip."),  # after a call in another layout
    ],
)
def test_a_sample_gets_a_script_that_passes_once_fixed(troubled, monkeypatch, title, symptom, call):
    assay, causes = troubled
    (cause,) = [cause["id"] for cause in causes if title in cause["title"]]

    assert symptom in assay("repro", "run", cause, "--out", cause).stdout

    assert call in (assay.folder / cause / "repro.py").read_text()
    monkeypatch.setenv("FIXED", "1")
    assert script(assay.folder / cause).stdout.endswith("right\n")
