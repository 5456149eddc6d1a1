"""The manual's commands. Those that can run here do; the rest must at least use real flags."""

import os
import re
import shlex
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

ROOT = Path(__file__).parents[2]
STORED_RUN = ROOT / "tests" / "fixtures" / "run_v1.sql"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text().replace("\\\n", " "), re.DOTALL | re.MULTILINE
    )


def pages_with(language):
    return pytest.mark.parametrize(
        "page", [page for page in PAGES if blocks(page, language)], ids=lambda page: page.name
    )


def without_numbers(text):
    return re.sub(r"\s+", " ", re.sub(r"\d[\d,.]*", "N", text)).strip()


@pages_with("console")
def test_sessions_print_what_the_page_shows(page, assay):
    for folder in ("examples", "faults", "tests"):
        (assay.folder / folder).symlink_to(ROOT / folder)
    for session in blocks(page, "console"):
        for entry in session.split("$ ")[1:]:
            command, *shown = entry.splitlines()
            _, *arguments = shlex.split(command.removeprefix("scripts/setup && "))
            printed = assay(
                *arguments, code=1 if "fail_accuracy" in entry and "run" in arguments else 0
            ).stdout
            for line in shown:
                assert without_numbers(line) in without_numbers(printed)


@pages_with("python")
def test_python_examples_run(page):
    for example in blocks(page, "python"):
        subprocess.run([sys.executable, "-c", example], check=True)


@pytest.mark.parametrize("page", ["triage", "reports", "diff", "compare", "upstream"])
def test_commands_on_a_readers_own_files_work(page, assay, fake_python):
    """They get stand-ins under the names that the page uses."""
    folder = assay.folder
    for run in ("RUN", "last-night", "tonight", "nightly/2026-08-01"):
        (folder / run).mkdir(parents=True)
        with closing(sqlite3.connect(folder / run / "run.sqlite")) as database:
            database.executescript(STORED_RUN.read_text().replace("small_net", "lcnet_050"))
    (folder / "ci_expected_accuracy").mkdir()
    (folder / "ci_expected_accuracy/timm.csv").write_text("name,float32,bfloat16\nlcnet_050,pass,pass\n")
    (folder / "bug-report.txt").write_text("timm bfloat16 training:\nlcnet_050 fail_accuracy\n")
    for name in ("kernel_output", "fp64_output", "compiled", "fp64", "eager"):
        np.save(folder / name, np.ones(3))
        save_file({"logits": np.ones(3)}, folder / f"{name}.safetensors")

    script = "".join(blocks(ROOT / "docs" / f"{page}.md", "sh"))
    variables = {
        "ASSAY_PYTHON": str(fake_python),
        "TORCHBENCH_ONLY_MODELS": "lcnet_050,dla102,dpn107,gernet_l",
    }
    for command in script.splitlines():
        done = subprocess.run(
            command, shell=True, cwd=folder, env=os.environ | variables, capture_output=True
        )
        assert done.returncode in (0, 1), f"{command}\n{done.stderr}"


@pages_with("sh")
def test_other_commands_use_real_flags(page, assay):
    for command, rest in re.findall(r"^assay (\w+)([^#\n]*)", "".join(blocks(page, "sh")), re.MULTILINE):
        if command == "upstream":
            continue  # it takes another program's flags
        known = set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", assay(command, "--help").stdout))
        own = shlex.split(rest.partition(" -- ")[0])
        assert {word.partition("=")[0] for word in own if re.match(r"--?[a-z]", word)} <= known, rest


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
