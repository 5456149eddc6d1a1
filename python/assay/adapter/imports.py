"""Acting once a module has been imported, so that Assay imports nothing sooner than the program would."""

import importlib.util
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any


class _Loader:
    """Stands in for a module's own loader until the module is loaded."""

    def __init__(self, own: Any, waiting: "_Waiting") -> None:
        self._own, self._waiting = own, waiting

    def __getattr__(self, name: str) -> Any:
        return getattr(self._own, name)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        module.__loader__ = module.__spec__.loader = self._own
        self._waiting.is_busy = True
        try:
            self._own.exec_module(module)
        finally:
            self._waiting.is_busy = False
        self._waiting.act_if_imported()


class _Waiting:
    """Follows the outermost imports from one package, since its modules are half made until those end."""

    def __init__(self, name: str, action: Callable[[], None]) -> None:
        self._name, self._action = name, action
        self.is_busy = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if self.is_busy or name.partition(".")[0] != self._name.partition(".")[0] or name in sys.modules:
            return None
        self.is_busy = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self.is_busy = False
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec.loader, self)
        return spec

    def act_if_imported(self) -> None:
        if self._name in sys.modules and self in sys.meta_path:
            self.cancel()
            self._action()

    def cancel(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)


def after_import(name: str, action: Callable[[], None]) -> Callable[[], None]:
    """At once, if it has been imported already. Gives the function that calls the action off."""
    waiting = _Waiting(name, action)
    sys.meta_path.insert(0, waiting)
    waiting.act_if_imported()
    return waiting.cancel


def is_in_awaited_import() -> bool:
    """Until it ends, to import more of that package could go round in a circle."""
    return any(isinstance(finder, _Waiting) and finder.is_busy for finder in sys.meta_path)
