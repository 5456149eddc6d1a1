"""Assertions for test suites."""

from collections.abc import Callable
from typing import Any

from assay.api import Inputs, Verdict, check


def assert_sound(module: Callable[..., Any], inputs: Inputs, **options: Any) -> Verdict:
    """Fails, with the explanation, unless `assay.check(module, inputs, **options)` passes."""
    __tracebackhide__ = True
    verdict = check(module, inputs, **options)
    if not verdict:
        raise AssertionError(verdict.explanation)
    return verdict
