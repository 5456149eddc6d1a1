"""What is asked for, and how a suite describes a model without building it."""

import difflib
import importlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from types import ModuleType
from typing import Any, Protocol

import torch

from assay._native import CaseRequest
from assay.errors import BadRequest
from assay.models.draws import Draws
from assay.subject import Drive, call_once

Inputs = tuple[tuple[Any, ...], dict[str, Any]]

# Under autocast the weights stay in float32.
_STORED_AS = {
    "as_built": None,
    "float32": torch.float32,
    "float16": torch.float16,
    "bfloat16": torch.bfloat16,
    "amp_bf16": torch.float32,
    "amp_fp16": torch.float32,
}


@dataclass(frozen=True)
class Request:
    """The fields of a `CaseRequest` that shape the model."""

    suite: str
    model: str
    dtype: str = "as_built"
    mode: str = "inference"
    device: str = "cpu"
    batch_size: int = 0
    weights: str = "pretrained"
    model_file: str = ""
    torchbench_dir: str = ""
    size: str = ""
    quantize: str = ""
    channels_last: bool = False
    eval_mode: bool = False
    train_mode: bool = False
    optimizer: str = ""
    loss: str = ""
    export_mode: str = ""
    compile_mode: str = ""
    cudagraphs: bool = False
    preloads: Iterable[str] = ()

    @classmethod
    def of(cls, request: CaseRequest) -> "Request":
        def value_of(name: str) -> Any:
            return getattr(request.key if hasattr(request.key, name) else request.settings, name)

        return cls(**{field.name: value_of(field.name) for field in fields(cls)})

    @property
    def training(self) -> bool:
        return self.mode == "training"

    @property
    def trains_in_place(self) -> bool:
        """Only upstream's step changes the model's own parameters. Assay's optimizer works on copies."""
        return self.training and bool(self.optimizer) and self.loss == "upstream"

    @property
    def stored_dtype(self) -> torch.dtype | None:
        return _STORED_AS[spelling(self.dtype, _STORED_AS, "dtype")]


@dataclass
class Recipe:
    """One model of a suite. Making a recipe is cheap; its callables do the work."""

    build: Callable[[], torch.nn.Module]
    inputs: Callable[[Draws, int], Inputs]
    loss: Callable[[Any], torch.Tensor]
    batch_size: int
    # Set where the suite uses pretrained weights. It raises when they cannot be had.
    pretrained: Callable[[], torch.nn.Module] | None = None
    # Where `inputs` depends on the mode: those that both modes calibrate on.
    calibration_inputs: Callable[[Draws, int], Inputs] | None = None
    trains_in_eval_mode: bool = False
    fixed_batch: bool = False
    own_weights: bool = False  # `build` gives the final weights
    placed_weights: str = ""  # their kind, where `build` gives them on the device and in their dtypes
    drive: Drive = call_once
    notes: tuple[str, ...] = ()


class Suite(Protocol):
    """What each module in `suites` offers."""

    def names(self, torchbench_dir: str) -> list[str]: ...

    def recipe(self, request: Request) -> Recipe: ...


def spelling(name: str, known: Iterable[str], what: str) -> str:
    """The known name that `name` means, whatever its letter case."""
    known = list(known)
    if name in known:
        return name
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    if name.lower() in by_lower_case:
        return by_lower_case[name.lower()]
    raise unknown(name, known, what)


def unknown(name: str, known: Iterable[str], what: str) -> BadRequest:
    nearest = difflib.get_close_matches(name, known, n=1)
    return BadRequest(f"unknown {what} '{name}'" + (f"; did you mean '{nearest[0]}'?" if nearest else ""))


def library(name: str) -> ModuleType:
    """Imports a model library, which the user's environment may lack."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        raise BadRequest(f"this model needs the Python package '{name}', which is not installed") from error
