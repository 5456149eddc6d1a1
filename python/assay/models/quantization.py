"""--quantize: torchao's recipes, applied to the linear layers of a placed model."""

import importlib
import importlib.util
from typing import Any

import torch

from assay.errors import BadRequest, describe
from assay.models.recipe import Request

_INT4_GROUP = 32  # the smallest that the kernels take, which fits the most layers


def torchao() -> Any:
    if importlib.util.find_spec("torchao") is None:
        raise BadRequest("--quantize needs torchao, which is not installed: pip install torchao")
    try:
        return importlib.import_module("torchao.quantization")
    except Exception as error:
        why = describe(error).splitlines()[0]
        raise BadRequest(f"--quantize needs a torchao that suits this PyTorch: {why}") from error


def quantize(module: torch.nn.Module, request: Request) -> str:
    """Returns a note that says how much of the model that changed."""
    layers = [part for part in module.modules() if isinstance(part, torch.nn.Linear)]
    before = [layer.weight for layer in layers]
    if layers:
        recipe = _recipe(request.quantize, torch.device(request.device).type, before[0].dtype)
        recipe.set_inductor_config = False  # or it changes the compiler's options, and allows TF32
        try:
            torchao().quantize_(module, recipe)
        except (AssertionError, NotImplementedError) as error:  # how torchao refuses a device or a dtype
            why = " ".join(str(error).split())
            raise BadRequest(
                f"torchao cannot apply {request.quantize} to {request.model} here: {why}"
            ) from error
    changed = sum(type(layer.weight) is not type(old) for layer, old in zip(layers, before, strict=True))
    if not changed:
        raise BadRequest(f"{request.model} has no linear layer that --quantize {request.quantize} can take")
    return f"torchao's {request.quantize} recipe quantised {changed} of {len(layers)} linear layers."


def _recipe(name: str, device: str, dtype: torch.dtype) -> Any:
    ao = torchao()
    match name, device:
        case "int8", _:
            return ao.Int8DynamicActivationInt8WeightConfig()
        case "int8wo", _:
            return ao.Int8WeightOnlyConfig()
        case "fp8", _:
            scales = ao.PerRow() if dtype == torch.bfloat16 else ao.PerTensor()
            return ao.Float8DynamicActivationFloat8WeightConfig(granularity=scales)
        case "fp8wo", _:
            return ao.Float8WeightOnlyConfig()
        case "int4", "cpu":
            prototype = importlib.import_module("torchao.prototype.quantization.int4")
            return prototype.PrototypeInt4WeightOnlyConfig(_INT4_GROUP)
        case "int4", _:  # the packings whose kernels are in PyTorch itself
            packing = "tile_packed_to_4d" if device == "cuda" else "plain_int32"
            return ao.Int4WeightOnlyConfig(_INT4_GROUP, int4_packing_format=packing)
    raise BadRequest(f"unknown recipe for --quantize '{name}'")
