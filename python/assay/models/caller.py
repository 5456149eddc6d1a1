"""A module handed to the Python API."""

import copy
from typing import Any

import torch

from assay.ir.contents import Search
from assay.ir.copying import Mover
from assay.models.losses import mean_of_all
from assay.models.placement import as_arguments
from assay.subject import Instance, Subject


def from_module(module: torch.nn.Module, inputs: Any) -> Subject:
    """Each execution gets its own copy, so the caller's module and inputs never change."""
    original = Instance(module, *as_arguments(inputs))
    attributes = (value for part in module.modules() for value in vars(part).values())
    ops = {id(op): op for op in attributes if isinstance(op, torch.library.CustomOpDef)}  # cannot be copied

    def instance(seed: int) -> Instance:
        duplicate = Mover(always_copy=True)
        tensors = (leaf for _, leaf in Search().leaves(original) if isinstance(leaf, torch.Tensor))
        # Left to itself, deepcopy refuses non-leaf tensors and separates parameters that share a storage.
        copies = {id(t): duplicate(t) for t in tensors if not torch.nn.parameter.is_lazy(t)}
        return copy.deepcopy(original, copies | ops)

    return Subject(instance, mean_of_all)
