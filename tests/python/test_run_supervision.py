"""Whatever a worker does, and whatever is done to Assay, no result is lost and no process is left."""

import random
import resource
import signal
import subprocess
import time

import pytest
from supervision import timm, wait_until

LAUNCHERS = pytest.mark.parametrize("launcher", ["fork", "spawn"])


@LAUNCHERS
def test_a_bad_worker_costs_only_its_own_case(fake, launcher):
    expected = dict.fromkeys(["segfault", "exit", "raise", "garbage"], "infra_error")
    expected |= {"daemon": "pass", "good": "pass", "fail": "fail_accuracy", "oom_always": "OOM"}
    fake(*timm(*expected), "--launcher", launcher, "-j3", "--out", "run", code=1)
    assert fake.statuses() == expected
    assert all(f"[assay: {status}" in fake.log(model) for model, status in expected.items())
    assert "signal 11" in fake.log("segfault")
    assert "ZeroDivisionError" in fake.log("raise")
    fake.assert_nothing_left()


@LAUNCHERS
def test_a_hang_times_out_and_its_log_says_where(fake, launcher):
    fake("timm:hang", "--launcher", launcher, "--timeout", "2", "--out", "run", code=1)
    assert fake.statuses() == {"hang": "timeout"}
    assert "in the eager phase" in fake.log("hang")
    assert "in hang_with_child" in fake.log("hang")
    fake.assert_nothing_left()


def test_a_flood_keeps_its_head_and_tail(fake):
    fake("timm:flood", "--out", "run")
    log = fake.log("flood")
    assert len(log) < 2 << 20
    assert log.index("first words") < log.index("bytes left out") < log.index("last words")


def test_no_case_inherits_what_another_did_to_its_process(fake):
    (fake.folder / "poison.py").write_text("import sys\ndef result(_): sys.poisoned = True")
    (fake.folder / "next.py").write_text("import sys\ndef result(_): assert not hasattr(sys, 'poisoned')")
    fake("poison.py", "next.py", "-j1")
    assert fake.started_models() == ["poison.py", "next.py"]


def test_a_dead_fork_server_is_replaced(fake):
    fake(*timm("parricide", "a", "b"), "-j1", "--out", "run")
    assert set(fake.statuses().values()) == {"pass"}
    fake.assert_nothing_left()


def test_a_preload_that_crashes_fails_each_case(fake):
    (fake.folder / "crash.py").write_text("import os; os.abort()")
    fake(*timm("a", "b"), "--preload", "crash.py", "--out", "run", code=1)
    assert fake.statuses() == {"a": "infra_error", "b": "infra_error"}


@pytest.mark.parametrize("model", ["oom_once", "oom_once_killed"])
def test_a_case_short_of_memory_beside_others_is_retried_alone(fake, model):
    fake(*timm(model, "a", "b", "c"), "-j2", "--out", "run")
    assert fake.started_models().count(model) == 2
    assert fake.started_models()[-1] == model


def test_a_case_short_of_memory_alone_is_not_retried(fake):
    fake(*timm("oom_once", "a"), "-j1", "--out", "run", code=1)
    assert fake.statuses() == {"oom_once": "OOM", "a": "pass"}


@LAUNCHERS
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_stopping_assay_ends_workers_and_their_children(fake, launcher, stop):
    with fake.start(*timm("a", "hang"), "--launcher", launcher, "-j1", "--out", "run") as process:
        wait_until(lambda: "hang" in fake.started_models() and "hanging" in fake.log("hang"), "it hangs")
        process.send_signal(stop)
    assert process.returncode == (-stop if stop == signal.SIGKILL else 130)
    fake.assert_nothing_left()
    assert fake.statuses() == {"a": "pass", "hang": "not_run"}


def test_a_scheduler_that_reaches_a_worker_before_assay_causes_no_crash(fake):
    with fake.start("timm:terminated", "--out", "run") as process:
        wait_until(fake.started, "it starts")
        time.sleep(0.3)
        process.terminate()
    assert fake.statuses() == {"terminated": "not_run"}
    fake("--resume", "--out", "run", code=1)
    assert fake.statuses() == {"terminated": "infra_error"}


def test_resume_runs_just_the_rest_and_admits_one_writer(fake):
    with fake.start(*timm("a", "wait", "b"), "-j1", "--out", "run") as process:
        wait_until(lambda: "wait" in fake.started_models(), "it waits")
        assert "another `assay run`" in fake.refuses("--resume", "--out", "run")
        process.send_signal(signal.SIGINT)
    (fake.folder / "release").touch()
    fake("--resume", "--out", "run")
    assert fake.started_models() == ["a", "wait", "wait", "b"]
    assert set(fake.statuses().values()) == {"pass"}


def test_fifty_kills_at_random_moments_lose_nothing(fake):
    models = [f"slow{number}" for number in range(12)]
    arguments = [*timm(*models), "-j3", "--resume", "--out"]
    began = time.monotonic()
    fake(*arguments, "timed")
    span = time.monotonic() - began
    moments = random.Random(0)
    for trial in range(10):
        run, finished = f"run{trial}", set()
        for kill in range(6):
            (fake.folder / "trace").write_text("")
            with fake.start(*arguments, run, stderr=subprocess.STDOUT) as process:
                if kill < 5:
                    time.sleep(moments.uniform(0, span * 0.7))
                    process.kill()
                output = process.stdout.read()
            assert process.returncode in (0, -signal.SIGKILL), output
            fake.assert_nothing_left()
            assert not finished & set(fake.started_models())
            finished |= {model for model in models if f"s  timm:{model} " in output}
        assert fake.statuses(run) == dict.fromkeys(models, "pass")


def file_size_limit(size):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


@pytest.mark.parametrize("culprit", ["log", "store"])
def test_a_full_disk_stops_the_run_and_it_resumes(fake, culprit):
    (fake.folder / "large.py").write_text(
        "def result(_): return {'status': 'pass', 'notes': ['x' * 400_000]}"
    )
    (fake.folder / "a.py").write_text("")
    models = timm("a", "flood") if culprit == "log" else ["a.py", "large.py"]
    assert "--resume" in fake.refuses(*models, "-j1", "--out", "run", preexec_fn=file_size_limit(300_000))
    fake.assert_nothing_left()
    assert list(fake.statuses().values()) == ["pass", "not_run"]
    fake("--resume", "--out", "run")
    assert list(fake.statuses().values()) == ["pass", "pass"]


def test_a_disk_that_is_full_from_the_start_leaves_nothing_in_the_way(fake):
    arguments = ["timm:a", "--resume", "--out", "run"]
    fake.refuses(*arguments, preexec_fn=file_size_limit(2000))
    fake(*arguments)
    assert fake.statuses() == {"a": "pass"}


@pytest.mark.parametrize("model", ["disk_full", "disk_full_in_a_check"])
def test_a_failure_for_want_of_disk_space_is_no_result(fake, model):
    assert "disk is full" in fake.refuses(*timm(model, "a"), "-j1", "--out", "run")
    assert fake.statuses() == {model: "not_run", "a": "pass"}


def test_a_merge_that_fills_the_disk_loses_no_case(fake):
    fake("timm:a", "--out", "first")
    fake("timm:flood", "--out", "second")
    limit = file_size_limit(300_000)
    fake.assay("merge", "first", "second", "--out", "run", preexec_fn=limit, code=-signal.SIGXFSZ)
    assert fake.statuses() == {"a": "pass", "flood": "not_run"}


def test_no_command_succeeds_without_its_output(fake):
    fake("timm:a", "--out", "run")
    commands = ["diff run run", "history run", "explain run", "report run", "env run", "merge run --out copy"]
    with open("/dev/full", "w") as full:
        for command in [*commands, "--version"]:
            assert "standard output" in fake.assay.refuses(*command.split(), stdout=full)
        assert "standard output" in fake.refuses("timm:a", "--out", "unseen", stdout=full)
    assert fake.statuses("unseen") == {"a": "pass"}
