"""The manual's commands. Those after a `$` prompt are run; the rest must at least use real flags."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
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
