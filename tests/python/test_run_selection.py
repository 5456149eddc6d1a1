"""What `assay run` selects, what it passes to workers, and what it refuses."""

import os
import pty
import sys

import pytest
from supervision import timm


def keys(fake):
    return sorted(
        (case["key"]["model"], case["key"]["dtype"], case["key"]["mode"]) for case in fake.started()
    )


def test_the_matrix_runs_each_case_once_and_training_first(fake):
    fake("timm:a", "timm:a", "--dtype", "float32, AMP_BF16", "--mode", "all", "-j1", "--out", "run")
    assert keys(fake) == [("a", d, m) for d in ("amp_bf16", "float32") for m in ("inference", "training")]
    assert [case["key"]["mode"] for case in fake.started()][:2] == ["training", "training"]


def test_a_file_model_keeps_its_dtype_and_its_name_as_typed(fake):
    (fake.folder / "my model.py").write_text("")
    fake("./my model.py")
    assert keys(fake) == [("./my model.py", "as_built", "inference")]
    (run,) = (fake.folder / "assay-runs").iterdir()
    assert fake.statuses(run) == {"./my model.py": "pass"}


def test_a_suite_is_narrowed_by_patterns(fake):
    fake("--suite", "timm", "-k", "^RES2", "-k", "lcnet", "-x", "101")
    assert sorted(fake.started_models()) == ["lcnet_050", "res2net50_14w_8s", "res2next50"]


def test_a_list_file_replaces_its_suite(fake):
    (fake.folder / "list.txt").write_bytes(b"\xef\xbb\xbfone 128\r\n\r\ntwo,64\r\n")
    fake("--suite", "huggingface", "--list", "list.txt")
    assert sorted(fake.started_models()) == ["one", "two"]
    (fake.folder / "timm_models_list.txt").write_text("one\nunknown\n")
    assert "timm_models_list.txt:2: unknown model" in fake.refuses("--list", "timm_models_list.txt")


@pytest.mark.parametrize(
    ("size", "message"), [(4000, "unknown model"), (10**6, "4096"), (5 * 10**6, "4 MiB")]
)
def test_a_list_with_an_endless_line_gets_a_short_refusal(fake, size, message):
    (fake.folder / "list.txt").write_text("unknown" + "x" * size)
    refusal = fake.refuses("--suite", "timm", "--list", "list.txt")
    assert message in refusal and len(refusal) < 300


def test_a_suite_configuration_skips_cases_and_sets_tolerances(fake):
    config = fake.folder / "config"
    config.mkdir()
    (config / "timm_models_list.txt").write_text("kept 8\nleft_out 8\nunknown_here 8\n")
    (config / "timm_models.yaml").write_text("skip:\n  all: [left_out]\ntolerance:\n  even_higher: [kept]\n")
    fake("--suite", "timm", "--suite-config", config, "--mode", "training", "--out", "run")
    assert fake.statuses() == {"kept": "pass", "left_out": "skipped", "unknown_here": "skipped"}
    assert fake.started()[0]["settings"]["upstream_rule"]["tolerance"] == 8e-2


def test_failed_in_runs_only_the_failures(fake):
    fake(*timm("good", "fail", "segfault"), "--dtype", "bfloat16", "--out", "run", code=1)
    fake("--failed-in", "run", "-x", "seg", "--out", "again", code=1)
    assert [(c["model"], c["dtype"]) for c in fake.assay.report("again")["cases"]] == [("fail", "bfloat16")]


def test_an_expected_failure_exits_with_zero(fake):
    (fake.folder / "expected.csv").write_text("name,accuracy\nfail,fail_accuracy\ngood,pass\n")
    fake(*timm("fail", "good"), "--expect", "expected.csv", code=0)
    fake(*timm("fail", "fail_too"), "--expect", "expected.csv", code=1)


def test_flags_reach_the_worker(fake):
    flags = (
        "--optimizer adam -c a=1 -c b=2 --dynamic batch --tf32 --seeds 3 --checks kernels,ops --batch-size 2"
    )
    fake(*flags.split(), "--env", "MY_FLAG=a=b", "timm:a")
    (case,) = fake.started()
    expected = {"optimizer": "adam", "inductor_options": ["a=1", "b=2"], "dynamic": "batch", "tf32": True}
    expected |= {"seeds": 3, "checks": ["ops", "kernels"], "batch_size": 2}
    assert {name: case["settings"][name] for name in expected} == expected
    assert case["environment"]["MY_FLAG"] == "a=b"


def test_size_and_recipe_are_part_of_a_run(fake):
    flags = ("llm:fail", "--mode", "all", "--size", "small", "--out", "run")
    fake(*flags, "--quantize", "int4", code=1)
    (case,) = fake.started()  # the recipes are for inference
    assert (case["settings"]["size"], case["settings"]["quantize"]) == ("small", "int4")
    assert "--size small --quantize int4" in fake.assay("explain", "run", "llm:fail").stdout
    assert "quantize" in fake.refuses(*flags, "--quantize", "int8", "--resume")


def test_only_a_path_names_an_llms_folder(fake):
    (fake.folder / "gpt2").mkdir()
    fake("llm:gpt2", "llm:./gpt2", "llm:org/name")
    folders = {case["key"]["model"]: case["settings"]["model_file"] for case in fake.started()}
    assert folders == {"gpt2": "", "./gpt2": str(fake.folder / "gpt2"), "org/name": ""}


@pytest.mark.parametrize("table", ["suite,name,accuracy\nllm,fail,", "name,accuracy\nllm:fail,"])
def test_expectations_can_name_the_llm_suite(fake, table):
    (fake.folder / "expected.csv").write_text(table + "fail_accuracy\n")
    fake("llm:fail", "--expect", "expected.csv", code=0)
    fake("timm:fail", "--expect", "expected.csv", code=1)


def test_the_llm_suite_is_narrowed_like_any_other(fake):
    fake("--suite", "llm", "-k", "mamba")
    assert sorted(fake.started_models()) == ["mamba", "mamba2"]


def test_the_number_of_math_threads_does_not_follow_jobs(fake):
    fake(*timm("a", "b"), "-j1")
    fake(*timm("a", "b"), "-j16")
    assert len({case["environment"]["OMP_NUM_THREADS"] for case in fake.started()}) == 1


def test_cases_spread_over_the_chosen_devices_among_those_granted(fake):
    granted = {"FAKE_GPUS": "3", "CUDA_VISIBLE_DEVICES": "4,5,7"}
    fake(*timm("a", "b"), "-d", "cuda", "--device-index", "0,2", "-j2", env=granted)
    assert sorted(case["environment"]["CUDA_VISIBLE_DEVICES"] for case in fake.started()) == ["4", "7"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "nothing selected"),
        ("--suite timm -k nothing_is_called_this", "nothing selected"),
        ("--suite timm -k (", "not a regular expression"),
        ("timm:a --dtype bf16", "did you mean 'bfloat16'"),
        ("timm:a --mode train", "did you mean 'training'"),
        ("timm:a --checks kernel", "did you mean 'kernels'"),
        ("timm:a --dtpye float32", "did you mean '--dtype'"),
        ("tim:a", "did you mean 'timm'"),
        ("resnet18", "timm:resnet18"),
        ("timm:unknown", "did you mean 'known'"),
        ("llm:./missing", "no such model folder"),
        ("llm:a --size smal", "did you mean 'small'"),
        ("llm:a --quantize int3", "valid: int8, int8wo, int4, fp8, fp8wo"),
        ("llm:a --quantize int8 --mode training", "for inference"),
        ("missing.py", "no such model file"),
        ("timm:a --preload missing.py", "no such preload file"),
        ("timm:a --preload no_such_module", "No module named"),
        ("timm:a --python /no/such/python", "not a program"),
        ("timm:a --shard 0/4", "1 <= I <= N"),
        ("timm:a -j 0", "at least 1"),
        ("timm:a --timeout soon", "not a number"),
        ("timm:a --env NAME", "NAME=VALUE"),
        ("timm:a -d cuda --device-index 1", "1 visible cuda device"),
        ("timm:a --expect missing.csv", "missing.csv"),
        ("timm:a --executor slurm --sbatch=--export=ALL,HF_TOKEN=hunter", "with --env"),
        ("timm:a --dtype fp16", "did you mean 'float16'"),
        ("timm:a --mode eval", "did you mean 'inference'"),
        ("timm:a --training", "did you mean '--mode training'"),
        ("timm:a --bfloat16", "did you mean '--dtype bfloat16'"),
        ("--suite timm --dtype float32 bfloat16", "with commas"),
        ("timm:refuse", "a pretended mistake"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_no_run(fake, arguments, message):
    assert message in fake.refuses(*arguments.split(), "--out", "run")
    assert not (fake.folder / "run").exists()


def test_a_mistake_in_one_case_keeps_the_others(fake):
    assert "a pretended mistake" in fake.refuses(*timm("refuse", "a"), "--out", "run")
    assert fake.statuses() == {"refuse": "model_fail_to_load", "a": "pass"}


def test_an_existing_run_is_never_overwritten(fake):
    fake("timm:a", "--out", "run")
    assert "never overwritten" in fake.refuses("timm:b", "--out", "run")
    assert fake.statuses() == {"a": "pass"}


def test_a_python_without_pytorch_is_named(assay):
    python = assay.folder / "python"
    python.write_text(f'#!/bin/sh\nexec "{sys.executable}" -S -E "$@"\n')
    python.chmod(0o755)
    assert "has no PyTorch" in assay.refuses("run", "timm:resnet18", "--python", python)


def test_the_entry_point_helps(assay):
    assert "did you mean 'report'" in assay.refuses("reprot")
    assert "Examples:" in assay("run", "--help").stdout
    assert assay("help", "diff").stdout == assay("diff", "--help").stdout
    assert assay("--version").stdout.startswith("assay ")


def test_only_a_terminal_gets_a_live_line(fake):
    assert "\x1b" not in fake("timm:a").stdout
    ours, theirs = pty.openpty()
    with fake.start("timm:wait", stdout=theirs, env={"TERM": "xterm"}) as process:
        os.close(theirs)
        shown = b""
        while b"1 running: wait float32 (eager)\x1b[K" not in shown:
            shown += os.read(ours, 4096)
        (fake.folder / "release").touch()
    os.close(ours)
    assert process.returncode == 0
