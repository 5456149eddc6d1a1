"""`assay exec`, on programs that know nothing of Assay."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).parents[1] / "programs"
ONE_THREAD = {"OMP_NUM_THREADS": "1"}

WRONG_WHEN_LARGE = """
import torch
genuine, library = torch.library.get_kernel("aten::silu", "CPU"), torch.library.Library("aten", "IMPL")
def silu(keys, x):
    y = genuine.call_boxed(keys, x)
    return y.clamp(max=50) if x.dtype == torch.float32 else y
library.impl("silu", silu, "CPU", with_keyset=True)
"""
GROWING = """
import os, signal
from torch._inductor import compile_fx  # which imports Dynamo before it is whole itself
import torch
model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.SiLU())
for step in range(300):
    model(torch.ones(4, 8) * (1000 if step == 280 else 1))
    x = torch.ones(3).half().mul_(20 if step == 290 else 1).exp_()
    x - x
os.kill(os.getpid(), signal.SIGKILL)
"""
COUNTING_SIGNALS = """
import signal, sys, time
heard = []
signal.signal(signal.SIGUSR1, lambda *_: heard.append(1))
signal.signal(signal.SIGINT, lambda *_: print(len(heard)) or sys.exit(0))
print("ready", flush=True)
time.sleep(60)
"""


def only_case(assay, run="run"):
    (case,) = assay.report(run)["cases"]
    return case


def test_a_training_script_passes_and_notices_nothing(assay, tmp_path):
    command = [sys.executable, PROGRAMS / "training.py", "--out", "[a,b]", "--", ""]
    (tmp_path / "input").write_text("typed\n")
    with open(tmp_path / "input") as first, open(tmp_path / "input") as second:
        plain = subprocess.check_output(command, stdin=first, text=True, env=os.environ | ONE_THREAD)
        audited = assay("exec", "--out", "run", "--", *command, stdin=second, env=ONE_THREAD)
    assert audited.stdout == plain
    assert "typed 36 " in plain
    case = only_case(assay)
    assert (case["status"], case["mode"], case["unchecked"]) == ("pass", "training", [])
    in_worker, in_thread = case["sampling"]["aten.erf"], case["sampling"]["aten.sinh"]
    assert 1 < in_worker["judged"] < in_worker["calls"] == 48
    assert in_thread == {"calls": 1, "judged": 1, "distinct": 1}
    assert "Sampling chose" in audited.stderr


def test_a_late_fault_and_the_first_overflow_outlast_a_kill(assay, tmp_path):
    (tmp_path / "fault.py").write_text(WRONG_WHEN_LARGE)
    (tmp_path / "grow.py").write_text(GROWING)
    assay("exec", "--out", "run", "--preload", "fault.py", "--", sys.executable, "grow.py", code=1)
    case = only_case(assay)
    assert case["status"] == "fail_accuracy"
    assert "signal 9" in case["error"]
    assert {item["reason"] for item in case["unchecked"]} <= {"cut_short"}
    (finding,) = case["findings"]
    where = [finding[name] for name in ("ops", "module", "source", "call", "rank")]
    assert where == [["aten.silu"], "1", "grow.py:7", 281, None]
    assert (tmp_path / "run" / case["evidence_dir"] / finding["evidence"] / "inputs.safetensors").exists()
    infinity, nan = case["notes"][:2]
    assert "aten.exp_ at grow.py:8" in infinity
    assert "4.85e+08, which does not fit float16" in infinity
    assert "aten.sub at grow.py:9" in nan
    assert "In fp64 it is NaN too" in nan
    assert "call 281" in assay("explain", "run", finding["cause"]).stdout


def test_ranks_merge_and_a_dropped_one_is_named(assay, tmp_path):
    command = [sys.executable, PROGRAMS / "ranks.py", tmp_path / "store"]
    refusals = assay("exec", "--out", "run", "--", *command, code=1, env=ONE_THREAD).stdout
    assert refusals.count("DistributedDataParallel is distributed") == 2
    assert refusals.count("it calls c10d.allreduce_") == 2
    case = only_case(assay)
    assert (case["error"], case["unchecked"]) == (None, [])
    found = sorted((f["rank"], f["ops"], f["output"]["shape"]) for f in case["findings"])
    assert found == [(0, ["c10d.allreduce_"], [7]), (1, ["c10d.allreduce_"], [7])]
    assert {"c10d._reduce_scatter_base_", "c10d.recv_"} <= case["sampling"].keys()


def test_a_command_that_runs_no_op_does_not_pass(assay, tmp_path):
    assay("exec", "--out", "run", "--", "true", code=1)
    case = only_case(assay)
    assert (case["status"], case["unchecked"][0]["reason"]) == ("inconclusive", "no_results")
    assay("exec", "--out", "again", "--", "true", code=1)
    assay("diff", "run", "again")


def test_a_failing_command_fails_unless_that_is_expected(assay, tmp_path):
    assay("exec", "--out", "run", "--", "false", code=1)
    assert only_case(assay)["error"] == "the command exited with code 1"
    (tmp_path / "expected.csv").write_text("name,accuracy\nfalse,fail_to_run\n")
    assay("exec", "--expect", "expected.csv", "--", "false")


def test_the_programs_own_sitecustomize_and_path_are_kept(assay, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('own')")
    command, env = [sys.executable, "-c", "import sys; print(sys.path)"], {"PYTHONPATH": str(tmp_path)}
    plain = subprocess.check_output(command, text=True, env=os.environ | env)
    assert assay("exec", "--", *command, env=env, code=1).stdout == plain
    assert plain.startswith("own")


def test_a_secret_in_the_command_is_not_recorded(assay):
    assay("exec", "--out", "run", "--", "true", "hunter2hunter2", env={"HF_TOKEN": "hunter2hunter2"}, code=1)
    assert only_case(assay)["model"] == "true '<HF_TOKEN>'"


def test_each_signal_reaches_the_command_once(assay):
    command = ["exec", "--", sys.executable, "-c", COUNTING_SIGNALS]
    with assay.start(*command, start_new_session=True) as process:
        process.stdout.readline()
        for send in os.kill, os.killpg:
            send(process.pid, signal.SIGUSR1)
            time.sleep(0.5)
        process.send_signal(signal.SIGINT)
        assert (process.communicate(timeout=60)[0], process.returncode) == ("2\n", 130)


def test_the_command_ends_with_assay_and_leaves_a_run(assay):
    with assay.start("exec", "--out", "run", "--", sys.executable, "-c", COUNTING_SIGNALS) as process:
        process.stdout.readline()
        process.kill()
        process.communicate(timeout=30)  # until nothing holds its output open
    assert only_case(assay)["status"] == "infra_error"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "give the command after --"),
        (["python", "train.py"], "give the command after --"),
        (["--", "no-such-program"], "'no-such-program' is not a program"),
        (["--checks", "opps", "--", "true"], "did you mean"),
        (["--preload", "absent.py", "--", "true"], "absent.py"),
        (["--preload", "absent", "--", sys.executable, "-c", "import torch"], "cannot import the preload"),
    ],
)
def test_bad_usage_is_refused_and_leaves_no_run(assay, tmp_path, arguments, words):
    assert words in assay.refuses("exec", "--out", "run", *arguments)
    assert not (tmp_path / "run").exists()
