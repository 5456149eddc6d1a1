"""--executor slurm, against real Slurm."""

import signal
import time

import pytest
import slurm_cluster
from supervision import timm, wait_until

pytestmark = pytest.mark.skipif(not slurm_cluster.can_start(), reason="needs root, Slurm and munge")

SLURM = ["--executor", "slurm", "-j1", "--out", "run"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with slurm_cluster.running(tmp_path_factory.mktemp("slurm")) as variables:
        yield variables


def queued(cluster):
    return slurm_cluster.ask(cluster, "squeue", "--noheader", "--array", "--format=%i")


def test_a_job_killed_midway_is_resubmitted_for_the_rest(fake, cluster):
    models = ["a", "b", "fail", "wait"]  # the second shard gets b, then wait
    with fake.start(*timm(*models), *SLURM, "--shards=2", "--env", "PIN=hunter-two", env=cluster) as process:
        wait_until(lambda: "wait" in fake.started_models(), "the second shard waits")
        (task,) = [job for job in queued(cluster) if job.endswith("_2")]
        slurm_cluster.ask(cluster, "scancel", "--full", "--signal=KILL", task)
        wait_until(lambda: fake.started_models().count("wait") == 2, "it is resubmitted")
        (fake.folder / "release").touch()
        output, errors = process.communicate()
    assert process.returncode == 1, errors
    assert "Shard 2/2 was lost with 1 case to go, and is resubmitted" in output
    assert fake.statuses() == dict.fromkeys(models, "pass") | {"fail": "fail_accuracy"}
    assert sorted(fake.started_models()) == [*models, "wait"]
    assert len(list(fake.folder.glob("run/shards/*/run.sqlite"))) == 3
    assert "the kernel" in fake.assay("explain", "run", "timm:fail").stdout
    assert {case["environment"]["PIN"] for case in fake.started()} == {"hunter-two"}
    assert not any(b"hunter" in path.read_bytes() for path in fake.folder.glob("run/**/*") if path.is_file())


def test_ctrl_c_cancels_the_jobs_and_the_run_resumes(fake, cluster):
    filters = {"SQUEUE_NAMES": "other", "SQUEUE_PARTITION": "other", "SCANCEL_NAME": "other"}
    with fake.start(*timm("a", "wait"), *SLURM, "--shards", "1", env=cluster | filters) as process:
        wait_until(lambda: "wait" in fake.started_models(), "it waits")
        time.sleep(1.5)  # until it has asked squeue
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130
    wait_until(lambda: not queued(cluster), "the queue is empty")
    assert fake.statuses() == {"a": "pass", "wait": "not_run"}
    (fake.folder / "release").touch()
    fake("--resume", "--out", "run", env=cluster)
    assert fake.started_models() == ["a", "wait", "wait"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["timm:unknown"], "did you mean 'known'"),
        (["timm:a", "--sbatch=--partition=none"], "invalid partition"),
    ],
)
def test_bad_input_that_only_the_cluster_can_see_gets_one_line(fake, cluster, arguments, message):
    assert message in fake.refuses(*arguments, *SLURM, env=cluster)
    assert not (fake.folder / "run").exists()
