"""A module or function handed to the Python API."""

import copy
import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from types import FunctionType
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


class _Holding(Calling):
    """A function, with the modules and tensors that it names as its state."""

    def __init__(self, function: Function) -> None:
        super().__init__(function)
        self._cells: dict[str, int] = {}
        self._globals: list[str] = []
        named = {"owner": getattr(function, "__self__", None)}  # a copy of a method is bound to a copy of it
        if isinstance(function, FunctionType):
            found = inspect.getclosurevars(function)
            named = {name: x for name, x in {**found.globals, **found.nonlocals}.items() if _is_state(x)}
            self._cells = {name: i for i, name in enumerate(function.__code__.co_freevars) if name in named}
            self._globals = [name for name in named if name not in self._cells]
        for name, value in named.items():
            if isinstance(value, torch.Tensor) and value.requires_grad and value.is_leaf:
                setattr(self, f"its_{name}", torch.nn.Parameter(value))
            elif _is_state(value):
                setattr(self, f"its_{name}", value)

    @contextmanager
    def lent(self) -> Iterator[None]:
        """Has the function see this copy's state in place of the caller's."""
        function: Any = self.forward
        with ExitStack() as stack:
            for name, i in self._cells.items():
                cell = function.__closure__[i]
                stack.callback(setattr, cell, "cell_contents", cell.cell_contents)
                cell.cell_contents = getattr(self, f"its_{name}")
            for name in self._globals:
                stack.callback(function.__globals__.__setitem__, name, function.__globals__[name])
                function.__globals__[name] = getattr(self, f"its_{name}")
            yield


def _is_state(value: Any) -> bool:
    return isinstance(value, torch.nn.Module | torch.Tensor)


def as_module(function: Function) -> torch.nn.Module:
    if isinstance(function, type) and issubclass(function, torch.autograd.Function):
        function = function.apply
    return function if isinstance(function, torch.nn.Module) else _Holding(function)


def from_callable(function: Function, inputs: Any, reference: Function | None = None) -> Subject:
    """Each execution gets its own copy, so the caller's module and inputs never change."""
    if not callable(function) or not (reference is None or callable(reference)):
        raise BadRequest("the program and its reference must be callable")
    module = as_module(function)
    original = Instance(module, *as_arguments(inputs))
    attributes = (value for part in module.modules() for value in vars(part).values())
    ops = {id(op): op for op in attributes if isinstance(op, torch.library.CustomOpDef)}  # cannot be copied

    def instance(seed: int) -> Instance:
        duplicate = Mover(always_copy=True)
        tensors = (leaf for _, leaf in Search().leaves(original) if isinstance(leaf, torch.Tensor))
        # Left to itself, deepcopy refuses non-leaf tensors and separates parameters that share a storage.
        copies = {id(t): duplicate(t) for t in tensors if not torch.nn.parameter.is_lazy(t)}
        return copy.deepcopy(original, copies | ops)

    def drive(forward: Function, instance: Instance) -> Any:
        called = with_reference(name_of(function), forward, reference) if reference else forward
        with instance.module.lent() if isinstance(instance.module, _Holding) else nullcontext():
            return called(*instance.args, **instance.kwargs)

    return Subject(instance, mean_of_all, drive=drive)
