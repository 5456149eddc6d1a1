"""One optimizer step as a plain function of tensors, which compiles once for every copy of a model."""

from typing import Any

import torch
from torch.optim.adam import adam
from torch.optim.sgd import sgd

Tensors = list[torch.Tensor]
# Upstream's rate, and otherwise PyTorch's defaults.
_COMMON: dict[str, Any] = {"lr": 0.01, "weight_decay": 0.0, "maximize": False, "foreach": True}


def sgd_step(parameters: Tensors, gradients: Tensors) -> None:
    sgd(
        parameters,
        gradients,
        [None] * len(parameters),
        momentum=0.0,
        dampening=0.0,
        nesterov=False,
        **_COMMON,
    )


def adam_state(parameters: Tensors) -> list[Tensors]:
    means, squares = ([torch.zeros_like(parameter) for parameter in parameters] for _ in range(2))
    return [means, squares, [torch.zeros((), device=parameter.device) for parameter in parameters]]


def adam_step(parameters: Tensors, gradients: Tensors, state: list[Tensors]) -> None:
    means, squares, steps = state
    adam(
        *(parameters, gradients, means, squares, [], steps),
        capturable=torch.compiler.is_compiling() or not steps[0].is_cpu,
        amsgrad=False,
        beta1=0.9,
        beta2=0.999,
        eps=1e-8,
        **_COMMON,
    )
