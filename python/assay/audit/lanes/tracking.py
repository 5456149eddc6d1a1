"""A watcher that notices when something other than the ops it sees has computed a value."""

import traceback
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from types import CodeType
from typing import Any
from weakref import WeakKeyDictionary

import torch

from assay.adapter.ops import has_plain_storage, running_autograd_node
from assay.adapter.watcher import Args, Kwargs, Watcher
from assay.ir.gap import Gap, Reason
from assay.ir.op import Op, Role
from assay.ir.tensors import bits_of, checksum, whole_storage
from assay.ir.trees import tensors_in


class Executor:
    """Runs the real ops."""

    def call(self, op: Op, args: Args, kwargs: Kwargs) -> Any:
        return op.target(*args, **kwargs)

    def beside(self, tracking: "Tracking") -> AbstractContextManager[Any]:
        """Is entered for as long as that watcher runs."""
        return nullcontext()

    def miss(self, gap: Gap) -> None:
        """Something was computed that it had no chance to see."""

    def before_writing(self, tensor: torch.Tensor) -> None:
        """For a write that is not one of the program's."""


def plain_tensors(tree: Any) -> list[torch.Tensor]:
    return [tensor for tensor in tensors_in(tree) if has_plain_storage(tensor)]


def _unset_bits(tensor: torch.Tensor) -> tuple[torch.Tensor, int]:
    """Its memory, and what marks that as unset: NaN in any float."""
    bits = bits_of(whole_storage(tensor))
    return bits, 1 if tensor.dtype == torch.bool else 255 if bits.dtype == torch.uint8 else -1


def _python_stack() -> list[tuple[CodeType, int]]:
    """Equal for all the ops that one call of a C++ function makes."""
    frames = (frame for frame, _ in traceback.walk_stack(None))
    return [(f.f_code, f.f_lasti) for f in frames if not f.f_globals.get("__name__", "").startswith("assay.")]


def _is_list_of_sizes(tensor: torch.Tensor, allocated_at: object) -> bool:
    """PyTorch's own C++ makes a tensor of such a list by writing to fresh memory."""
    if not tensor.is_cpu or tensor.dim() > 1:
        return False
    if tensor.is_floating_point():
        return allocated_at == _python_stack() and not tensor.frac().any()
    return tensor.dtype in (torch.int32, torch.int64)


@dataclass
class _CustomCall:
    """The memory that a running custom op has touched, with its checksum after the last op that was seen."""

    checksums: dict[torch.UntypedStorage, torch.Tensor] = field(default_factory=dict)
    is_opaque: bool = False

    def note(self, tensors: list[torch.Tensor]) -> None:
        self.checksums.update((t.untyped_storage(), checksum(whole_storage(t))) for t in tensors)

    def verify(self, tensors: list[torch.Tensor]) -> None:
        for tensor in tensors:
            noted = self.checksums.get(tensor.untyped_storage())
            self.is_opaque |= noted is not None and bool(noted != checksum(whole_storage(tensor)))


class Tracking(Watcher):
    def __init__(self, executor: Executor | None = None) -> None:
        super().__init__()
        self.executor = executor or Executor()
        self.leaves_unset = False  # whether memory that was never written may have reached a result
        self.forward_ops = 0
        self._unwritten: WeakKeyDictionary[torch.UntypedStorage, object] = WeakKeyDictionary()
        self._custom_calls: list[_CustomCall] = []

    def follow(self, op: Op, args: Args, kwargs: Kwargs) -> Any:
        return self.executor.call(op, args, kwargs)

    def follow_custom(self, op: Op, args: Args, kwargs: Kwargs) -> tuple[Any, Gap | None]:
        """The result, and a gap if the ops that it called do not account for it."""
        call, written = _CustomCall(), plain_tensors(op.written(args, kwargs))
        call.note(written)
        self._custom_calls.append(call)
        try:
            result = super().call_composed(op, args, kwargs)
        finally:
            self._custom_calls.pop()
        outputs = plain_tensors(result) + written
        known = {*call.checksums, *(tensor.untyped_storage() for tensor in plain_tensors((args, kwargs)))}
        call.verify(outputs)
        call.is_opaque |= any(tensor.numel() and tensor.untyped_storage() not in known for tensor in outputs)
        for outer in self._custom_calls[-1:]:
            outer.note(outputs)
        if not call.is_opaque:
            return result, None
        for tensor in outputs:
            self._unwritten.pop(tensor.untyped_storage(), None)
        gap = Gap(Reason.OPAQUE, op.label)
        self.executor.miss(gap)
        return result, gap

    def on_foreign_write(self, tensor: torch.Tensor, gap: Gap) -> None:
        self.executor.miss(gap)

    def is_unwritten(self, tensor: torch.Tensor) -> bool:
        return tensor.untyped_storage() in self._unwritten

    def call_composed(self, op: Op, args: Args, kwargs: Kwargs) -> Any:
        return (
            self.follow_custom(op, args, kwargs)[0]
            if op.is_dispatched
            else super().call_composed(op, args, kwargs)
        )

    def call(self, op: Op, args: Args, kwargs: Kwargs) -> Any:
        if op.is_view and not (op.row.makes_constant and self._custom_calls):
            return self.follow(op, args, kwargs)
        self.forward_ops += not op.is_allocator and running_autograd_node() is None
        if self._unwritten:
            self._before_touching(op, args, kwargs)
        for custom in self._custom_calls[-1:]:
            custom.verify(plain_tensors((args, kwargs)))
        result = self.follow(op, args, kwargs)
        if op.is_allocator and has_plain_storage(result) and result.numel():
            self.note_allocation(op, args, kwargs, result)
        for custom in self._custom_calls[-1:]:
            custom.note(plain_tensors((result, op.written(args, kwargs))))
        return result

    def note_allocation(self, op: Op, args: Args, kwargs: Kwargs, tensor: torch.Tensor) -> None:
        bits, mark = _unset_bits(tensor)
        bits.fill_(mark)
        self._note_unwritten(tensor)

    def _note_unwritten(self, tensor: torch.Tensor) -> None:
        self._unwritten[tensor.untyped_storage()] = tensor.is_cpu and tensor.dim() < 2 and _python_stack()

    def is_as_allocated(self, tensor: torch.Tensor) -> bool:
        bits, mark = _unset_bits(tensor)
        return bool((bits == mark).all())

    def _before_touching(self, op: Op, args: Args, kwargs: Kwargs) -> None:
        for tensor in filter(self.is_unwritten, plain_tensors(op.written(args, kwargs))):
            self.leaves_unset |= tensor.nbytes < tensor.untyped_storage().nbytes() or op.takes_indices
            del self._unwritten[tensor.untyped_storage()]
        takes_shape = op.row.reads_only_shape or op.role is Role.DRAWS
        self.before_reading_all((args[takes_shape:], kwargs))

    def before_reading_all(self, tree: Any) -> None:
        for tensor in plain_tensors(tree):
            self.before_reading(tensor)

    def before_reading(self, tensor: torch.Tensor) -> None:
        if not self.is_unwritten(tensor):
            return
        allocated_at = self._unwritten.pop(tensor.untyped_storage())
        if self.is_as_allocated(tensor):
            self.leaves_unset = True
        elif not (
            self._custom_calls or _is_list_of_sizes(tensor, allocated_at)
        ):  # a custom op's checksums show it
            self.on_foreign_write(tensor, Gap(Reason.OPAQUE, "a kernel that is not a PyTorch op"))

    def before_numpy(self, tensor: torch.Tensor) -> None:
        self._unwritten.pop(tensor.untyped_storage(), None)  # Python may fill it, as it would a list
        for custom in self._custom_calls[-1:]:
            custom.is_opaque = True
