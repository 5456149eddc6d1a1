"""What a generated wrapper calls back into."""

import itertools
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from assay.adapter.kernel_plan import KernelPlan
from assay.adapter.stages import History, JointHistory
from assay.ir.fragment import Fragment
from assay.ir.gap import Gap
from assay.ir.tensors import poison

PROBE = "assay_probe"
BoxedCall = Callable[[list[Any]], Any]


@dataclass
class Lowered:
    """One forward or backward graph that Inductor has compiled."""

    backward: bool
    final: Fragment
    plan: KernelPlan | None = None
    why_no_plan: Gap | None = None
    # Earlier forms of the graph.
    history: History | None = None
    joint: JointHistory | None = None
    source_file: str = field(default="", compare=False)

    def kernel_source(self, name: str) -> str:
        source = Path(self.source_file).read_text(encoding="utf-8")
        found = re.search(
            rf"^{re.escape(name)} = async_compile\..*?^'''.*?\)$", source, re.DOTALL | re.MULTILINE
        )
        return found[0] + "\n" if found else ""


Listener = Callable[[Lowered, BoxedCall, list[Any]], Any]


def unprobed(lowered: Lowered, call: BoxedCall, args: list[Any]) -> Any:
    return call(args)


@dataclass
class _Switchboard:
    fresh: dict[int, Lowered] = field(default_factory=dict)
    numbers: Iterator[int] = field(default_factory=itertools.count)
    listener: Listener | None = None
    probe: Callable[..., None] | None = None


_switchboard = _Switchboard()


@contextmanager
def _connecting(name: str, value: Any) -> Iterator[None]:
    before = getattr(_switchboard, name)
    setattr(_switchboard, name, value)
    try:
        yield
    finally:
        setattr(_switchboard, name, before)


def listening(listener: Listener | None) -> Any:
    """Hands every call of a compiled graph to `listener`."""
    return _connecting("listener", listener)


def probing(probe: Callable[..., None]) -> Any:
    """Shows `probe` the buffers of the graph now running, which starts each of them poisoned."""
    return _connecting("probe", probe)


def enrol(lowered: Lowered) -> str:
    """The lines that connect a wrapper to its graph."""
    number = next(_switchboard.numbers)
    _switchboard.fresh[number] = lowered
    return f"\nfrom {__name__} import connect\ncall = connect(globals(), {number})\n"


def connect(namespace: dict[str, Any], number: int) -> BoxedCall:
    lowered = _switchboard.fresh.pop(number)
    call: BoxedCall = namespace["call"]

    def probe(*shown: Any) -> None:
        if _switchboard.probe:
            _switchboard.probe(*shown)

    def poisoning(allocate: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *args: poison(allocate(*args)) if _switchboard.probe else allocate(*args)

    def entry(args: list[Any]) -> Any:
        lowered.source_file = namespace["__file__"]
        return _switchboard.listener(lowered, call, args) if _switchboard.listener else call(args)

    namespace[PROBE] = probe
    namespace.update(
        {key: poisoning(value) for key, value in namespace.items() if key.startswith("empty_strided_")}
    )
    return entry
