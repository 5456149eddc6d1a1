"""What a generated wrapper calls back into."""

import itertools
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from assay.adapter.fx_graphs import Fold
from assay.adapter.kernel_plan import KernelPlan
from assay.adapter.stages import History, JointHistory
from assay.ir.fragment import Fragment
from assay.ir.gap import Gap
from assay.ir.tensors import poison

PROBE = "assay_probe"
ENTRY = -1  # the number of the probe that shows a body its inputs
BoxedCall = Callable[[list[Any]], Any]


@dataclass
class Lowered:
    """One forward or backward graph that Inductor has compiled."""

    backward: bool
    final: Fragment
    plans: list[KernelPlan] = field(default_factory=list)  # its own, then those of its control flow's bodies
    why_no_plan: Gap | None = None
    # Earlier forms of the graph.
    history: History | None = None
    joint: JointHistory | None = None
    folds: list[Fold] = field(default_factory=list)  # behind its constants
    source: str = ""
    kernels: dict[str, str] = field(default_factory=dict)  # their sources, by name

    def kernel_source(self, name: str) -> str:
        found = re.search(
            rf"^{re.escape(name)} = async_compile\..*?^'''.*?\)$", self.source, re.DOTALL | re.MULTILINE
        )
        return found[0] + "\n" if found else self.kernels.get(name, "")


Listener = Callable[[Lowered, BoxedCall, list[Any]], Any]


def unprobed(lowered: Lowered, call: BoxedCall, args: list[Any]) -> Any:
    return call(args)


class _Switchboard(threading.local):
    listener: Listener | None = None
    probe: Callable[..., None] | None = None
    error: BaseException | None = None  # that a probe could not raise through C++


_switchboard = _Switchboard()
_fresh: dict[int, Lowered] = {}  # whose wrappers have yet to be loaded
_numbers = itertools.count()


@contextmanager
def _connecting(name: str, value: Any) -> Iterator[None]:
    before = getattr(_switchboard, name)
    setattr(_switchboard, name, value)
    try:
        yield
    finally:
        setattr(_switchboard, name, before)


def listening(listener: Listener | None) -> Any:
    """Hands every call of a compiled graph in this thread to `listener`."""
    return _connecting("listener", listener)


def is_listened_to() -> bool:
    return _switchboard.listener is not None or _switchboard.probe is not None


def probing(probe: Callable[..., None]) -> Any:
    """Shows `probe` the buffers of the graph now running, which starts each of them poisoned.

    It is called with the number of a plan, the number of one of its probes, and the values.
    """
    return _connecting("probe", probe)


def show(*shown: Any) -> None:
    if _switchboard.probe and not _switchboard.error:
        _switchboard.probe(*shown)


def allocated(buffer: Any) -> Any:
    return poison(buffer) if _switchboard.probe else buffer


@contextmanager
def raising_later() -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        _switchboard.error = error


def call_graph(lowered: Lowered, call: BoxedCall, args: list[Any]) -> Any:
    def call_and_raise(args: list[Any]) -> Any:
        with _connecting("error", None):
            result = call(args)
            if _switchboard.error:
                raise _switchboard.error
        return result

    # A custom op may call one graph from within another, whose probe this is.
    with _connecting("probe", None):
        return (_switchboard.listener or unprobed)(lowered, call_and_raise, args)


def enrol(lowered: Lowered) -> str:
    """The lines that connect a wrapper to its graph."""
    number = next(_numbers)
    _fresh[number] = lowered
    return f"\nfrom {__name__} import connect\ncall = connect(globals(), {number})\n"


def connect(namespace: dict[str, Any], number: int) -> BoxedCall:
    lowered = _fresh.pop(number)

    def poisoning(allocate: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *args: allocated(allocate(*args))

    namespace[PROBE] = show
    namespace.update(
        {key: poisoning(value) for key, value in namespace.items() if key.startswith("empty_strided_")}
    )
    call: BoxedCall = namespace["call"]
    return lambda args: call_graph(lowered, call, args)
