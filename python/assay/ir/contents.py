"""Finds the tensors, arrays and numbers that any Python value holds."""

import gc
import logging
import numbers
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch

from assay.ir.gap import CannotJudge, Reason

MOST_OBJECTS = 1_000_000
MOST_LEVELS = 200
# These hold no data of the program's, or lead to everything in the process.
_INERT = (str, bytes, type, ModuleType, BuiltinFunctionType, logging.Logger, type(None), torch.dtype)
_MODULE_PARTS = ("_parameters", "_buffers", "_modules")
_MODULE_BOOKKEEPING = frozenset(vars(torch.nn.Module()))


def is_number(value: Any) -> bool:
    return isinstance(value, bool | int | float | complex | np.number | np.bool_)


def _is_leaf(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "biufc"
    if type(value) in (list, tuple) and len(value) > 1:  # as `tolist` gives
        return all(type(item) is type(value[0]) for item in value) and is_number(value[0])
    return isinstance(value, torch.Tensor) or is_number(value)


def as_tensor(leaf: Any) -> torch.Tensor:
    """A tensor is itself. Anything else is copied."""
    if isinstance(leaf, torch.Tensor):
        return leaf
    array = np.array(leaf)
    return torch.from_numpy(array.astype(np.float64) if array.dtype == object else array)  # huge integers


def _parts_of(value: Any) -> Iterable[tuple[str, Any]]:
    if isinstance(value, torch.nn.Module):
        attributes = vars(value)
        parts = [item for group in _MODULE_PARTS for item in attributes[group].items()]
        parts += [item for item in attributes.items() if item[0] not in _MODULE_BOOKKEEPING]
        return [(f".{name}", part) for name, part in parts]
    if isinstance(value, Mapping):
        return [
            (f"[{key!r}]" if isinstance(key, str | numbers.Number) else f"[#{i}]", part)
            for i, (key, part) in enumerate(value.items())
        ]
    if isinstance(value, FunctionType):  # its globals are not what it holds
        return [("", value.__closure__)]
    if isinstance(value, list | tuple | deque | np.ndarray):
        return [(f"[{i}]", part) for i, part in enumerate(value)]
    if isinstance(value, set | frozenset):
        return []  # its order changes from one execution to the next
    named = dict(getattr(value, "__dict__", {}))
    for kind in type(value).__mro__:
        slots = vars(kind).get("__slots__", ())
        for name in [slots] if isinstance(slots, str) else slots:
            if not name.startswith("__") and hasattr(value, name):
                named[name] = getattr(value, name)
    # An object of a built-in type, such as a closure's cell, tells only the collector what it holds.
    parts = sorted(named.items()) or [(str(i), part) for i, part in enumerate(gc.get_referents(value))]
    return [(f".{name}", part) for name, part in parts]


class Search:
    """One search visits each object once, however many values lead to it."""

    def __init__(self, *, exhausts: bool = False, leaving_out: Iterable[Any] = ()) -> None:
        """With `exhausts`, iterators are run to their end, and functions are searched too."""
        self._exhausts = exhausts
        self._seen = {id(value): value for value in leaving_out}
        self._visits = 0

    def leaves(self, value: Any, path: str = "", level: int = 0) -> Iterator[tuple[str, Any]]:
        """With the way to each, as in ".layers[0].keys"."""
        self._visits += 1
        if self._visits > MOST_OBJECTS or level > MOST_LEVELS:
            limit = f"{MOST_LEVELS} levels" if level > MOST_LEVELS else f"{MOST_OBJECTS:,} objects"
            raise CannotJudge(Reason.UNREADABLE, "an object", f"{path[:60]} goes past the limit of {limit}")
        if isinstance(value, torch.Tensor) and hasattr(value, "__tensor_flatten__"):  # it wraps other tensors
            parts: Iterable[tuple[str, Any]] = [
                (f".{name}", getattr(value, name)) for name in value.__tensor_flatten__()[0]
            ]
        elif _is_leaf(value):
            yield path, value
            return
        elif (
            isinstance(value, _INERT)
            or id(value) in self._seen
            or (isinstance(value, FunctionType | MethodType) and not self._exhausts)
        ):
            return
        elif isinstance(value, Iterator):
            parts = ((f"[{i}]", part) for i, part in enumerate(value if self._exhausts else ()))
        else:
            parts = _parts_of(value)
        if not isinstance(value, tuple):  # whether equal tuples are one object is up to the compiler
            self._seen[id(value)] = value
        for step, part in parts:
            yield from self.leaves(part, path + step, level + 1)
