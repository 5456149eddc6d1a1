"""A module or function handed to the Python API."""

import copy
from collections.abc import Callable
from typing import Any

import torch

from assay.adapter.user_calls import with_reference
from assay.errors import BadRequest
from assay.ir.contents import Search
from assay.ir.copying import Mover
from assay.models.losses import mean_of_all
from assay.models.placement import as_arguments
from assay.subject import Calling, Instance, Subject

Function = Callable[..., Any]


def name_of(function: Function) -> str:
    return getattr(function, "__name__", None) or getattr(function, "_name", None) or type(function).__name__


def from_callable(function: Function, inputs: Any, reference: Function | None = None) -> Subject:
    """Each execution gets its own copy, so the caller's module and inputs never change."""
    if isinstance(function, type) and issubclass(function, torch.autograd.Function):
        function = function.apply
    if not callable(function) or not (reference is None or callable(reference)):
        raise BadRequest("the program and its reference must be callable")
    is_module = isinstance(function, torch.nn.Module)
    module = function if isinstance(function, torch.nn.Module) else torch.nn.Module()
    original = Instance(module, *as_arguments(inputs))
    attributes = (value for part in module.modules() for value in vars(part).values())
    ops = {id(op): op for op in attributes if isinstance(op, torch.library.CustomOpDef)}  # cannot be copied

    def instance(seed: int) -> Instance:
        duplicate = Mover(always_copy=True)
        tensors = (leaf for _, leaf in Search().leaves(original) if isinstance(leaf, torch.Tensor))
        # Left to itself, deepcopy refuses non-leaf tensors and separates parameters that share a storage.
        copies = {id(t): duplicate(t) for t in tensors if not torch.nn.parameter.is_lazy(t)}
        copied = copy.deepcopy(original, copies | ops)
        return copied if is_module else copied._replace(module=Calling(function))

    def drive(forward: Function, instance: Instance) -> Any:
        called = with_reference(name_of(function), forward, reference) if reference else forward
        return called(*instance.args, **instance.kwargs)

    return Subject(instance, mean_of_all, drive=drive)
