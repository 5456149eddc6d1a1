"""The Inductor options that a run's settings come to."""

import ast
from typing import Any

import torch
import torch._inductor.config

from assay._native import Settings
from assay.errors import BadRequest


def inductor_options(settings: Settings) -> dict[str, Any]:
    config = torch._inductor.config
    # Compiled code must draw eager's random numbers to be compared with it.
    options: dict[str, Any] = {
        "fallback_random": True,
        "freezing": settings.freezing,
        "triton.cudagraphs": settings.cudagraphs,
    }
    if settings.compile_mode:
        try:
            options |= torch._inductor.list_mode_options(settings.compile_mode)
        except RuntimeError as error:
            raise BadRequest(str(error)) from error
    if "autotune" not in settings.compile_mode and not any(
        "autotune" in o for o in settings.inductor_options
    ):
        # Choosing kernels by timing them would make the verdict depend on what else the machine is running.
        options |= {"deterministic": True, "triton.autotune_pointwise": False}
    known = config.get_config_copy() if settings.inductor_options else {}
    for option in settings.inductor_options:
        key, _, text = option.partition("=")
        BadRequest.require("Inductor option", [key], known)
        try:
            value = text if isinstance(known[key], str) else ast.literal_eval(text.capitalize())
        except (ValueError, SyntaxError):
            value = text
        if isinstance(known[key], int | float) and not isinstance(value, int | float):
            raise BadRequest(f"Inductor option {key} takes a {type(known[key]).__name__}, not '{text}'")
        options[key] = bool(value) if isinstance(known[key], bool) else value
    return options
