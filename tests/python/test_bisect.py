"""`assay bisect` on real git histories. The stack under test is pretended, so that a run takes no time."""

import signal
import subprocess
import sys
import time

import pytest

# The preload `stack.py` says what is wrong at a commit, and this model reports that.
MODEL = """
import pathlib, sys

def result(request):
    stack, calls = sys.modules["stack"], pathlib.Path(__file__).with_name("calls")
    with calls.open("a") as file:
        file.write(".")
    if stack.CRASHES:
        return {"status": "fail_to_run", "error": "RuntimeError: unrelated"}
    ops = [op for op in stack.WRONG if op != "flaky" or calls.stat().st_size % 3 == 0]
    findings = [{"grade": "wrong", "side": "eager", "stage": "op", "ops": [f"aten.{op}"]} for op in ops]
    return {"status": "fail_accuracy" if ops else "pass", "findings": findings}
"""
BUILD = "test ! -e broken && cp source.py stack.py"


class Repo:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        self.git("init", "-q")

    def git(self, *words):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
        return subprocess.check_output(["git", *identity, *words], cwd=self.folder, text=True).strip()

    def commit(self, wrong=(), broken=False, crashes=False):
        (self.folder / "source.py").write_text(f"WRONG = {list(wrong)}\nCRASHES = {crashes}\n")
        (self.folder / "broken").touch() if broken else (self.folder / "broken").unlink(missing_ok=True)
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "Change something")
        return self.git("rev-parse", "HEAD")

    def contents(self):
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}


@pytest.fixture
def repo(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "model.py").write_text(MODEL)
    return Repo(tmp_path / "my repo")


@pytest.fixture
def words(repo, fake_python):
    def bisect_words(good, bad, *more, build=BUILD, preload="stack.py", python=fake_python):
        run = ["model.py", "-d", "cpu", "--python", python, "--preload", preload]
        return [
            "bisect",
            "--repo",
            repo.folder,
            "--good",
            good,
            "--bad",
            bad,
            "--build",
            build,
            *more,
            "--",
            *run,
        ]

    return bisect_words


def last_line(done):
    return done.stdout.splitlines()[-1]


def test_finds_a_flaky_fault_past_broken_builds_and_unrelated_failures(assay, repo, words):
    commits = [repo.commit(["old"]) for _ in range(2)]
    commits += [repo.commit(["old", "other"]), repo.commit(["old", "other"])]
    commits += [repo.commit(["old", "flaky"]) for _ in range(2)]
    commits += [repo.commit(["old", "flaky"], broken=True) for _ in range(2)]
    commits += [repo.commit(["old", "flaky"], crashes=True) for _ in range(2)]
    commits += [repo.commit(["old", "flaky"]) for _ in range(3)]
    (repo.folder / "source.py").write_text("not committed")
    (repo.folder / "stack.py").write_text("the user's own build")
    before = repo.contents()

    # The steady, older cause is the one that the first run shows, and the good end rules it out.
    done = assay(*words(commits[0], "HEAD", preload=repo.folder / "stack.py"))

    assert last_line(done).startswith(f"The first bad commit is {commits[4]}")
    assert "skipped: its build exited with code 1" in done.stdout
    assert "It is intermittent" in done.stdout
    assert repo.contents() == before
    assert not list((assay.folder / "cache").rglob("checkout"))


def test_follows_the_cause_it_is_given_across_a_merge(assay, repo, words, fake_python):
    good = repo.commit()
    repo.git("checkout", "-q", "-b", "side")
    guilty = repo.commit(["sum"])
    repo.git("checkout", "-q", "-")
    repo.commit(["mean"])
    repo.git("merge", "-q", "-s", "ours", "--no-commit", "side")
    repo.commit(["mean", "sum"])
    (assay.folder / "stack.py").write_text((repo.folder / "source.py").read_text())
    assay(
        "run",
        "model.py",
        "-d",
        "cpu",
        "--python",
        fake_python,
        "--preload",
        "stack.py",
        "--out",
        "run",
        code=1,
    )
    (cause,) = (cause["id"] for cause in assay.report("run")["causes"] if "sum" in cause["title"])

    assert guilty in last_line(assay(*words(good, "HEAD", "--cause", cause)))


def test_names_every_suspect_when_the_guilty_commit_cannot_be_tested(assay, repo, words):
    commits = [repo.commit(), repo.commit(["sum"], crashes=True), repo.commit(["sum"]), repo.commit(["sum"])]
    done = assay(*words(commits[0], "HEAD"))
    assert "another failure hides the answer" in done.stdout
    assert [commit in last_line(done) for commit in commits] == [False, True, True, False]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_resumes_without_building_again(assay, repo, words, tmp_path, stop):
    commits = [repo.commit(["sum"] * (i >= 5)) for i in range(8)]
    built, hold = tmp_path / "built", tmp_path / "hold"
    hold.touch()
    wait = f"while [ -e {hold} ] && [ $(wc -l < {built}) = 4 ]; do sleep 0.05; done"
    command = words(commits[0], "HEAD", build=f"git rev-parse HEAD >> {built}; {wait}; {BUILD}")
    before = repo.contents()
    with assay.start(*command) as first:
        while not built.exists() or len(built.read_text().split()) < 4:
            assert first.poll() is None
            time.sleep(0.05)
        assert "another bisection is running" in assay.refuses(*command)
        first.send_signal(stop)
    assert repo.contents() == before
    hold.unlink()

    assert commits[5] in last_line(assay(*command))
    builds = built.read_text().split()
    assert len(builds) == len(set(builds)) + 1


def test_an_edited_model_discards_the_tests_so_far(assay, repo, words, tmp_path):
    commits = [repo.commit(["sum"] * (i >= 5) + ["mean"] * (i >= 2)) for i in range(8)]
    model, built = tmp_path / "model.py", tmp_path / "built"
    interrupt = f"echo >> {built}; [ $(wc -l < {built}) != 4 ] || {{ kill -INT $PPID; sleep 60; }}"
    command = words(commits[0], "HEAD", build=f"{interrupt}; {BUILD}")
    model.write_text(MODEL.replace("in stack.WRONG", "in set(stack.WRONG) - {'mean'}"))
    assay(*command, code=130)

    model.write_text(MODEL.replace("in stack.WRONG", "in set(stack.WRONG) - {'sum'}"))
    done = assay(*command)
    assert "model.py has changed" in done.stdout
    assert commits[2] in last_line(done)


# Stands in for the search with a ready draft, and for the script by reading the preload that it names.
PYTHON_WITH_REPRODUCER = """#!{python} -S
import json, os, pathlib, re, runpy, sys
if sys.argv[-1] == "assay.repro":
    request = json.load(sys.stdin)
    folder = pathlib.Path(request["folder"], "draft-1")
    folder.mkdir()
    (folder / "inputs.safetensors").touch()
    preloads = [{{"name": "stack", "file": request["settings"]["preloads"][0]}}]
    (folder / "draft.json").write_text(json.dumps({draft} | {{"preloads": preloads}}))
elif sys.argv[1].endswith("repro.py"):
    preload = re.search(r'^load\\("stack", "(.*)"', open(sys.argv[1]).read(), re.M)[1]
    sys.exit("wrong: sum" if "sum" in runpy.run_path(preload)["WRONG"] else 0)
else:
    os.execv("{fake}", sys.argv)
"""


def test_tests_with_the_reproducer_where_there_is_one(assay, repo, words, tmp_path, fake_python):
    listing = {"statements": ["y0 = f()"], "program": [], "step": [], "device": "cpu", "calls_model": False}
    draft = {
        "listing": listing,
        "inputs": [],
        "result": 0,
        "test": "",
        "dtype": "torch.float32",
        "gate": None,
        "calls": 1,
    }
    draft |= {"set_up": [], "compile_arguments": [], "builder": {}}
    python = tmp_path / "python"
    python.write_text(PYTHON_WITH_REPRODUCER.format(python=sys.executable, draft=draft, fake=fake_python))
    python.chmod(0o755)
    commits = [repo.commit(["sum"] * (i >= 2), crashes=0 < i < 4) for i in range(5)]

    assert commits[2] in last_line(assay(*words(commits[0], "HEAD", python=python)))
    assert (tmp_path / "calls").read_text() == "."


def test_checks_both_ends_first(assay, repo, words):
    fine, also_fine, bad, also_bad = repo.commit(), repo.commit(), repo.commit(["sum"]), repo.commit(["sum"])
    broken = repo.commit(broken=True)
    assert "the bad end is not bad" in assay.refuses(*words(fine, also_fine, "--attempts", 2))
    assert "the good end is not good" in assay.refuses(*words(bad, also_bad, "--attempts", 2))
    assert "its build exited with code 1" in assay.refuses(*words(fine, broken))
    assert "missing.py" in assay.refuses(*words(fine, bad, preload="missing.py"))
    assert "swapped" in assay.refuses(*words(bad, fine))
    assert "'nowhere' is not a commit" in assay.refuses(*words("nowhere", bad))
    assert "neither empty nor" in assay.refuses(*words(fine, bad, "--out", "."))


def test_bisects_a_shallow_clone(assay, repo, words, tmp_path):
    commits = [repo.commit(["sum"] * (i >= 4)) for i in range(6)]
    repo.git("clone", "-q", "--depth", "4", repo.folder.as_uri(), tmp_path / "shallow")
    repo.folder = tmp_path / "shallow"
    assert commits[4] in last_line(assay(*words("HEAD~3", "HEAD")))


def test_bisects_versions(assay, repo, tmp_path, fake_python):
    for minor in (0, 1, 2, 4, 5, 6):
        (tmp_path / f"4.{minor}.txt").write_text(f"WRONG = {['sum'] * (minor >= 5)}\nCRASHES = False")
    versions = ", ".join(f"4.{minor}" for minor in range(7))
    run = ["--", "model.py", "-d", "cpu", "--python", fake_python, "--preload", "stack.py"]

    done = assay("bisect", "--versions", versions, "--install", "cp '{}.txt' stack.py", *run)

    assert last_line(done) == "The first bad version is 4.5"
    assert "skipped" in done.stdout
    assert "the shell would act on" in assay.refuses(
        "bisect", "--versions", "1,2;true", "--install", "echo {}", *run
    )
