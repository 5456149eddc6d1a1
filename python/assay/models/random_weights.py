"""Random weights at the scale that each library chose, but drawn by Assay.

While a model is built, random initialisers only mark their tensor with NaN and note their deviation.
Each marked tensor is then drawn once, from a stream named after it. So the weights depend neither on
the machine nor on the order and method of the library's initialisers.
"""

import math
from collections.abc import Callable
from typing import Any
from unittest import mock

import numpy as np
import torch

from assay.adapter.numerics import seed_libraries
from assay.models.draws import Draws
from assay.models.placement import named_tensors

_USUAL_DEVIATION = 0.02
_DEAD = 1e-3  # gains and deviations below this switch a branch off


class _Marks:
    """Stands in for the tensor methods that initialisers use."""

    def __init__(self) -> None:
        # By address. Holding the storage keeps its address from being reused.
        self._deviations: dict[int, tuple[torch.UntypedStorage, float]] = {}

    def deviation(self, tensor: torch.Tensor) -> float:
        entry = self._deviations.get(tensor.untyped_storage().data_ptr())
        return entry[1] if entry else _USUAL_DEVIATION

    def methods(self) -> dict[str, Any]:
        multiply, divide = torch.Tensor.mul_, torch.Tensor.div_

        def normal_(tensor: torch.Tensor, mean: float = 0, std: float = 1, **_: Any) -> torch.Tensor:
            return tensor.fill_(mean) if mean else self._note(tensor.fill_(math.nan), std)

        def uniform_(tensor: torch.Tensor, low: float = 0, to: float = 1, **named: Any) -> torch.Tensor:
            low = named.get("from", low)
            centred = abs(low + to) < 1e-6 * (to - low)
            return normal_(tensor, 0 if centred else (low + to) / 2, (to - low) / math.sqrt(12))

        def erfinv_(tensor: torch.Tensor) -> torch.Tensor:  # how truncated normals are made
            return self._note(tensor, math.sqrt(0.5))

        def mul_(tensor: torch.Tensor, by: Any) -> torch.Tensor:
            return multiply(self._scale(tensor, by, 1), by)

        def div_(tensor: torch.Tensor, by: Any, **named: Any) -> torch.Tensor:
            return divide(self._scale(tensor, by, -1), by, **named)

        return {method.__name__: method for method in (normal_, uniform_, erfinv_, mul_, div_)}

    def _note(self, tensor: torch.Tensor, deviation: float) -> torch.Tensor:
        storage = tensor.untyped_storage()
        self._deviations[storage.data_ptr()] = storage, deviation
        return tensor

    def _scale(self, tensor: torch.Tensor, by: Any, power: int) -> torch.Tensor:
        if isinstance(by, int | float) and by:
            self._note(tensor, self.deviation(tensor) * abs(by) ** power)
        return tensor


def build(construct: Callable[[], torch.nn.Module], wake: bool) -> torch.nn.Module:
    """Runs `construct`, and draws whatever it left to chance. `wake` also varies constant parameters."""
    marks = _Marks()
    seed_libraries(0)  # for the rare initialiser that draws in some other way

    def unset(*size: Any, generator: Any = None, **options: Any) -> torch.Tensor:
        return torch.empty(*size, **options).fill_(math.nan)

    with mock.patch.multiple(torch.Tensor, **marks.methods()), mock.patch.object(torch, "randn", unset):
        module = construct()
    with torch.no_grad():
        for name, tensor in named_tensors(module):
            if tensor.is_floating_point() and tensor.numel() and not tensor.is_meta:
                _finish(name, tensor, marks.deviation(tensor), wake)
    return module


def _finish(name: str, tensor: torch.Tensor, deviation: float, wake: bool) -> None:
    low, high = (float(bound) for bound in tensor.aminmax())
    if math.isnan(low):
        # Rounding hides the last bits, in which two ways to reach one deviation differ.
        deviation = float(np.float32(deviation)) if deviation >= _DEAD else _USUAL_DEVIATION
        torch.where(
            tensor.isnan(), Draws(name).uniform(tensor.shape, deviation).to(tensor), tensor, out=tensor
        )
    elif wake and low == high and isinstance(tensor, torch.nn.Parameter):
        # A zero gain hides its whole branch, and a constant hides a kernel that reads the wrong channel.
        is_gain = tensor.numel() == max(tensor.shape, default=1) and "bias" not in name
        centre = 0.2 if is_gain and abs(low) < _DEAD else low
        tensor.copy_(Draws(name).uniform(tensor.shape, abs(centre) / 10 or _USUAL_DEVIATION) + centre)
