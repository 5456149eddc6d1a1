"""The memory that a simulated Triton kernel sees. It reaches real memory only by checked indexing."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch

from assay.adapter.triton_launch import Launch
from assay.ir.tensors import checksum, span_of

Array = np.ndarray[Any, np.dtype[Any]]
WHOLE_NUMBERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}  # by size in bytes
STORE = 1  # a way of writing. Larger numbers are atomic operations.

# Each argument has an address range of its own, so that a stray pointer still tells where it came from.
_RANGE_BITS = 52
_PAGE = 64  # elements that are fetched together
_NOBODY, _SEVERAL = -1, -2
_CELL = np.dtype(
    [
        ("writer", np.int32),
        ("reader", np.int32),
        ("writes", np.int32),
        ("way", np.int8),
        ("scattered", bool),
        ("contested", bool),
    ]
)


class Unsupported(Exception):
    """The message completes "it ...", of the kernel."""


@dataclass
class OutOfBounds(Exception):
    argument: str
    writes: bool
    index: int  # the furthest element, counted from the argument's first
    length: int


def decoded(bits: Array, dtype: torch.dtype) -> Array:
    """Floats in fp64. Whole numbers stay as they are, signed, since only operations know their sign."""
    return torch.from_numpy(bits.copy()).view(dtype).double().numpy() if dtype.is_floating_point else bits


def encoded(values: Array, dtype: torch.dtype) -> Array:
    if not dtype.is_floating_point:
        return values
    if np.isnan(values).any():
        raise Unsupported("takes the bits of a NaN, which fp64 does not keep")
    return torch.from_numpy(values.copy()).to(dtype).view(WHOLE_NUMBERS[dtype.itemsize]).numpy()


def recast(values: Array, source: torch.dtype, target: torch.dtype) -> Array:
    return values if source == target else decoded(encoded(values, source), target)


def elements_of(memory: torch.Tensor, size: int) -> torch.Tensor:
    return memory[: len(memory) // size * size].view(WHOLE_NUMBERS[size])


def gather(memory: torch.Tensor, indices: Array, dtype: torch.dtype) -> torch.Tensor:
    """A host copy of those elements of some bytes."""
    chosen = elements_of(memory, dtype.itemsize)[torch.from_numpy(indices).to(memory.device)]
    return chosen.cpu().view(dtype)


def _fetch(memory: torch.Tensor, indices: Array, dtype: torch.dtype) -> Array:
    values = gather(memory, indices, dtype)
    return (values.double() if dtype.is_floating_point else values).numpy()


@dataclass(eq=False)
class Region:
    """The bytes of one argument, or of several that overlap."""

    name: str
    dtype: torch.dtype
    is_written: bool
    before: torch.Tensor
    after: torch.Tensor

    def changed(self, size: int) -> torch.Tensor:
        return elements_of(self.before, size) != elements_of(self.after, size)


class _Argument(NamedTuple):
    name: str
    tensor: torch.Tensor
    region: Region
    start: int  # in the region's bytes
    length: int


class Snapshot:
    """A launch's memory as it was before. Only what the kernel can write to is copied, on its device."""

    def __init__(self, launch: Launch) -> None:
        self.arguments: list[_Argument] = []
        by_storage: dict[torch.UntypedStorage, list[tuple[int, int, str]]] = {}
        for name, tensor in launch.tensors.items():
            start = int(tensor.storage_offset()) * tensor.element_size()
            spans = by_storage.setdefault(tensor.untyped_storage(), [])
            spans.append((start, start + span_of(tensor).nbytes, name))
        for storage, spans in by_storage.items():
            memory = torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)
            for low, high, group in _overlapping(spans):
                written = [name for _, _, name in group if name in launch.written]
                first, live = (written or [group[0][2]])[0], memory[low:high]
                before = live.clone() if written else live
                region = Region(first, launch.tensors[first].dtype, bool(written), before, live)
                self.arguments += [
                    _Argument(name, launch.tensors[name], region, start - low, end - start)
                    for start, end, name in group
                ]
        self.regions = list(dict.fromkeys(argument.region for argument in self.arguments))
        self._checksums = {region: _checksum(region) for region in self.regions if not region.is_written}

    def address_of(self, name: str) -> int:
        return 1 + [argument.name for argument in self.arguments].index(name) << _RANGE_BITS

    def changed_inputs(self) -> list[str]:
        return [region.name for region, old in self._checksums.items() if old != _checksum(region)]

    def take_outcome(self, outcome: Mapping[str, torch.Tensor]) -> None:
        """For a launch that ran on other tensors: what some of its arguments held afterwards."""
        for region in self.regions:
            region.after = region.before.clone() if region.is_written else region.before
        for name, tensor, region, start, length in self.arguments:
            if region.is_written and length and name in outcome:
                view = region.after[start : start + length].view(tensor.dtype)
                view.as_strided(tensor.shape, tensor.stride()).copy_(outcome[name])

    def real_addresses(self, pointers: Array) -> Array:
        bases = np.array([0, *(argument.tensor.data_ptr() for argument in self.arguments)], np.uint64)
        numbers, offsets = _split(pointers)
        return np.asarray(bases[numbers].view(np.int64) + offsets)

    def pointers_to(self, addresses: Array) -> Array:
        """An address in no argument becomes null, which can be computed with but not followed."""
        pointers = np.zeros(addresses.shape, np.uint64)
        for argument in self.arguments:
            offsets = addresses.astype(np.uint64) - np.uint64(argument.tensor.data_ptr())
            inside = offsets < argument.length
            pointers[inside] = offsets[inside] + np.uint64(self.address_of(argument.name))
        return pointers


def _checksum(region: Region) -> torch.Tensor:
    return checksum(elements_of(region.after, 4))


def _overlapping(spans: list[tuple[int, int, str]]) -> list[tuple[int, int, list[tuple[int, int, str]]]]:
    """Each group starts where its bytes can be viewed in any dtype."""
    groups: list[tuple[int, int, list[tuple[int, int, str]]]] = []
    for span in sorted(spans):
        low, high, members = span[0] // 8 * 8, span[1], [span]
        if groups and low < groups[-1][1]:
            low, reach, earlier = groups.pop()
            high, members = max(high, reach), earlier + members
        groups.append((low, high, members))
    return groups


def _split(pointers: Array) -> tuple[Array, Array]:
    """The number of each pointer's argument, from 1, and its offset in bytes."""
    signed = pointers.astype(np.int64)
    numbers = (signed + (1 << _RANGE_BITS - 1)) >> _RANGE_BITS
    return numbers, signed - (numbers << _RANGE_BITS)


class Overlay:
    """The pages of a written region that the simulated blocks have touched, and who touched each element."""

    def __init__(self, region: Region, dtype: torch.dtype) -> None:
        self.dtype = dtype
        self.is_racy = False  # some block read what another one changes
        self._region = region
        self._length = len(region.before) // dtype.itemsize
        self._slots = np.zeros(self._length // _PAGE + 1, np.int32)  # from 1, for each page that was fetched
        self._pages: list[Array] = [np.zeros(0, np.int64)]
        self._used = 0
        self.values = _fetch(region.before, self._pages[0], dtype)
        self.cells = np.zeros(0, _CELL)

    def locate(self, indices: Array) -> Array:
        """Where those elements are in `values` and `cells`."""
        pages = indices // _PAGE
        if (missing := self._slots[pages] == 0).any():
            self._fetch_pages(np.unique(pages[missing]))
        return np.asarray((self._slots[pages].astype(np.int64) - 1) * _PAGE + indices % _PAGE)

    def _fetch_pages(self, pages: Array) -> None:
        start, self._used = self._used, self._used + len(pages) * _PAGE
        if self._used > len(self.values):
            self.values, self.cells = (_grown(array, 2 * self._used) for array in (self.values, self.cells))
        indices = np.minimum(_elements_in(pages), self._length - 1)
        self.values[start : self._used] = _fetch(self._region.before, indices, self.dtype)
        self.cells["writer"][start : self._used] = self.cells["reader"][start : self._used] = _NOBODY
        self._slots[pages] = start // _PAGE + 1 + np.arange(len(pages))
        self._pages.append(pages)

    def touched(self) -> tuple[Array, Array]:
        """The index and the cell of each element that was read or written."""
        cells = self.cells[: self._used]
        places = np.flatnonzero((cells["writer"] != _NOBODY) | (cells["reader"] != _NOBODY))
        return _elements_in(np.concatenate(self._pages))[places], cells[places]

    def at(self, indices: Array) -> Array:
        places = self.locate(indices)
        return np.asarray(self.values[places])

    def read(self, indices: Array, block: int) -> Array:
        places = self.locate(indices)
        self.is_racy |= bool(_is_other(self.cells["writer"][places], block).any())
        self.cells["reader"][places] = np.where(
            _is_other(self.cells["reader"][places], block), _SEVERAL, block
        )
        return np.asarray(self.values[places])

    def write(self, indices: Array, values: Array, block: int, way: int, is_scattered: bool) -> None:
        places, cells = self.locate(indices), self.cells
        changes, follows_other = (
            _differ(self.values[places], values),
            _is_other(cells["writer"][places], block),
        )
        self.values[places] = values
        self.is_racy |= bool((changes & _is_other(cells["reader"][places], block)).any())
        # Of several stores to one element any may be the last. Atomic operations of one kind commute.
        contested = follows_other & (cells["way"][places] != way)
        if way == STORE:
            contested |= (follows_other & changes) | _differ(self.values[places], values)
        cells["contested"][places[contested]] = True
        cells["writer"][places] = np.where(follows_other & (way != STORE), _SEVERAL, block)
        cells["way"][places] = way
        if way != STORE:
            cells["writes"][places] += 1
        if is_scattered:
            cells["scattered"][places] = True


def _elements_in(pages: Array) -> Array:
    return np.asarray(pages[:, None] * _PAGE + np.arange(_PAGE)).ravel()


def _grown(array: Array, length: int) -> Array:
    larger = np.zeros(length, array.dtype)
    larger.view(np.uint8)[: array.nbytes] = array.view(np.uint8)
    return larger


def _is_other(blocks: Array, block: int) -> Array:
    return np.asarray((blocks != _NOBODY) & (blocks != block))


def _differ(a: Array, b: Array) -> Array:
    return np.asarray((a != b) & ((a == a) | (b == b)))


@dataclass
class Memory:
    """What one lane's blocks have made of a snapshot."""

    snapshot: Snapshot
    block: int = 0  # the one that is running
    overlays: dict[Region, Overlay] = field(default_factory=dict)

    @property
    def is_racy(self) -> bool:
        return any(overlay.is_racy for overlay in self.overlays.values())

    def overlay(self, region: Region, dtype: torch.dtype) -> Overlay:
        """It holds the tensor's own dtype, unless the kernel addresses it in elements of another size."""
        if region not in self.overlays:
            is_own = region.dtype.is_floating_point and region.dtype.itemsize == dtype.itemsize
            self.overlays[region] = Overlay(region, region.dtype if is_own else dtype)
        if self.overlays[region].dtype.itemsize != dtype.itemsize:
            raise Unsupported(f"addresses `{region.name}` in elements of two sizes")
        return self.overlays[region]

    def _resolve(self, pointers: Array, size: int, writes: bool) -> Iterator[tuple[Any, Region, Array]]:
        """For each argument that the pointers lead into: which of them do, and the region's elements."""
        if not len(pointers):
            return
        numbers, all_offsets = _split(pointers)
        is_one = numbers.min() == numbers.max()
        for number in numbers[:1] if is_one else np.unique(numbers):
            if not 0 < number <= len(self.snapshot.arguments):
                raise Unsupported("follows a pointer into memory that is not among its arguments")
            name, tensor, region, start, length = self.snapshot.arguments[number - 1]
            which = slice(None) if is_one else numbers == number
            offsets, own = all_offsets[which], tensor.element_size()
            low, high = int(offsets.min()), int(offsets.max()) + size - 1
            if low < 0 or high >= length:
                raise OutOfBounds(name, writes, (low if low < 0 else high) // own, length // own)
            if writes and not region.is_written:
                raise Unsupported(f"writes to `{name}` through an address that it loaded")
            if size != own and ((offsets + start) % size).any():
                raise Unsupported(f"addresses `{name}` out of alignment")
            yield which, region, (offsets + start) // size

    def load(self, pointers: Array, dtype: torch.dtype) -> Array:
        values = np.zeros(len(pointers), np.float64 if dtype.is_floating_point else f"i{dtype.itemsize}")
        for which, region, indices in self._resolve(pointers, dtype.itemsize, writes=False):
            if region.is_written:
                overlay = self.overlay(region, dtype)
                values[which] = recast(overlay.read(indices, self.block), overlay.dtype, dtype)
            else:
                values[which] = _fetch(region.before, indices, dtype)
        return values

    def store(self, pointers: Array, values: Array, dtype: torch.dtype, is_scattered: bool) -> None:
        for which, region, indices in self._resolve(pointers, dtype.itemsize, writes=True):
            overlay = self.overlay(region, dtype)
            overlay.write(
                indices, recast(values[which], dtype, overlay.dtype), self.block, STORE, is_scattered
            )

    def update(self, pointers: Array, operands: Array, dtype: torch.dtype, way: int, combine: Any) -> None:
        """An atomic operation. `combine` takes the old values and the operands."""
        for which, region, indices in self._resolve(pointers, dtype.itemsize, writes=True):
            overlay, waiting = self.overlay(region, dtype), operands[which]
            while len(indices):  # an element that is named several times takes its operands in turn
                distinct, first = np.unique(indices, return_index=True)
                values = combine(recast(overlay.at(distinct), overlay.dtype, dtype), waiting[first])
                overlay.write(distinct, recast(values, dtype, overlay.dtype), self.block, way, False)
                indices, waiting = np.delete(indices, first), np.delete(waiting, first)
