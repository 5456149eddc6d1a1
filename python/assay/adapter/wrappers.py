"""What a generated wrapper calls back into. Its source names its plan, so a cached one has probes too."""

import os
import pickle
import re
import traceback
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from assay.adapter.probes import PROBE
from assay.adapter.stages import History, JointHistory
from assay.audit.fragment import Fragment
from assay.audit.kernel_plan import KernelPlan
from assay.audit.tensors import poison
from assay.errors import StartOver

BoxedCall = Callable[[list[Any]], Any]


@dataclass
class Lowered:
    """One forward or backward graph that Inductor has compiled."""

    backward: bool
    final: Fragment
    plan: KernelPlan | None
    why_no_plan: str = ""
    # Earlier forms of the graph. They exist only if it was compiled in this process.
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


@dataclass
class _Switchboard:
    fresh: dict[str, Lowered] = field(default_factory=dict)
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


def plan_folder() -> Path | None:
    """Only a cache that belongs to one stack and to Assay alone may be used."""
    cache = os.environ.get("ASSAY_CACHE_DIR")
    return Path(cache, "plans") if cache else None


def enrol(lowered: Lowered, keep: bool) -> str:
    """The line that connects a wrapper to its plan."""
    name = uuid.uuid4().hex
    _switchboard.fresh[name] = lowered
    folder = plan_folder()
    if keep and folder:
        try:
            saved = pickle.dumps((lowered.backward, lowered.final, lowered.plan, lowered.why_no_plan))
            folder.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(saved)
        except (OSError, pickle.PicklingError, TypeError, AttributeError, RuntimeError):
            traceback.print_exc()  # a later run finds no plan, and compiles afresh
    return f"\nfrom {__name__} import connect\ncall = connect(globals(), {name!r})\n"


def connect(namespace: dict[str, Any], name: str) -> BoxedCall:
    lowered = _switchboard.fresh.pop(name, None)
    folder = plan_folder()
    if lowered is None and folder and (folder / name).exists():
        lowered = Lowered(*pickle.loads((folder / name).read_bytes()))
    call: BoxedCall = namespace["call"]

    def probe(*shown: Any) -> None:
        if _switchboard.probe:
            _switchboard.probe(*shown)

    def poisoning(allocate: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *args: poison(allocate(*args)) if _switchboard.probe else allocate(*args)

    def entry(args: list[Any]) -> Any:
        if lowered is None:
            raise StartOver
        lowered.source_file = namespace["__file__"]
        return _switchboard.listener(lowered, call, args) if _switchboard.listener else call(args)

    namespace[PROBE] = probe
    namespace.update(
        {key: poisoning(value) for key, value in namespace.items() if key.startswith("empty_strided_")}
    )
    return entry
