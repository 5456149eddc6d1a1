"""A record of the values that one run computed, by which two forms of a program can be matched op by op."""

from collections.abc import Sequence

import torch

from assay import _native
from assay.audit.locator import Locator
from assay.ir.fragment import Place
from assay.ir.op import Op

_GOLDEN_RATIO = 0.6180339887498949


def _fingerprint(tensor: torch.Tensor) -> torch.Tensor:
    """A checksum that depends on the elements' order but not on their layout, and their total magnitude."""
    if tensor.device.type not in ("cpu", "cuda"):
        tensor = tensor.cpu()
    if tensor.is_complex():
        tensor = torch.view_as_real(tensor.resolve_conj())
    values = tensor.double().flatten()
    # Negative zero, NaN and infinity each count as a value of their own.
    values = torch.where((values == 0) & values.signbit(), -1e-3, values).nan_to_num_(3, 5, -5)
    weights = (
        torch.arange(values.numel(), dtype=torch.float64, device=values.device).mul_(_GOLDEN_RATIO).frac_()
    )
    return torch.stack([values @ weights, values.abs().sum()])


class Tracer:
    def __init__(self, locator: Locator) -> None:
        self._locator = locator
        self._values: list[tuple[str, list[int], int, torch.Tensor]] = []
        self._views: list[str] = []
        self.within: Op | None = None  # a fused op, which answers for the ops of its eager form
        self.places: list[tuple[Place, bool]] = []

    def _label(self, op: Op) -> str:
        node = self._locator.node
        if self.within:
            return self.within.label
        return node.origin or node.label if node else op.label

    def record_view(self, op: Op, view: torch.Tensor) -> None:
        self._views.append(f"{self._label(op)} {view.shape} {view.stride()} {view.storage_offset()}")

    def record(self, op: Op, parents: list[int], lane: torch.Tensor) -> int:
        self._values.append((self._label(op), parents, lane.numel(), _fingerprint(lane)))
        self.places.append(self._locator.here())
        return len(self._values) - 1

    def trace(self, suspects: Sequence[int]) -> _native.Trace:
        values = [
            _native.TracedValue(op, parents, size, *sums.tolist()) for op, parents, size, sums in self._values
        ]
        return _native.Trace(values, [suspect for suspect in suspects if suspect >= 0], self._views)
