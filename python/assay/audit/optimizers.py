"""Optimizer steps as plain functions of tensors, which compile once for every copy of a model."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch.optim.adam import adam
from torch.optim.sgd import sgd

Tensors = list[torch.Tensor]
# Upstream's rate, and otherwise PyTorch's defaults.
_COMMON: dict[str, Any] = {"lr": 0.01, "weight_decay": 0.0, "maximize": False, "foreach": True}


class Optimizer:
    """One group of parameters. `adam_form` is `adam_step` itself, or its compiled form."""

    def __init__(self, name: str, parameters: Tensors, adam_form: Callable[..., None]) -> None:
        self._name = name
        self._parameters = parameters
        self._adam_form = adam_form
        self._state: list[Tensors] = []

    @torch.no_grad()
    def step(self, gradients: Tensors) -> None:
        parameters = self._parameters
        if self._name == "sgd":
            momenta: list[torch.Tensor | None] = [None] * len(parameters)
            sgd(parameters, gradients, momenta, momentum=0.0, dampening=0.0, nesterov=False, **_COMMON)
            return
        if not self._state:
            self._state = [[torch.zeros_like(parameter) for parameter in parameters] for _ in range(2)]
            self._state.append([torch.zeros((), device=parameter.device) for parameter in parameters])
        self._adam_form(parameters, gradients, *self._state)


def adam_step(
    parameters: Tensors, gradients: Tensors, means: Tensors, squares: Tensors, steps: Tensors
) -> None:
    adam(
        *(parameters, gradients, means, squares, [], steps),
        capturable=torch.compiler.is_compiling() or not steps[0].is_cpu,
        amsgrad=False,
        beta1=0.9,
        beta2=0.999,
        eps=1e-8,
        **_COMMON,
    )


def repeating_groups(parameters: dict[str, torch.Tensor]) -> list[list[str]]:
    """Splits the parameters into groups whose graphs, between them, hold each layout only once.

    Layouts that are equally frequent share their groups, which are then alike and need one compilation.
    """
    by_layout = defaultdict(list)
    for name, parameter in parameters.items():
        by_layout[parameter.shape, parameter.stride(), parameter.dtype, parameter.device].append(name)
    by_frequency = defaultdict(list)
    for names in by_layout.values():
        by_frequency[len(names)].append(names)
    return [list(group) for layouts in by_frequency.values() for group in zip(*layouts, strict=True)]
