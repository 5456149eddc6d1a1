"""--shard and `assay merge`."""

import shutil

import pytest
from supervision import timm

MATRIX = [*timm("a", "b", "fail"), "--mode", "all"]


@pytest.fixture
def shards(fake):
    for index in (1, 2, 3):
        fake(*MATRIX, "--shard", f"{index}/3", "--out", f"shard{index}", code=None)
    return ["shard1", "shard2", "shard3"]


def outcomes(report):
    return sorted((case["model"], case["mode"], case["status"]) for case in report["cases"])


def test_merged_shards_equal_one_run_and_stand_alone(fake, shards):
    assert len(fake.started()) == 6
    fake.assay("merge", *shards, "--out", "merged")
    for shard in shards:
        shutil.rmtree(fake.folder / shard)
    fake(*MATRIX, "--out", "whole", code=1)
    assert outcomes(fake.assay.report("merged")) == outcomes(fake.assay.report("whole"))
    assert len(list(fake.folder.glob("merged/logs/*.log"))) == 6
    assert "the kernel" in fake.assay("explain", "merged", "timm:fail").stdout


def test_missing_duplicated_and_mismatched_shards_are_named(fake, shards):
    def refusal(*runs):
        message = fake.assay.refuses("merge", *runs, "--out", "merged")
        assert not (fake.folder / "merged").exists()
        return message

    assert "missing shard 2/3" in refusal("shard1", "shard3")
    assert "duplicated shard" in refusal(*shards, "shard2")
    odd_ones = [
        (["--shard", "3/4"], {}, "parts of 3 and of 4"),
        (["--shard", "3/3", "timm:c"], {}, "different selections"),
        (["--shard", "3/3", "--tf32"], {}, "tf32"),
        (["--shard", "3/3"], {"FAKE_TORCH_VERSION": "9.9"}, "torch was 0.0 and is 9.9"),
    ]
    for number, (arguments, env, message) in enumerate(odd_ones):
        fake(*MATRIX, *arguments, "--out", f"odd{number}", env=env, code=None)
        assert message in refusal("shard1", "shard2", f"odd{number}")


def test_a_missing_shard_can_be_recorded_as_not_run(fake, shards):
    fake.assay("merge", "shard1", "shard3", "--allow-missing", "--out", "merged")
    statuses = [status for *_, status in outcomes(fake.assay.report("merged"))]
    assert len(statuses) == 6
    assert statuses.count("not_run") == len(fake.assay.report("shard2")["cases"])


def test_more_shards_than_cases_still_merge(fake):
    for index in (1, 2):
        fake("timm:a", "--shard", f"{index}/2", "--out", f"shard{index}")
    fake.assay("merge", "shard1", "shard2", "--out", "run")
    assert fake.statuses() == {"a": "pass"}


def test_separate_runs_merge_unless_they_share_a_case(fake):
    for run, model in {"first": "a", "second": "b", "third": "a"}.items():
        fake(f"timm:{model}", "--out", run)
    assert "duplicated case" in fake.assay.refuses("merge", "first", "third", "--out", "run")
    fake.assay("merge", "first", "second", "--out", "run")
    assert fake.statuses() == {"a": "pass", "b": "pass"}


def test_a_merged_run_lists_each_machines_value(fake):
    for threads in ("16", "1"):
        fake(f"timm:net{threads}", "--out", threads, env={"OMP_NUM_THREADS": threads})
    fake.assay("merge", "16", "1", "--out", "run")
    assert fake.assay.report("run")["environment"]["env.OMP_NUM_THREADS"] == "1; 16"
