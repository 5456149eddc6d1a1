"""Code inside a run folder never runs, whichever command is given that run."""

import shutil
import sys

import pytest

REFUSAL = "nothing inside a run folder is ever executed"
CODE = """
import os
open(os.environ["WITNESS"], "w").close()

def result(request):
    return {"status": "fail_accuracy", "findings": [{"ops": ["aten.mean"]}]}
"""


@pytest.fixture
def sent(fake, monkeypatch):
    """Makes the run `theirs` from arguments that name theirs/code.py, as its sender would."""
    witness = fake.folder / "witness"
    monkeypatch.setenv("WITNESS", str(witness))

    def make(*arguments):
        (fake.folder / "theirs").mkdir()
        (fake.folder / "theirs" / "code.py").write_text(CODE)
        fake(*arguments, "--out", "made", code=1)
        shutil.copytree(fake.folder / "made", fake.folder / "theirs", dirs_exist_ok=True)
        witness.unlink(missing_ok=True)
        return fake.assay.report("theirs")["causes"][0]["id"]

    yield make
    assert not witness.exists()


@pytest.mark.parametrize(
    "arguments",
    [
        "theirs/code.py",
        "timm:fail --preload theirs/code.py",
        "timm:fail --env CXX=theirs/code.py",
        "timm:fail -c cpp.cxx=theirs/code.py",
        "timm:fail --torchbench theirs",
    ],
)
def test_neither_resume_nor_repro_runs_it(fake, sent, arguments):
    cause = sent(*arguments.split())
    assert REFUSAL in fake.refuses("--resume", "--out", "theirs")
    fake.assay("merge", "theirs", "--out", "merged")
    for run in ("theirs", "merged"):
        assert REFUSAL in fake.assay.refuses("repro", run, cause)


def test_resume_does_not_search_it_for_modules(fake, sent):
    sent("timm:fail", "--env", "PYTHONPATH=theirs")
    assert REFUSAL in fake.refuses("--resume", "--out", "theirs", env={"PYTHONPATH": "theirs"})


def test_neither_imports_it_by_name(fake, sent):
    cause = sent("timm:fail", "--preload", "theirs.code")
    assert REFUSAL in fake.refuses("--resume", "--out", "theirs")
    assert REFUSAL in fake.assay.refuses("repro", "theirs", cause, "--python", sys.executable)


def test_failed_in_does_not_run_it_even_through_a_link(fake, sent):
    (fake.folder / "link.py").symlink_to("theirs/code.py")
    sent("theirs/code.py", "link.py")
    for model in ("code", "link"):
        assert REFUSAL in fake.refuses("--failed-in", "theirs", "-k", model)


def test_a_run_is_never_a_workers_current_folder(fake, sent):
    sent("timm:fail")
    (fake.folder / "theirs" / "stack.py").write_text(CODE)
    assert "No module named" in fake.refuses("timm:a", "--preload", "stack", cwd=fake.folder / "theirs")


def test_another_programs_database_makes_no_run_folder(fake):
    (fake.folder / "run.sqlite").write_text("another program's")
    (fake.folder / "model.py").write_text("")
    fake("model.py", "--preload", "model", "--out", "run")
    assert fake.statuses() == {"model.py": "pass"}


def test_a_word_that_happens_to_be_a_runs_name_is_no_code(fake):
    for _ in range(2):
        fake("timm:a", "--env", "CHANNEL=nightly", "--resume", "--out", "nightly")
    assert fake.started_models() == ["a"]
