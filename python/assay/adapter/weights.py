"""Lets code with weights built in serve each fresh copy of its module."""

from collections.abc import Iterator

import torch

from assay.adapter.ops import has_plain_storage
from assay.ir.tensors import same_bits


def _parts(tensor: torch.Tensor) -> Iterator[torch.Tensor]:
    if hasattr(tensor, "__tensor_flatten__"):
        for name in tensor.__tensor_flatten__()[0]:
            yield from _parts(getattr(tensor, name))
    else:
        yield tensor


def _is_same(a: torch.Tensor, b: torch.Tensor) -> bool:
    if not (has_plain_storage(a) and has_plain_storage(b)):
        return a is b
    return (a.device, a.stride()) == (b.device, b.stride()) and (a.is_set_to(b) or same_bits(a, b))


class Weights:
    """Frozen code is guarded by the identity of its tensors, and so would be compiled for every execution."""

    def __init__(self) -> None:
        self._tensors: dict[str, torch.Tensor] = {}
        self._values: dict[str, list[torch.Tensor]] = {}  # as they were before anything ran

    def lend_to(self, module: torch.nn.Module) -> bool:
        """If their values are equal, gives the module the last one's tensor objects, on its own memory."""
        buffers = dict(module.named_buffers(remove_duplicate=False))
        tensors = buffers | dict(module.named_parameters(remove_duplicate=False))
        if not self._equal(tensors):
            self._tensors = tensors
            self._values = {
                name: [part.clone() if name in buffers else part for part in _parts(tensor.detach())]
                for name, tensor in tensors.items()
            }
            return False
        for name, tensor in tensors.items():
            if (earlier := self._tensors[name]) is not tensor:
                for old, new in zip(_parts(earlier), _parts(tensor), strict=True):
                    old.data = new.data
                owner, _, attribute = name.rpartition(".")
                setattr(module.get_submodule(owner), attribute, earlier)
        return True

    def _equal(self, tensors: dict[str, torch.Tensor]) -> bool:
        parts = {name: list(_parts(tensor.detach())) for name, tensor in tensors.items()}
        return parts.keys() == self._values.keys() and all(
            len(parts[name]) == len(values) and all(map(_is_same, parts[name], values))
            for name, values in self._values.items()
        )
