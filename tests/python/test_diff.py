"""`assay import`, `assay diff` and `assay history` through the command."""

import json

import pytest


@pytest.fixture
def imported(assay, tmp_path):
    def make(run, device="xpu", **statuses):
        path = tmp_path / f"{run}_timm_models_float32_inference.csv"
        rows = "".join(f"{device},{name},8,{status}\n" for name, status in statuses.items())
        path.write_text("dev,name,batch_size,accuracy\n" + rows)
        assay("import", path, "--out", run)
        return run

    return make


@pytest.fixture
def audited(assay, fake_python, tmp_path):
    """Makes a run of one file model, with these wrong ops and these scores for the sound ones."""
    # A file that the worker read itself would be part of the stack.
    (tmp_path / "net.py").write_text(
        "import json, os\ndef result(request):\n    return json.load(os.popen('cat result.json'))\n"
    )

    def make(run, wrong=(), torch="1.0", **scores):
        result = {
            "status": "fail_accuracy" if wrong else "pass",
            "coverage": {"ops": {"judged": 9, "total": 9}},
            "findings": [{"ops": [f"aten.{op}"], "score": 99} for op in wrong],
            "calls": [
                {"check": "ops", "ops": [f"aten.{op}"], "score": score} for op, score in scores.items()
            ],
        }
        (tmp_path / "result.json").write_text(json.dumps(result))
        arguments = ("run", "net.py", "--python", fake_python, "--out", run)
        assay(*arguments, code=int(bool(wrong)), env={"FAKE_TORCH_VERSION": torch})
        return run

    return make


def diff(assay, old, new, code):
    return json.loads(assay("diff", old, new, "--format", "json", code=code).stdout)


def models(cases):
    return [case["model"] for case in cases]


def test_import_says_what_it_did_not_understand(assay, tmp_path):
    (tmp_path / "note.txt").write_text(
        "timm bfloat16 training:\nnet_a fail_accuracy\nnet_b maybe fail_to_run?\n"
    )
    assert "note.txt:3: net_b maybe" in assay("import", "note.txt", "-d", "xpu", "--out", "run").stdout
    (case,) = assay.report("run")["cases"]
    assert (case["suite"], case["model"], case["device"]) == ("timm", "net_a", "xpu")


def test_a_failed_import_leaves_no_run(assay, tmp_path):
    (tmp_path / "note.txt").write_text("Nothing to see here.\n")
    assert "note.txt: no results found" in assay.refuses("import", "note.txt", "--out", "run")
    assert not (tmp_path / "run").exists()


def test_files_that_disagree_are_refused_but_a_csv_corrects_its_own_log(assay, tmp_path):
    def write(name, text):
        (tmp_path / "results").mkdir(exist_ok=True)
        (tmp_path / "results" / name.format("timm_models_float32_training")).write_text(text)

    write("one_{}_card0.log", "cuda train dla102\npass\n")
    write("one_{}.csv", "dev,name,batch_size,accuracy\ncuda,dla102,8,fail_accuracy\n")
    assay("import", "results", "--out", "run")
    assert [case["status"] for case in assay.report("run")["cases"]] == ["fail_accuracy"]

    write("two_{}.csv", "dev,name,batch_size,accuracy\ncuda,dla102,8,pass\n")
    refusal = assay.refuses("import", "results", "--out", "both")
    assert "results/one_timm" in refusal and "results/two_timm" in refusal
    assert not (tmp_path / "both").exists()


def test_cases_are_sorted_even_across_devices(assay, imported):
    old = imported("old", a="pass", b="fail_accuracy", c="fail_accuracy", d="pass", E="pass", f="timeout")
    new = imported(
        "new", "cpu", a="OOM", b="fail_accuracy", c="pass", e="pass", f="OOM", g="pass", h="timeout"
    )
    changes = diff(assay, old, new, code=1)
    expected = {
        "newly_failing": ["a", "h"],
        "still_failing": ["b"],
        "fixed": ["c"],
        "missing": ["d"],
        "failing_differently": ["f"],
        "new_passing": ["g"],
    }
    assert {name: models(changes[name]) for name in expected} == expected
    assert changes["environment"] == {"devices run on": {"old": "xpu", "new": "cpu"}}
    assert "### Fixed (1)" in assay("diff", old, new, "-f", "MD", code=1).stdout
    assert "0 newly failing" in assay("diff", old, old).stdout


def test_an_import_is_comparable_with_a_run_here(assay, imported, fake_python):
    old = imported("old", good_net="fail_accuracy", fail_net="fail_accuracy")
    assay("run", "timm:good_net", "timm:fail_net", "--python", fake_python, "--out", "new", code=1)
    changes = diff(assay, old, "new", code=0)
    assert (models(changes["fixed"]), models(changes["still_failing"])) == (["good_net"], ["fail_net"])
    assert "mean" in changes["new_causes"][0]["title"]


def test_causes_scores_and_environments(assay, audited):
    old = audited("old", ["mean"], sum=0.5, add=0.01, mul=0.9)
    new = audited("new", ["tanh"], torch="2.0", sum=2.4, add=0.3, mul=1.4)
    changes = diff(assay, old, new, code=1)
    assert models(changes["failing_differently"]) == ["net.py"]
    assert ["tanh" in cause["title"] for cause in changes["new_causes"]] == [True]
    assert ["mean" in cause["title"] for cause in changes["gone_causes"]] == [True]
    assert [(move["op"], move["old"], move["new"]) for move in changes["moved_scores"]] == [
        ("aten.sum", 0.5, 2.4)
    ]
    assert changes["environment"] == {"torch": {"old": "1.0", "new": "2.0"}}


def test_history_tells_flaky_from_broken(assay, imported):
    nights = {"flaky": "PFPPP", "broken": "PPPFF", "mended": "PFFFP", "bad": "FFFFF", "good": "PPPPP"}
    status = {"P": "pass", "F": "fail_accuracy"}
    runs = [imported(f"n{i}", **{name: status[marks[i]] for name, marks in nights.items()}) for i in range(5)]
    cases = json.loads(assay("history", *runs, "--format", "json").stdout)["cases"]
    assert [case["trend"] for case in cases] == ["flaky", "newly_failing", "fixed", "failing", "passing"]
    assert "PPPFF  fail_accuracy since n3" in assay("history", *runs).stdout


def test_one_flip_on_the_same_stack_is_flaky(assay, audited):
    runs = audited("first"), audited("second", ["mean"])
    assert "passed and failed on the same stack" in assay("history", *runs).stdout


def test_a_model_that_could_not_be_built_fails_expectations_and_diff(fake, imported):
    config = fake.folder / "config"
    config.mkdir()
    (config / "timm_models_list.txt").write_text("kept\nleft_out\nunknown_here\n")
    (config / "timm_models.yaml").write_text("skip:\n  all: [left_out]\n")
    fake("--suite", "timm", "--suite-config", config, "--out", "new")
    expected = fake.folder / "expected.csv"
    for status, code in {"skipped": 0, "eager_fail_to_run": 0, "fail_accuracy": 1, "pass": 1}.items():
        expected.write_text(f"name,accuracy\nkept,pass\nleft_out,pass\nunknown_here,{status}\n")
        fake.assay("report", "new", "--expect", expected, code=code)
    fake("--resume", "--out", "new", "--expect", expected, code=1)
    expected.write_text("name,accuracy\nkept,pass\n")
    fake.assay("report", "new", "--expect", expected, "--update", code=1)

    old = imported("old", kept="pass", left_out="pass", unknown_here="pass")
    changes = diff(fake.assay, old, "new", code=1)
    assert (models(changes["missing"]), models(changes["skipped"])) == (["unknown_here"], ["left_out"])


@pytest.mark.parametrize(
    ("checks", "fixed"),
    [("ops,kernels", ["kernel.py"]), ("ops,rewrites,program", [])],
    ids=["kept", "left out"],
)
def test_a_failure_is_fixed_only_if_its_check_ran_again(fake, checks, fixed):
    finding = {"side": "compiled", "stage": "kernel", "ops": ["aten.mean"]}
    results = {
        "kernel.py": {"status": "fail_accuracy", "findings": [finding]},
        "raises.py": {"status": "fail_to_run", "error": "InductorError: no lowering"},
    }
    for name, result in results.items():
        (fake.folder / name).write_text(f"def result(_): return {result}")
    fake(*results, "--out", "old", code=1)
    for name in results:
        (fake.folder / name).write_text("")
    fake(*results, "--checks", checks, "--out", "new")
    changes = diff(fake.assay, "old", "new", code=0)
    assert models(changes["fixed"]) == fixed
    assert models(changes["not_rechecked"]) == [name for name in results if name not in fixed]
    assert (len(changes["gone_causes"]), len(changes["unchecked_causes"])) == (len(fixed), 2 - len(fixed))
