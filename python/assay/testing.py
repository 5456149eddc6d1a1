"""Assertions for test suites."""

from typing import Any

import torch

from assay.api import Inputs, Verdict, check


def assert_sound(module: torch.nn.Module, inputs: Inputs, **options: Any) -> Verdict:
    """Fails, with the explanation, unless `assay.check(module, inputs, **options)` passes."""
    __tracebackhide__ = True
    verdict = check(module, inputs, **options)
    if not verdict:
        raise AssertionError(verdict.explanation)
    return verdict
