"""The stack's fingerprint: what it keys, what it refuses, and what it records."""

import os
import time

import pytest

MODEL = """
import pathlib, sys

def result(request):
    sys.path.append("elsewhere")
    import layers, vendor.lowering
    pathlib.Path("tuning.json").read_text()
    counter = pathlib.Path("counter.txt")
    counter.write_text(counter.read_text() + "1")
"""


@pytest.fixture
def stack(fake):
    """Arguments for a run whose stack is made of files in the test's folder."""
    files = {
        "torch/lib/kernels.so": "machine code",
        "fault.py": "import eager_sibling\nopen('gain.txt').close()\n",
        "gain.txt": "",
        "eager_sibling.py": "",
        "vendor/__init__.py": "",
        "vendor/lowering.py": "import os\nos.environ.get('GAIN')\n",
        "model.py": MODEL,
        "elsewhere/layers.py": "",
        "tuning.json": "",
        "counter.txt": "",
    }
    for name, text in files.items():
        (fake.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (fake.folder / name).write_text(text)
    torch = f"FAKE_TORCH_FOLDER={fake.folder / 'torch'}"
    return ["model.py", "--preload", "fault.py", "--preload", "vendor", "--env", torch]


def compile_caches(fake):
    return [case["environment"]["TORCHINDUCTOR_CACHE_DIR"] for case in fake.started()]


@pytest.mark.parametrize(
    ("changed", "named"),
    [
        ("torch/lib/kernels.so", "the files of torch"),
        ("fault.py", "preload.fault.py"),
        ("eager_sibling.py", "preload.fault.py"),
        ("gain.txt", "gain.txt"),
        ("vendor/lowering.py", "lowering.py"),
        ("model.py", "model_file.model.py"),
        ("elsewhere/layers.py", "layers.py"),
        ("tuning.json", "tuning.json"),
    ],
)
def test_a_run_cannot_resume_once_a_file_that_it_read_has_changed(fake, stack, changed, named):
    fake(*stack, "--out", "run")
    with open(fake.folder / changed, "a") as file:
        file.write("\n# changed")
    assert named in fake.refuses(*stack, "--resume", "--out", "run")
    fake(*stack)
    assert len(set(compile_caches(fake))) == (2 if changed.startswith("torch") else 1)


def test_only_a_variable_that_the_code_names_stops_a_resume(fake, stack):
    fake(*stack, "--out", "run")
    fake("--resume", *stack, "--out", "run", env={"UNRELATED": "1"})
    assert "lowering.py, or a variable" in fake.refuses("--resume", *stack, "--out", "run", env={"GAIN": "2"})


def test_runs_that_read_different_files_are_not_one_stack(fake, stack):
    fake(*stack, "--out", "first")
    (fake.folder / "elsewhere/layers.py").write_text("raise ValueError")
    fake(*stack, "--out", "second", code=1)
    assert "same stack" not in fake.assay("history", "first", "second").stdout
    assert "layers.py differs" in fake.assay.refuses("merge", "first", "second", "--out", "merged")


def test_an_unchanged_stack_keeps_its_cache_and_never_uses_pytorchs_own(fake, stack):
    fake(*stack, "-j1", env={"TORCHINDUCTOR_CACHE_DIR": "/plain"})
    (fake.folder / "unrelated.py").write_text("")
    fake(*stack, "-j2", "--launcher", "spawn", "--dtype", "float16")
    (cache,) = set(compile_caches(fake))
    assert cache.startswith(str(fake.folder / "cache"))


def test_a_cold_cache_is_discarded(fake):
    fake("timm:a", "--cold")
    assert not os.path.exists(os.path.dirname(compile_caches(fake)[0]))
    assert not (fake.folder / "cache").exists()


def test_caches_of_old_stacks_are_pruned(fake):
    stacks = fake.folder / "cache" / "assay" / "stacks"
    for days in range(1, 8):
        (stacks / f"old{days}").mkdir(parents=True)
        os.utime(stacks / f"old{days}", (time.time() - days * 86400,) * 2)
    fake("timm:a")
    assert sorted(path.name for path in stacks.glob("old*")) == ["old1", "old2", "old3", "old4"]


@pytest.mark.parametrize(
    ("arguments", "env", "message"),
    [
        (["--tf32"], {}, "tf32 was false and is true"),
        (["--mode", "all"], {}, "a different selection"),
        ([], {"FAKE_TORCH_VERSION": "9.9"}, "torch was 0.0 and is 9.9"),
        ([], {"ATEN_CPU_CAPABILITY": "avx2"}, "env.ATEN_CPU_CAPABILITY"),
    ],
)
def test_resume_refuses_to_mix(fake, arguments, env, message):
    fake("timm:a", "--out", "run")
    assert message in fake.refuses("timm:a", *arguments, "--resume", "--out", "run", env=env)


def test_no_secret_reaches_the_run_folder(fake):
    inherited = {
        "HF_TOKEN": "hunter-one",
        "TRITON_REDIS_PASSWORD": "hunter-two",
        "TORCHINDUCTOR_REMOTE": "redis://me:hunter-three@cache",
        "ONEDNN_MAX_CPU_ISA": "AVX2",
    }
    given = ["--env", "LICENCE=hunter-four", "--env=OTHER=hunter-five"]
    output = fake("timm:leak", *given, "--out", "run", env=inherited, code=1).stdout
    stored = b"".join(path.read_bytes() for path in (fake.folder / "run").rglob("*") if path.is_file())
    assert b"hunter" not in stored + output.encode()
    assert "<HF_TOKEN>" in fake.log("leak")
    environment = fake.assay.report("run")["environment"]
    assert environment["env.ONEDNN_MAX_CPU_ISA"] == "AVX2"
    assert environment["env.LICENCE"].startswith("<withheld:")

    assert "--env LICENCE=VALUE" in fake.refuses("--resume", "--out", "run", env=inherited)
    fake("--resume", *given[:2], "--out", "run", env=inherited | {"OTHER": "hunter-five"}, code=1)


PRINTS_SECRETS = """
import json, os, shlex, urllib.parse

def result(request):
    forms = [str, repr, ascii, json.dumps, lambda text: json.dumps(text, ensure_ascii=False)]
    forms += [lambda text: repr(os.fsencode(text)), lambda text: repr(text + chr(34))]
    secrets = [value for name, value in os.environ.items() if name.endswith("_PASSWORD")]
    texts = [outer(inner(secret)) for secret in secrets for inner in forms for outer in forms]
    texts += [form(secret) for secret in secrets for form in (shlex.quote, urllib.parse.quote)]
    print(*texts, sep="\\n")
    return {"status": "fail_to_run", "error": " ".join(texts)}
"""


def test_no_escaped_form_of_a_secret_reaches_the_run_folder(fake):
    awkward = ["\n", "\r\n", "\\", "'", '"', "'\"", "\t\b\x1b\x7f", "é", "é\xa0", "密", "\U0001f511", "%/ "]
    secrets = {f"N{number}_PASSWORD": f"zq{middle}zq{middle}zq" for number, middle in enumerate(awkward)}
    (fake.folder / "prints.py").write_text(PRINTS_SECRETS)
    output = fake("prints.py", "--out", "run", env=secrets, code=1).stdout
    stored = b"".join(path.read_bytes() for path in (fake.folder / "run").rglob("*") if path.is_file())
    assert b"zq" not in stored + output.encode()
    assert all(f"<{name}>" in fake.log("prints_py") for name in secrets)


def test_env_prints_what_a_run_records(fake):
    fake("timm:a", "--out", "run")
    cache = {"XDG_CACHE_HOME": str(fake.folder / "cache")}
    now = fake.assay("env", "--python", fake.python, env=cache).stdout
    assert now == fake.assay("env", "run").stdout
    assert {"os", "cpu", "compiler", "torch"} <= {line.split()[0] for line in now.splitlines()}
