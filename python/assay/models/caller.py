"""A module handed to the Python API."""

import copy
from typing import Any

import torch

from assay.models.losses import mean_of_all
from assay.models.placement import Mover, as_arguments, map_tensors, named_tensors
from assay.subject import Instance, Subject


def from_module(module: torch.nn.Module, inputs: Any) -> Subject:
    """Each execution gets its own copy, so the caller's module and inputs never change."""
    arguments = as_arguments(inputs)

    def instance(seed: int) -> Instance:
        duplicate = Mover(always_copy=True)
        # Left to itself, deepcopy refuses non-leaf tensors and separates parameters that share a storage.
        copies = {id(t): duplicate(t) for _, t in named_tensors(module) if not torch.nn.parameter.is_lazy(t)}
        return Instance(copy.deepcopy(module, copies), *map_tensors(duplicate, arguments))

    return Subject(instance, mean_of_all)
