"""Helpers for tests that run cases on the fake worker."""

import contextlib
import json
import time
from pathlib import Path


class FakeRuns:
    """`assay run` on the fake worker, with caches and a trace in the test's own folder."""

    def __init__(self, assay, python):
        self.assay = assay
        self.folder = assay.folder
        self.python = python

    def _with(self, method, arguments, env=None, **options):
        env = {"FAKE_TRACE": str(self.folder / "trace"), "XDG_CACHE_HOME": str(self.folder / "cache")} | (
            env or {}
        )
        return method("run", "--python", self.python, *arguments, env=env, **options)

    def __call__(self, *arguments, **options):
        return self._with(self.assay, arguments, **options)

    def start(self, *arguments, **options):
        return self._with(self.assay.start, arguments, **options)

    def refuses(self, *arguments, **options):
        return self._with(self.assay.refuses, arguments, **options)

    def started(self):
        """The request and environment of each case that has started, in order."""
        trace = self.folder / "trace"
        lines = trace.read_text().split("\n")[:-1] if trace.exists() else []
        return [json.loads(line) for line in lines]

    def started_models(self):
        return [case["key"]["model"] for case in self.started()]

    def cases(self, run="run"):
        return {case["model"]: case for case in self.assay.report(run)["cases"]}

    def statuses(self, run="run"):
        return {model: case["status"] for model, case in self.cases(run).items()}

    def log(self, model, run="run"):
        (file,) = (self.folder / run / "logs").glob(f"*-{model}-*.log")
        return file.read_text(errors="replace")

    def processes(self):
        """The live processes that these runs started, however distantly."""
        mark = f"FAKE_TRACE={self.folder / 'trace'}\0".encode()
        found = []
        for environ in Path("/proc").glob("[0-9]*/environ"):
            with contextlib.suppress(OSError):
                if mark in environ.read_bytes():
                    found.append(int(environ.parent.name))
        return found

    def assert_nothing_left(self):
        wait_until(lambda: not self.processes(), "every process has ended")


def wait_until(condition, what, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"timed out waiting until {what}"
        time.sleep(0.02)


def timm(*names):
    return [f"timm:{name}" for name in names]
