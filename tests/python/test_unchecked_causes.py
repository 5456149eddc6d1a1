"""What could not be judged is a cause, which every report shows and a team can accept."""

from xml.etree import ElementTree

MODELS = """
import torch
from torch import nn

def one():
    return nn.RReLU().train(), (torch.randn(8),)

def other():
    return nn.Sequential(nn.Tanh(), nn.RReLU()).train(), (torch.randn(3, 5),)

def all_nan():
    return nn.RReLU().train(), (torch.full((8,), torch.nan),)
"""


def test_an_unchecked_op_fails_the_gate_until_its_cause_is_accepted(assay, tmp_path):
    (tmp_path / "m.py").write_text(MODELS)
    assay("run", "m.py:one", "m.py:other", "m.py:all_nan", "--checks", "ops", "--out", "run", code=1)
    report = assay.report("run")
    assert [case["status"] for case in report["cases"]] == ["inconclusive"] * 3
    shared, of_nan = sorted(report["causes"], key=lambda cause: -len(cause["cases"]))
    assert (shared["grade"], len(shared["cases"]), len(of_nan["cases"])) == ("unchecked", 3, 1)
    assert "rrelu" in shared["title"] and shared["id"] in shared["advice"]

    errors = ElementTree.fromstring(assay("report", "run", "--format", "junit").stdout).findall(".//error")
    assert len(errors) == 3 and all(shared["id"] in ElementTree.tostring(e, "unicode") for e in errors)
    assert shared["advice"] in assay("report", "run", "--format", "html").stdout

    for text, code in (
        ("name,accuracy\nm.py:one,inconclusive\nm.py:other,inconclusive\nm.py:all_nan,inconclusive\n", 1),
        (f"cause,issue\n{shared['id']},accepted\n", 1),
        (f"cause,issue\n{shared['id']},accepted\n{of_nan['id']},accepted\n", 0),
    ):
        (tmp_path / "known.csv").write_text(text)
        assay("report", "run", "--expect", "known.csv", code=code)
