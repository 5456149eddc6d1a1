"""Faults to plant in PyTorch. `FAULTS[name]()` is a context manager that installs one."""

from . import eager_kernels, lowerings, rewrites
from .planting import FAULTS

__all__ = ["FAULTS", "eager_kernels", "lowerings", "rewrites"]
