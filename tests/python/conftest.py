"""Fixtures for tests that go through the real `assay` command."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from supervision import FakeRuns


class Assay:
    """Runs the command in a test's own folder."""

    def __init__(self, folder):
        self.folder = folder
        self.program = shutil.which("assay")
        assert self.program, "assay is not on PATH"

    def start(self, *arguments, env=None, **options):
        defaults = {"cwd": self.folder, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [self.program, *map(str, arguments)]
        environment = os.environ | (env or {})
        return subprocess.Popen(command, env=environment, text=True, errors="replace", **defaults | options)

    def __call__(self, *arguments, code=0, **options):
        """Waits for the command and checks its exit code, unless `code` is None."""
        with self.start(*arguments, **options) as process:
            try:
                stdout, stderr = process.communicate(timeout=900)
            finally:
                process.kill()
        assert code in (None, process.returncode), f"exit code {process.returncode}\n{stdout}\n{stderr}"
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def refuses(self, *arguments, **options):
        """Checks that the command exits with code 2 and one line, and returns that line."""
        (line,) = self(*arguments, code=2, **options).stderr.splitlines()
        return line

    def report(self, run):
        return json.loads(self("report", run, "--format", "json").stdout)


@pytest.fixture
def assay(tmp_path):
    return Assay(tmp_path)


@pytest.fixture(scope="session")
def fake_python(tmp_path_factory):
    """A program for --python that needs no PyTorch. See fake_worker.py for what its cases do."""
    folder = tmp_path_factory.mktemp("fake")
    program = folder / "python"
    worker = Path(__file__).with_name("fake_worker.py")
    program.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, "-S", str(worker)])} "$@"\n')
    program.chmod(0o755)
    return program


@pytest.fixture
def fake(assay, fake_python):
    return FakeRuns(assay, fake_python)
