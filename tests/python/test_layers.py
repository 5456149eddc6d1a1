"""The architecture's rules, checked on the source."""

import ast
import pkgutil
import re
from pathlib import Path

import pytest
import torch

import assay
from assay import _native, semantics
from assay.semantics import departures, draws, factorisations, numpy_formulas, second_opinions

PACKAGE = Path(assay.__file__).parent
FILES = sorted(PACKAGE.rglob("*.py"))
# Lowest first. Each may import only from its own line and those before it.
LAYERS = [
    {"_native", "errors", "subject"},
    {"ir"},
    {"semantics"},
    {"adapter"},
    {"audit"},
    {"models", "repro"},
    {"worker", "api", "testing", "__init__"},
]
LEVELS = {name: level for level, names in enumerate(LAYERS) for name in names}


def part_of(file):
    return file.relative_to(PACKAGE).parts[0].removesuffix(".py")


def imported_parts(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            paths = [f"{prefix}{alias.name}".split(".") for alias in node.names]
            yield from (path[1] for path in paths if path[0] == "assay" and len(path) > 1)


def test_each_layer_imports_only_from_those_below():
    upward = [
        (str(file.relative_to(PACKAGE)), part)
        for file in FILES
        for part in imported_parts(file)
        if LEVELS[part] > LEVELS[part_of(file)] and file.name != "__main__.py"
    ]
    assert not upward


def test_the_audit_tests_no_op_by_name():
    by_name = re.compile(r"\baten\.|\bprims\.|torch\.ops\.|\.(?:name|label|plain_name) *(?:[=!]=|in [({\[])")
    assert not [str(file) for file in FILES if part_of(file) == "audit" and by_name.search(file.read_text())]


@pytest.mark.parametrize("op", ["mylib.rms_norm", "mylib.sort", "mylib.mm"])
def test_a_custom_op_does_not_get_the_row_of_its_namesake(op):
    row = _native.row_of(op, False)
    assert (row.role, row.reference, row.second_opinion) == (_native.Role.COMPOSED, "", "")


def test_every_function_that_a_row_names_exists():
    opinions = {"", "none", "numpy", *second_opinions.CONVOLUTIONS}
    for op in _native.listed_ops():
        row = _native.row_of(op, False)
        assert row.reference in {"", *semantics.REFERENCES}, op
        assert row.draws in {"", *draws.FAMILIES}, op
        assert row.in_steps in {"", *second_opinions.IN_STEPS}, op
        assert row.validity in {"", *factorisations.VALIDITIES}, op
        assert row.differentiates in {"", *departures.DEPARTURES}, op
        assert row.second_opinion in opinions, op
        assert row.second_opinion != "numpy" or row.plain_name in numpy_formulas.FOR_WHOLE_NUMBERS, op


@pytest.mark.skipif(torch.__version__ < "2.13", reason="some ops are newer")
def test_every_row_of_aten_is_of_a_real_op():
    pkgutil.resolve_name("torch._inductor.lowering")  # which defines some
    names = [op.removeprefix("aten.") for op in _native.listed_ops() if op.startswith("aten.")]
    assert not [name for name in names if not any(hasattr(torch.ops.aten, name + end) for end in ("", "_"))]
