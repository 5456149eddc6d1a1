"""Gives the norm layers of a random model statistics that fit its activations."""

import copy
from collections.abc import Callable
from typing import Any

import torch

from assay.ir.copying import Mover, map_tensors
from assay.models.recipe import Inputs

_FEWEST_SAMPLES = 16
# With activations centred on their kink, a deep random network amplifies every rounding error.
_NORM_BIAS = 0.5


def calibrate(module: torch.nn.Module, inputs: Callable[[], Inputs]) -> None:
    norms = _norms(module)
    if not norms:
        return
    for norm in norms.values():
        if getattr(norm, "bias", None) is not None:
            norm.bias.data += _NORM_BIAS
    for name, values in _measure(module, inputs()).items():
        module.get_buffer(name).copy_(values)


def _norms(module: torch.nn.Module) -> dict[str, Any]:
    return {n: part for n, part in module.named_modules() if getattr(part, "running_var", None) is not None}


def _measure(module: torch.nn.Module, inputs: Inputs) -> dict[str, torch.Tensor]:
    """One fp64 forward pass on the CPU, in which each norm layer is fitted just before it runs."""
    exact = copy.deepcopy(module).double().eval()
    norms = _norms(exact)
    for norm in norms.values():
        norm.register_forward_pre_hook(_fit)
    args, kwargs = map_tensors(Mover(dtype=torch.float64), inputs)
    with torch.no_grad():
        exact(*args, **kwargs)
    return {
        f"{name}.{buffer}": getattr(norm, buffer).float()
        for name, norm in norms.items()
        for buffer in ("running_mean", "running_var")
    }


def _fit(norm: Any, args: tuple[torch.Tensor, ...]) -> None:
    samples = args[0].transpose(0, 1).reshape(norm.running_var.numel(), -1)
    mean = samples.mean(1) * (samples.shape[1] >= _FEWEST_SAMPLES)
    variance = (samples - mean[:, None]).square().mean(1)
    # A channel that barely varies in this small batch must not get a huge gain.
    variance += samples.square().mean() / 4
    # Coarse rounding removes the last bits, in which one machine's fp64 sums differ from another's.
    norm.running_mean.copy_(mean.bfloat16())
    norm.running_var.copy_(variance.bfloat16())
