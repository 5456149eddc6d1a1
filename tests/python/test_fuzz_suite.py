"""The fuzz suite, through the real command."""

import itertools
import re

import pytest

from assay import _native

FUZZ = ("--suite", "fuzz", "-j1")
# The compiler gets one kind of statement wrong, and ends its process on another.
FAULTS = """
import os, torch
from torch._inductor import lowering
rev, cumsum = torch.ops.prims.rev.default, torch.ops.aten.cumsum.default
lowering.lowerings[rev] = lambda x, dims, plain=lowering.lowerings[rev]: lowering.square(plain(x, dims))
lowering.lowerings[cumsum] = lambda *args, **kwargs: os.abort()
"""


def statements_of(source):
    return re.findall(r"^ {8}(?!return)(.*)", source[: source.index("def tensor")], re.MULTILINE)


def piece_with(pattern, statements):
    """The name of what is left of a program with a float32 statement of that form, and those after it."""
    for number in itertools.count():
        source = _native.fuzz_source(str(number))
        lines = statements_of(source)
        is_plain = "--mode inference`" in source and not re.search(r"nan,|(?m:^    t\d)", source)
        begins_so = re.fullmatch(rf"t\d+ = {pattern}  # torch.float32 .*", lines[0])
        if is_plain and begins_so and not re.search("flip|cumsum|pad|break", "".join(lines[1:statements])):
            return "-".join(map(str, [number, *range(statements, len(lines))]))
    return None


def test_a_wrong_program_is_reduced_and_a_crash_costs_no_other_its_verdict(assay):
    (assay.folder / "faults.py").write_text(FAULTS)
    wrong, crashing = piece_with(r"x0\.flip.*", 3), piece_with(r"x0\.cumsum.*", 1)
    sound = [piece_with(r"x0 \* x1", 1), piece_with(r"x0\.abs\(\)", 1)]
    names = [f"fuzz:{name}" for name in (sound[0], crashing, wrong, sound[1])]
    assay("run", *names, "--preload", "faults.py", "-j1", "--out", "run", code=1)
    cases = {case["model"]: case for case in assay.report("run")["cases"]}
    assert [case["status"] for case in cases.values()] == ["pass", "infra_error", "fail_accuracy", "pass"]
    assert not any(cases[name]["log"] for name in sound)  # which only a process of its own gives

    folder = assay.folder / "run" / cases[wrong]["evidence_dir"]
    assert (folder / "program.py").read_text() == _native.fuzz_source(wrong)
    (reduced,) = folder.glob("reduced-*.py")
    (statement,) = statements_of(reduced.read_text())
    assert ".flip(" in statement and cases[wrong]["findings"][0]["variation"] == "flip"
    assert (assay.folder / "run" / cases[crashing]["evidence_dir"] / "program.py").exists()


def test_programs_are_counted_from_the_seed_and_have_their_own_mode(fake):
    fake(*FUZZ, "--programs", 6, "--seed", 40, "--out", "run")
    assert list(fake.cases()) == [str(number) for number in range(40, 46)]
    assert {case["settings"]["seed"] for case in fake.started()} == {0}
    fake(*FUZZ, "--programs", 4, "--mode", "training", "--out", "trained")
    assert [case["mode"] for case in fake.cases("trained").values()] == ["training"] * 4


def test_shards_with_a_time_budget_go_on_to_different_programs_and_merge(fake):
    for shard in (1, 2):
        fake(*FUZZ, "--programs", 2, "--minutes", 0.03, "--shard", f"{shard}/2", "--out", shard)
    first, second = fake.cases("1"), fake.cases("2")
    assert min(len(first), len(second)) > 1 and not first.keys() & second.keys()
    fake.assay("merge", 1, 2, "--out", "run")
    assert fake.statuses() == dict.fromkeys(first | second, "pass")

    fake.assay("run", "--resume", "--out", 1, "--minutes", 0.001)
    assert fake.cases("1").keys() == first.keys()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fuzz:abc", "names no program"),
        ("fuzz:07", "names no program"),
        ("fuzz:7-99", "has the statements 0 to"),
        ("fuzz:7 --dtype float16", "its own dtypes"),
        ("timm:a --programs 3", "need --suite fuzz"),
        ("--suite fuzz --minutes 1 -k 3", "neither -k nor -x"),
        ("--suite fuzz --programs 0", "at least 1"),
    ],
)
def test_bad_input_is_named(fake, arguments, message):
    assert message in fake.refuses(*arguments.split())
