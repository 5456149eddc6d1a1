"""Turns a request into the program under test. No model library is imported until a model needs it."""

import importlib
from typing import cast

from assay._native import CaseRequest
from assay.errors import BadRequest
from assay.models import files, generated, suite_subject
from assay.models.caller import from_callable
from assay.models.ops import names as op_names
from assay.models.recipe import Inputs, Request, Suite
from assay.subject import Subject

__all__ = ["from_callable", "inputs", "is_known", "libraries", "llm_problem", "load", "names"]

_LIBRARIES = {
    "timm": ["timm"],
    "torchbench": ["torchvision", "timm"],
    "huggingface": ["transformers", "transformers.modeling_utils"],
    "llm": ["assay.models.suites.llm", "transformers", "transformers.modeling_utils"],
}


def load(request: CaseRequest) -> Subject:
    wanted = Request.of(request)
    if wanted.suite == "file":
        return files.load(wanted)
    if wanted.suite == "fuzz":
        return generated.load(wanted)
    return suite_subject.load(_suite(wanted.suite).recipe(wanted), wanted)


def inputs(request: CaseRequest, seed: int, batch_size: int) -> Inputs | None:
    """`(args, kwargs)` at another batch size, or None when the model has only one."""
    wanted = Request.of(request)
    if wanted.suite == "file":
        return files.inputs(wanted, seed, batch_size)
    if wanted.suite == "fuzz":
        return None
    recipe = _suite(wanted.suite).recipe(wanted)
    return None if recipe.fixed_batch else suite_subject.inputs(recipe, wanted, seed, batch_size)


def names(suite: str, torchbench_dir: str = "") -> list[str]:
    """Every valid model name of a suite."""
    return [] if suite == "file" else sorted(set(_suite(suite).names(torchbench_dir)))


def is_known(suite: str, name: str, torchbench_dir: str = "") -> bool:
    """Whether `load` accepts the name. Builds nothing, and does not run a model file."""
    if suite == "file":
        return files.is_known(name)
    if suite == "fuzz":
        return True  # the planner has generated it
    if suite == "ops":
        return not op_names.problem_with(name)
    if suite == "llm":
        return not llm_problem(name)
    return name.lower() in {known.lower() for known in _suite(suite).names(torchbench_dir)}


def llm_problem(name: str) -> str:
    """Why `load` refuses llm:NAME, in one line. Empty if it does not."""
    return str(importlib.import_module(f"{__name__}.suites.llm").problem_with(name))


def libraries(suite: str) -> list[str]:
    """The modules that a fork server should import once for all cases of a suite."""
    return list(_LIBRARIES.get(suite, []))


def _suite(name: str) -> Suite:
    if name not in _LIBRARIES:
        raise BadRequest(f"unknown suite '{name}'; choose from {', '.join(_LIBRARIES)}")
    return cast(Suite, importlib.import_module(f"{__name__}.suites.{name}"))
