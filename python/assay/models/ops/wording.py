"""A sample's call, in one line."""

from typing import Any

import torch

from assay._native import Arrangement, Filling
from assay.ir.dtypes import dtype_name
from assay.models.ops.calls import Call

_LONGEST = 300


def traits(arrangement: Arrangement | None, filling: Filling | None = None) -> str:
    unusual = [x for x in (arrangement, filling) if x not in (Arrangement.CONTIGUOUS, Filling.ORDINARY)]
    return "".join(f" {trait.name.lower().replace('_', '-')}" for trait in unusual if trait is not None)


def call_in_words(name: str, call: Call) -> str:
    def show(value: Any) -> str:
        if isinstance(value, torch.Tensor):
            return f"{dtype_name(value.dtype)}{list(value.shape)}{call.traits.get(id(value), '')}"
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(show, value))}]"
        return str(getattr(value, "__name__", None) or repr(value))

    arguments = ", ".join([*map(show, call.args), *(f"{key}={show(x)}" for key, x in call.kwargs.items())])
    return f"{name}({arguments if len(arguments) <= _LONGEST else arguments[:_LONGEST] + '...'})"
