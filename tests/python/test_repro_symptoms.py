"""The search of `assay repro` for faults that a result alone does not show."""

import json
from pathlib import Path

import pytest
import torch

triton = pytest.importorskip("triton")

from assay import _native, models  # noqa: E402
from assay.audit.checks.memory import check_memory  # noqa: E402
from assay.audit.engine import audit  # noqa: E402
from assay.audit.oracle import Oracle  # noqa: E402
from assay.audit.record import Record  # noqa: E402
from assay.audit.step import Step  # noqa: E402
from assay.models import files, recipe  # noqa: E402
from assay.repro.drafts import Drafts  # noqa: E402
from assay.repro.request import Request  # noqa: E402
from assay.repro.search import search  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")
MODEL = str(Path(__file__).with_name("unusual_faults.py"))
# By culprit, something that its script must have.
SIGNS = {
    "aten.unfold": "def geometry(",
    "aten.new_empty_strided": "def geometry(",
    "aten.frac_": "def bytes_around(",
    "aten.erfc_": "erfc_.default(x0)",
    "aten.bitwise_not": "bitwise_not.default(x0)",
    "aten.linalg_qr": "def _qr(",
    "aten.sin": "make_dual",
    "aten.normal_": "draws <=",
    "aten.poisson": "draws <=",
    "aten.multinomial": "gather",
    "aten.randperm": "y[:1]",
    "aten.uniform_": "view(-1, 2, 1000)",
    "aten.tanh": "to_padded_tensor",
    "aten.asinh": "sparse_coo_tensor",
    "aten.atan": "sparse_compressed_tensor",
    "triton.halving": "def halved(x):",
    "Square": "yours.Square.apply(x0)",
    "cube": "yours.cube(x0, times=2)",
}


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    """The case and its findings by culprit, with the faults still planted."""
    key = {"suite": "file", "model": MODEL, "dtype": "as_built", "mode": "training", "device": "cpu"}
    settings, evidence = {"checks": ["ops"], "model_file": MODEL}, str(tmp_path_factory.mktemp("evidence"))
    case = _native.CaseRequest.from_json(
        json.dumps({"key": key, "settings": settings, "evidence_dir": evidence})
    )
    faults = files.builder_of(recipe.Request.of(case)).__globals__
    with pytest.MonkeyPatch.context() as patch, torch.library._scoped_library("aten", "IMPL") as library:
        faults["plant"](library)
        patch.setattr(triton.JITFunction, "run", faults["compiled_halving"])
        patch.setenv("FAULTY", "1")
        subject, record = models.load(case), Record(case, lambda phase: None)
        check_memory(Oracle(torch.device("cpu")), record, Step.of(subject, case))
        findings = [*record.conclude().findings, *audit(subject, case).findings]
        yield case, {finding.ops[0]: finding for finding in findings}


@pytest.mark.parametrize("culprit", SIGNS)
def test_a_script_sees_the_fault_and_only_the_fault(audited, tmp_path, monkeypatch, culprit):
    case, findings = audited
    folder = Path(case.evidence_dir, findings[culprit].evidence)
    stored = [(ops, folder / "inputs.safetensors") for ops in folder.glob("fragment.json")]
    failures, keep_only = [], Drafts.keep_only
    monkeypatch.setattr(
        Drafts, "keep_only", lambda drafts, kept: failures.extend(kept) or keep_only(drafts, kept)
    )

    search(Request(case, findings[culprit], stored, tmp_path, 24, False, "", 0))

    failure = failures[-1]
    listing = failure.candidate.listing
    assert SIGNS[culprit] in "\n".join([*listing.program, *listing.step])
    monkeypatch.delenv("FAULTY")
    assert not failure.shows_in(failure.candidate.execute()[failure.result])
