"""Every result of a step: all that it returns, and all that it changes."""

import enum
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

import torch

from assay.adapter.ops import has_plain_storage, leaves_of, version_of
from assay.ir.contents import Search, as_tensor
from assay.ir.structured import dense, is_structured, values_of
from assay.ir.tensors import bits_of, checksum, fingerprint
from assay.subject import Instance


class Part(enum.Enum):
    OUTPUT = enum.auto()
    HELD = enum.auto()  # inside a returned object
    GRADIENT = enum.auto()
    MODULE = enum.auto()  # a buffer, or a parameter that an optimizer updates
    INPUT = enum.auto()
    CHANGED = enum.auto()  # any other state, if the step changed it
    CUT = enum.auto()  # what a cut point was given


class Key(NamedTuple):
    part: Part
    name: str


Results = dict[Key, torch.Tensor]
Leaves = dict[Key, Any]  # tensors, arrays and numbers


def returned_leaves(output: Any, module: torch.nn.Module) -> Leaves:
    """Runs generators to their end."""
    search, found = Search(exhausts=True, leaving_out=module.modules()), {}
    # A container's parts keep their numbers whether or not they hold anything.
    for i, value in enumerate([output] if _is_numbers(output) else leaves_of(output)):
        for path, leaf in search.leaves(value):
            is_direct = not path or (path.count(".") == 1 and hasattr(value, "__dataclass_fields__"))
            found[Key(Part.OUTPUT if is_direct else Part.HELD, f"output {i}{path}")] = leaf
    return found


def _is_numbers(value: Any) -> bool:
    return type(value) is list and all(isinstance(leaf, int | float) for leaf in leaves_of(value))


def _mark_of(leaf: Any) -> torch.Tensor | None:
    """Changes when the values do."""
    if torch.nn.parameter.is_lazy(leaf):
        return None
    tensor = values_of(as_tensor(leaf))
    return checksum(tensor.detach()).long() if has_plain_storage(tensor) else None


def _differing(pairs: dict[Key, tuple[torch.Tensor, torch.Tensor]]) -> set[Key]:
    """Waits for each device only once."""
    found = {key for key, (a, b) in pairs.items() if a.device != b.device}
    by_device: dict[torch.device, list[Key]] = {}
    for key in pairs.keys() - found:
        by_device.setdefault(pairs[key][0].device, []).append(key)
    for keys in by_device.values():
        before, after = (torch.stack([pairs[key][side] for key in keys]) for side in (0, 1))
        found.update(key for key, differs in zip(keys, (before != after).tolist(), strict=True) if differs)
    return found


class State:
    """All that the module and its arguments hold before a step, but for what is a result in any case."""

    def __init__(self, instance: Instance, always: Iterable[torch.Tensor]) -> None:
        self._instance = instance
        self._always = {id(tensor): tensor for tensor in always}
        self._before = self._leaves()
        self._marks = {key: _mark_of(leaf) for key, leaf in self._before.items()}
        self._versions = {key: version_of(t) for key, t in self._before.items() if torch.is_tensor(t)}

    def _leaves(self) -> Leaves:
        module, args, kwargs = self._instance
        search = Search()
        return {
            Key(Part.CHANGED, path.removeprefix(".")): leaf
            for root, name in ((module, ""), (args, "arguments"), (kwargs, "arguments"))
            for path, leaf in search.leaves(root, name)
        }

    def changed(self, tracked: Collection[Key] | None) -> Leaves:
        """What is tracked or has new values. With nothing yet tracked, also what was set to the same ones.

        A compiler may drop such a write, or make one, so only the program as written is asked about those.
        """
        now = self._leaves()
        keys = set(tracked or ()) | (now.keys() - self._before.keys())
        marks = {}
        for key, leaf in now.items():
            if key in keys or (id(leaf) in self._always and leaf is self._before[key]):
                continue
            if tracked is None and key in self._versions and not self._is_untouched(key, leaf):
                keys.add(key)
            elif (before := self._marks[key]) is not None and (after := _mark_of(leaf)) is not None:
                marks[key] = before, after
        keys |= _differing(marks)
        return {key: leaf for key, leaf in now.items() if key in keys}

    def _is_untouched(self, key: Key, leaf: Any) -> bool:
        return leaf is self._before[key] and version_of(leaf) == self._versions[key]


def kept(results: Results) -> Results:
    """Copies that outlast the next execution."""
    return {
        key: dense(tensor) if is_structured(tensor) else tensor.clone() for key, tensor in results.items()
    }


def in_brief(results: Results, is_large: Callable[[torch.Tensor], bool]) -> Results:
    """With a fingerprint for each large one, which is enough to tell whether it varies."""
    return {key: fingerprint(x) if has_plain_storage(x) and is_large(x) else x for key, x in results.items()}


def varying(first: Results, second: Results) -> set[Key]:
    """The results that are not the same, bit for bit."""
    found, flags = first.keys() ^ second.keys(), {}
    for key in first.keys() - found:
        a, b = first[key], second[key]
        if not (has_plain_storage(a) and has_plain_storage(b)):
            continue
        if (a.shape, a.dtype, a.device) != (b.shape, b.dtype, b.device):
            found.add(key)
        else:
            differs = (bits_of(a) != bits_of(b)).any()
            flags[key] = differs, torch.zeros_like(differs)
    return found | _differing(flags)
