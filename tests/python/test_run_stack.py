"""The stack's fingerprint: what it keys, what it refuses, and what it records."""

import os
import time

import pytest


@pytest.fixture
def stack(fake):
    """Arguments for a run whose stack is made of files in the test's folder."""
    files = {
        "torch/lib/kernels.so": "machine code",
        "fault.py": "import eager_sibling\nopen('gain.txt').close()\ndef later():\n    import lazy_sibling\n",
        "gain.txt": "",
        "eager_sibling.py": "",
        "lazy_sibling.py": "",
        "vendor/__init__.py": "",
        "vendor/lowering.py": "",
        "model.py": "def build():\n    import layers\n",
        "layers.py": "",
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
        ("lazy_sibling.py", "preload.fault.py"),
        ("gain.txt", "preload.fault.py"),
        ("vendor/lowering.py", "preload.vendor"),
        ("layers.py", "model_file.model.py"),
    ],
)
def test_a_changed_file_gets_a_new_cache_and_cannot_resume(fake, stack, changed, named):
    fake(*stack, "--out", "run")
    with open(fake.folder / changed, "a") as file:
        file.write("\n# changed")
    assert named in fake.refuses(*stack, "--resume", "--out", "run")
    fake(*stack)
    assert len(set(compile_caches(fake))) == 2


def test_a_variable_that_a_preload_reads_is_part_of_the_stack(fake):
    (fake.folder / "fault.py").write_text("import os\ndef lowering():\n    return os.environ.get('GAIN')\n")
    for env in ({}, {"UNRELATED": "1"}, {"GAIN": "2"}):
        fake("timm:a", "--preload", "fault.py", env=env)
    plain, unrelated, changed = compile_caches(fake)
    assert plain == unrelated != changed


def test_an_unchanged_stack_keeps_its_cache_and_never_uses_pytorchs_own(fake, stack):
    fake(*stack, "-j1", env={"TORCHINDUCTOR_CACHE_DIR": "/plain"})
    (fake.folder / "unrelated.py").write_text("")
    fake(*stack, "-j2", "--launcher", "spawn", "--dtype", "float16")
    (cache,) = set(compile_caches(fake))
    assert cache.startswith(str(fake.folder / "cache"))


def test_a_cold_cache_is_discarded(fake):
    fake("timm:a", "--cold")
    assert not os.path.exists(fake.started()[0]["environment"]["ASSAY_CACHE_DIR"])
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


def test_env_prints_what_a_run_records(fake):
    fake("timm:a", "--out", "run")
    cache = {"XDG_CACHE_HOME": str(fake.folder / "cache")}
    now = fake.assay("env", "--python", fake.python, env=cache).stdout
    assert now == fake.assay("env", "run").stdout
    assert {"os", "cpu", "compiler", "torch"} <= {line.split()[0] for line in now.splitlines()}
