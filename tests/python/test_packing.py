"""Samples that share a build of their kernels still get their own verdicts."""

import shlex

# Every sample is an ordinary call, and the compiler goes wrong in another way for each of four.
TROUBLE = """
import os, torch
from torch._inductor import codecache
from torch._inductor.codegen.cpp import CppOverrides
from assay.models.ops.samples import OpSamples
from assay.subject import Calling, Instance, Sample, Subject

torch._inductor.config.cpp.simdlen = 1
current = None

def sample(samples, seed, number):
    global current
    current, module = number, Calling(lambda x: x.sin())
    inputs = lambda seed: Instance(module, (torch.linspace(0, 1, 5 + number),), {})
    return Sample(Subject(inputs, torch.mean), f"{5 + number} elements")

def sin(x):
    if current == 3:
        raise RuntimeError("no lowering today")
    if current == 4:
        os.abort()
    return {1: f"std::cos({x})", 2: f"undeclared({x})"}.get(current, f"std::sin({x})")

def load(types, source, plain=codecache.CppPythonBindingsCodeCache.load_pybinding):
    print("building", source.count('extern "C"'), "kernels")
    return plain(types, source)

OpSamples.__call__, CppOverrides.sin = sample, staticmethod(sin)
codecache.CppPythonBindingsCodeCache.load_pybinding = load
"""


def run(assay, *arguments, out):
    (assay.folder / "trouble.py").write_text(TROUBLE)
    printed = assay("run", *arguments, "--out", out, code=1).stdout
    (case,) = assay.report(out)["cases"]
    return printed, case, (assay.folder / out / case["log"]).read_text()


def test_one_build_serves_every_sample_and_a_finding_runs_again_alone(assay):
    selection = ("op:sin", "--checks", "all", "--preload", "trouble.py", "--sample", "0,1,5,6,7")
    printed, case, log = run(assay, *selection, out="run")
    assert log.count("building") == 1 and "building 5 kernels" in log
    assert case["coverage"]["kernels"] == {"judged": 5, "total": 5}
    (finding,) = case["findings"]
    assert (finding["sample"], finding["stage"], finding["bad_calls"]) == (1, "kernel", 1)

    (line,) = [line for line in printed.splitlines() if line.startswith("re-run")]
    _, alone, _ = run(assay, *shlex.split(line)[3:], out="again")
    assert alone["counters"]["samples"] == 1
    assert alone["findings"][0]["score"] == finding["score"]


def test_a_sample_that_breaks_the_compiler_costs_only_itself(assay):
    selection = ("op:sin", "--checks", "all", "--preload", "trouble.py", "--sample", "0,2,3,4,1")
    _, case, _ = run(assay, *selection, out="run")
    counters, notes = case["counters"], "\n".join(case["notes"])
    assert (counters["samples"], counters["samples_failed"], counters["samples_lost"]) == (2, 2, 1)
    assert [finding["sample"] for finding in case["findings"]] == [1]
    assert "--sample 2 raises InductorError: CppCompileError" in notes
    assert "--sample 3 raises InductorError: RuntimeError: no lowering today" in notes
    assert "--sample 4 runs it alone" in notes
