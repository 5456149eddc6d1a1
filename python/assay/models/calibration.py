"""Gives the norm layers of a random model statistics that fit its activations."""

import copy
import hashlib
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch

from assay.ir.copying import Mover, map_tensors
from assay.models.recipe import Inputs, library

_Statistics = dict[str, torch.Tensor]
_METHOD = 2  # part of the cache key: raise it when the statistics or the inputs change
_FEWEST_SAMPLES = 16
# With activations centred on their kink, a deep random network amplifies every rounding error.
_NORM_BIAS = 0.5


def calibrate(module: torch.nn.Module, inputs: Callable[[], Inputs], identity: Iterable[str]) -> None:
    """`identity` names all that the statistics depend on, apart from the module's layers and weights."""
    norms = _norms(module)
    if not norms:
        return
    for norm in norms.values():
        if getattr(norm, "bias", None) is not None:
            norm.bias.data += _NORM_BIAS
    folder = os.environ.get("ASSAY_CACHE_DIR")
    if folder:
        path = Path(folder, "calibration", f"{_key(module, identity)}.safetensors")
        statistics = _cached(path, lambda: _measure(module, inputs()))
    else:
        statistics = _measure(module, inputs())
    for name, values in statistics.items():
        module.get_buffer(name).copy_(values)


def _norms(module: torch.nn.Module) -> dict[str, Any]:
    return {n: part for n, part in module.named_modules() if getattr(part, "running_var", None) is not None}


def _key(module: torch.nn.Module, identity: Iterable[str]) -> str:
    samples = [(name, p.shape, p.flatten()[0].item()) for name, p in module.named_parameters() if p.numel()]
    return hashlib.sha256(repr((_METHOD, list(identity), module, samples)).encode()).hexdigest()[:32]


def _cached(path: Path, measure: Callable[[], _Statistics]) -> _Statistics:
    files = library("safetensors.torch")
    path.parent.mkdir(parents=True, exist_ok=True)
    # The cases of one model start together: the first measures while the others wait.
    with library("filelock").FileLock(path.with_suffix(".lock")):
        if not path.exists():
            partial = path.with_suffix(".partial")
            partial.write_bytes(files.save(measure()))
            partial.replace(path)
    statistics: _Statistics = files.load(path.read_bytes())
    return statistics


def _measure(module: torch.nn.Module, inputs: Inputs) -> _Statistics:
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
