"""Faults to plant in PyTorch. `FAULTS[name]()` is a context manager that installs one."""

from . import (
    attention,
    authored,
    corners,
    corners_held_out,
    eager_kernels,
    experts,
    held_out,
    lowerings,
    numerical,
    quantised,
    rewrites,
    shipping,
)
from .planting import FAULTS

__all__ = [
    "FAULTS",
    "attention",
    "authored",
    "corners",
    "corners_held_out",
    "eager_kernels",
    "experts",
    "held_out",
    "lowerings",
    "numerical",
    "quantised",
    "rewrites",
    "shipping",
]
