"""Assay judges eager ops, compiled kernels and graph rewrites against fp64. Importing it changes nothing."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from assay.api import (
        Finding,
        Unchecked,
        Verdict,
        Watch,
        check,
        register_example,
        register_reference,
        watch,
    )

__all__ = [
    "Finding",
    "Unchecked",
    "Verdict",
    "Watch",
    "check",
    "register_example",
    "register_reference",
    "watch",
]


def __getattr__(name: str) -> Any:
    # PyTorch takes seconds to import, and a worker must open its event channel first.
    if name not in __all__:
        raise AttributeError(f"module 'assay' has no attribute '{name}'")
    from assay import api

    return getattr(api, name)
