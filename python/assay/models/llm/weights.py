"""Builds a language model on its device, with a checkpoint's weights or with random ones."""

import copy
import math
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from assay.errors import BadRequest
from assay.models import downloads, random_weights
from assay.models.draws import Draws
from assay.models.recipe import library

_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
# Only this many values of a matrix are drawn on the host. It is prime, so that no row repeats another.
_PERIOD = 262139


def _construct(config: Any, dtype: torch.dtype) -> torch.nn.Module:
    # Unlike a cast afterwards, this leaves rotary frequencies in float32, as `from_pretrained` does.
    auto = library("transformers").AutoModelForCausalLM
    module: torch.nn.Module = auto.from_config(config, dtype=dtype, trust_remote_code=False)
    return module


def outline(config: Any) -> torch.nn.Module:
    """The model with no memory behind it."""
    with torch.device("meta"):
        return _construct(copy.deepcopy(config), torch.float32)


def count_parameters(config: Any) -> int:
    return sum(parameter.numel() for parameter in outline(config).parameters())


def random(config: Any, dtype: torch.dtype, device: str) -> torch.nn.Module:
    draws = Draws("rates")

    def rand(*size: Any, **options: Any) -> torch.Tensor:  # the time steps of state-space layers
        tensor = torch.empty(*size, **options)
        return tensor.copy_(draws.integers(tensor.shape, 256) / 256)

    def construct() -> torch.nn.Module:
        with torch.device(device), mock.patch.object(torch, "rand", rand):
            module = _construct(config, dtype)
        with torch.no_grad():
            for name, parameter in module.named_parameters():
                if parameter.dim() > 1 and "bias" not in name and _is_unset(parameter):
                    _draw(name, parameter, _fan_in(module.get_submodule(name.rpartition(".")[0]), parameter))
        return module

    return random_weights.build(construct, wake=True)


def _is_unset(parameter: torch.Tensor) -> bool:
    """Marked as left to chance, or all zeros, as some routers begin."""
    return bool(parameter.numel() and (parameter.isnan().any() or not parameter.any()))


def _fan_in(owner: torch.nn.Module, parameter: torch.Tensor) -> int:
    if isinstance(owner, torch.nn.Conv1d):
        return parameter[0].numel()
    is_transposed = getattr(owner, "is_transposed", False) or isinstance(
        owner, library("transformers").Conv1D
    )
    return parameter.shape[-2 if is_transposed else -1]


def _draw(name: str, parameter: torch.Tensor, fan_in: int) -> None:
    """The scale keeps activations near 1 at any width, so that attention and routers have favourites."""
    count = parameter.numel()
    period = Draws(name).uniform((min(count, _PERIOD),), 1 / math.sqrt(fan_in)).to(parameter.dtype)
    values = period.to(parameter.device).repeat(math.ceil(count / _PERIOD))
    parameter.copy_(values[:count].view(parameter.shape))


def why_unavailable(checkpoint: str) -> str:
    """Empty if the checkpoint's weights are at hand, or can be downloaded."""
    if Path(checkpoint).is_absolute():
        return "" if any(Path(checkpoint, file).is_file() for file in _FILES) else "the folder has none"
    try:
        downloads.require_hub_file(checkpoint, *_FILES)
    except Exception as error:
        return type(error).__name__  # not the message, which may quote a proxy's address and password
    return ""


def pretrained(checkpoint: str, config: Any, dtype: torch.dtype, device: str) -> torch.nn.Module:
    if getattr(config, "quantization_config", None):  # its loader may fetch kernels from the hub
        raise BadRequest(
            f"{checkpoint} is stored quantised: give --weights random, or the original and --quantize"
        )
    loaded, report = library("transformers").AutoModelForCausalLM.from_pretrained(
        checkpoint, config=config, dtype=dtype, trust_remote_code=False, output_loading_info=True
    )
    if missing := sorted(report["missing_keys"]):
        raise BadRequest(f"{checkpoint} is not a whole causal language model: it has no {missing[0]}")
    module: torch.nn.Module = loaded.to(device)
    return module
