"""Random numbers that are the same on every machine, device and library version.

PyTorch's own are not: `normal_` changes with the vector ISA. These use only PCG64's raw bits, which
NumPy keeps stable, integer sums, and one correctly rounded multiplication.
"""

import hashlib
import math
from collections.abc import Sequence

import numpy as np
import numpy.typing as npt
import torch

_SHORT_DEVIATION = 2**16 / math.sqrt(12)
_NORMAL_TERMS = 12


class Draws:
    """A stream of CPU tensors, determined by its label."""

    def __init__(self, label: str) -> None:
        self._bits = np.random.PCG64(int.from_bytes(hashlib.sha256(label.encode()).digest(), "little"))

    def integers(self, shape: Sequence[int], limit: int) -> torch.Tensor:
        """From 0 up to, but not including, `limit`."""
        values = self._bits.random_raw(math.prod(shape)) % np.uint64(limit)
        return torch.from_numpy(values.astype(np.int64).reshape(shape))

    def uniform(self, shape: Sequence[int], deviation: float) -> torch.Tensor:
        """Centred on zero."""
        values = np.add(self._shorts(math.prod(shape)), np.float32(0.5), dtype=np.float32)
        values *= np.float32(deviation / _SHORT_DEVIATION)
        return torch.from_numpy(values.reshape(shape))

    def normal(self, shape: Sequence[int]) -> torch.Tensor:
        """Standard normal out to six deviations, as a sum of twelve uniform draws."""
        terms = self._shorts(_NORMAL_TERMS * math.prod(shape)).reshape(_NORMAL_TERMS, *shape)
        sums = terms.sum(axis=0, dtype=np.int32) + _NORMAL_TERMS // 2
        return torch.from_numpy(sums.astype(np.float32) * np.float32(2**-16))

    def pixels(self, shape: Sequence[int]) -> torch.Tensor:
        """Integers from 0 to 255, standardised by their own mean and deviation."""
        values = self.integers(shape, 256).numpy()
        count, total, squares = values.size, int(values.sum()), int((values * values).sum())
        deviation = math.sqrt((count * squares - total * total) / (count * (count - 1)))
        levels = ((np.arange(256) - total / count) / deviation).astype(np.float32)
        return torch.from_numpy(levels[values])

    def _shorts(self, count: int) -> npt.NDArray[np.int16]:
        return self._bits.random_raw((count + 3) // 4).astype("<u8", copy=False).view("<i2")[:count]
