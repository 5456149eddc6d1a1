"""Running part of a live program again, on copies. Its other threads run on, and must notice nothing."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from assay.adapter.numerics import forked_generators
from assay.adapter.watcher import Args, Kwargs, Watcher
from assay.ir.gap import CannotJudge, Reason
from assay.ir.op import Op

_thread = threading.local()


def is_replaying() -> bool:
    return getattr(_thread, "is_replaying", False)


@contextmanager
def replaying(device: torch.device) -> Iterator[None]:
    _thread.is_replaying = True
    try:
        with forked_generators(device):
            yield
    finally:
        _thread.is_replaying = False


def seed_forked_generators(device: torch.device, seed: int) -> None:
    """`torch.manual_seed` would also seed other devices, even those that have yet to be used."""
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        with torch.accelerator.device_index(device.index):
            getattr(torch, device.type).manual_seed(seed)


class Refusing(Watcher):
    """Raises `CannotJudge` before any op that must not be called a second time."""

    def __init__(self, is_refused: Callable[[Op], bool], why: str = "") -> None:
        super().__init__()
        self._is_refused, self._why = is_refused, why

    def _refuse(self, op: Op) -> None:
        if self._is_refused(op):
            raise CannotJudge(Reason.SIDE_EFFECTS, op.label, self._why)

    def call(self, op: Op, args: Args, kwargs: Kwargs) -> object:
        self._refuse(op)
        return super().call(op, args, kwargs)

    def call_composed(self, op: Op, args: Args, kwargs: Kwargs) -> object:
        self._refuse(op)
        return super().call_composed(op, args, kwargs)
