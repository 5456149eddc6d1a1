"""`assay upstream` through the command, with workers that only pretend."""

import csv

import pytest

FLAGS = ("--accuracy", "--inference", "--float32", "-d", "cpu", "-n10", "--backend=inductor")


@pytest.fixture
def suite(tmp_path, fake_python):
    """Makes a suite of these models, and returns the command that runs it."""

    def make(*names, yaml=""):
        folder = tmp_path / "dynamo"
        folder.mkdir(exist_ok=True)
        (folder / "timm_models_list.txt").write_text("".join(f"{name} 128\n" for name in names))
        (folder / "timm_models.yaml").write_text(yaml)
        (folder / "timm_models.py").touch()
        (folder / "common.py").touch()
        return "upstream", folder / "timm_models.py", *FLAGS, "--python", fake_python

    return make


def statuses(path):
    with path.open() as file:
        return sorted((row["name"], row["accuracy"]) for row in csv.DictReader(file))


def test_a_suite_prints_and_writes_what_upstream_would(assay, suite, tmp_path):
    yaml = "skip: {all: [skipped_net]}\naccuracy: {skip: {large_models: [huge_net]}}"
    command = suite(
        "good_net", "fail_net", "segfault_net", "unknown_net", "huge_net", "skipped_net", yaml=yaml
    )
    output = tmp_path / "accuracy_inductor.csv"
    output.write_text("dev,name,batch_size,accuracy\ncpu,stale_net,8,pass\n")

    printed = assay(*command, "--out", "run").stdout

    assert f"cpu  eval  {'fail_net':34} \nfail_accuracy\n" in printed
    assert "accuracy            pass_rate=20.00%" in printed
    assert output.read_text().startswith("dev,name,batch_size,accuracy,calls_captured,unique_graphs,")
    assert statuses(output) == [
        ("fail_net", "fail_accuracy"),
        ("good_net", "pass"),
        ("huge_net", "pass_due_to_skip"),
        ("segfault_net", "infra_error"),
        ("unknown_net", "eager_fail_to_run"),
    ]
    assert "mean" in assay("explain", "run", "fail_net").stdout
    assay("import", output, "--out", "imported")
    assert len(assay.report("imported")["cases"]) == 5


def test_shards_share_one_csv(assay, suite, tmp_path):
    names = [f"net_{i:02}" for i in range(13)]
    command = (*suite(*names), "--output", "all.csv", "--total-partitions", 3, "--partition-id")
    shards = [assay.start(*command, i) for i in range(3)]
    for shard in shards:
        shard.communicate()
    assay(*command, 1)  # a shard that is run again replaces its own rows

    assert statuses(tmp_path / "all.csv") == [(name, "pass") for name in names]


def test_only_appends_to_a_csv_with_fewer_columns(assay, suite, tmp_path):
    output = tmp_path / "out.csv"
    output.write_text("dev,name,batch_size,accuracy\ncpu,old_net,0,timeout\n")
    assay(*suite("other_net"), "--only", "good_net", "--output", output)
    assert statuses(output) == [("good_net", "pass"), ("old_net", "timeout")]
    assert {line.count(",") for line in output.read_text().splitlines()} == {12}


def test_expectations_decide_the_exit_code(assay, suite, tmp_path):
    command = (*suite("good_net", "fail_net"), "--expect", "expected.csv")
    (tmp_path / "expected.csv").write_text("name,accuracy\ngood_net,pass\nfail_net,pass\n")
    assert "Real failed models: 1 , [['fail_net', 'fail_accuracy']]" in assay(*command, code=1).stdout
    (tmp_path / "expected.csv").write_text("cause,issue\neager mean,https://example.org/1\n")
    assert "Expected failed models: 1" in assay(*command).stdout


@pytest.mark.parametrize("flag", ["--batch-invariant", "--compare-model-outputs-with=saved"])
def test_a_bitwise_check_that_is_not_made_never_passes(assay, suite, tmp_path, flag):
    (tmp_path / "expected.csv").write_text("name,accuracy\ngood_net,pass\nfail_net,fail_accuracy\n")
    printed = assay(*suite("good_net", "fail_net"), flag, "--expect", "expected.csv", "--out", "run", code=1)
    assert "pass" not in printed.stdout.splitlines()
    expected = [("fail_net", "fail_accuracy"), ("good_net", "inconclusive")]
    assert statuses(tmp_path / "accuracy_inductor.csv") == expected
    assert sorted((case["model"], case["status"]) for case in assay.report("run")["cases"]) == expected
    assert flag.partition("=")[0] in assay("explain", "run", "good_net").stdout


def test_positional_arguments_write_intels_layout(assay, fake_python, tmp_path):
    arguments = ("torchbench", "amp_bf16", "training", "accuracy", "cpu", 0, "static", 1, 0, "fail_net")
    assay("upstream", *arguments, "--python", fake_python)

    stem = tmp_path / "inductor_log/torchbench/amp_bf16/inductor_torchbench_amp_bf16_training_cpu_accuracy"
    assert statuses(stem.with_suffix(".csv")) == [("fail_net", "fail_accuracy")]
    for log in ("_card0.log", "_all.log"):
        assay("import", f"{stem}{log}", "--out", log)
        (case,) = assay.report(log)["cases"]
        assert (case["model"], case["dtype"], case["status"]) == ("fail_net", "amp_bf16", "fail_accuracy")


def test_the_device_is_found_when_none_is_named(assay, fake_python):
    flags = ("--accuracy", "--training", "--amp", "--inductor", "--only", "good_net", "--python", fake_python)
    assert assay("upstream", "huggingface", *flags, "--out", "run").stdout.split()[:2] == ["cpu", "train"]
    assert assay.report("run")["cases"][0]["dtype"] == "amp_bf16"


def test_refusals_are_one_line(assay):
    assert "--training --only" in assay.refuses(
        "upstream", "timm_models", "--accuracy", "--training--only", "x"
    )
    assert "speed" in assay.refuses("upstream", "timm_models", "--performance", "--inference")
    assert "timm_models" in assay.refuses("upstream", "tim_models", *FLAGS)
    assert "--rule" in assay("upstream", "--help").stdout
