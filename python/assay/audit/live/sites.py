"""What makes two calls alike: the same op, layer and source line, with the same shapes and settings."""

import sys
import weakref
from pathlib import Path
from types import FrameType
from typing import Any

import torch

from assay.adapter.fx_graphs import is_library_file
from assay.adapter.ops import latest_autograd_node, running_autograd_node
from assay.audit.locator import Locator
from assay.ir.fragment import Place

_NODES_REMEMBERED = 2**17
_PLAIN = frozenset({int, bool, str, type(None), torch.dtype, torch.device, torch.layout, torch.memory_format})


def form_of(value: Any) -> Any:
    """All of an argument that may choose a kernel."""
    kind = type(value)
    if kind in _PLAIN:
        return value
    if isinstance(value, torch.Tensor):
        try:
            return value.dtype, value.shape, value.stride(), value.is_cpu
        except RuntimeError:  # it is sparse or nested
            return value.dtype, value.layout
    if isinstance(value, list | tuple):
        return tuple(map(form_of, value))
    # An exponent of 2 or 0.5 has a kernel of its own, but a learning rate changes at every step.
    return value if kind is float and abs(value) <= 4 and (value * 4).is_integer() else kind


class Sites(Locator):
    """A site stands for an op at one source line in one layer, and is far cheaper to find than its place.

    The layer is known by the parameter that was used last.
    """

    def __init__(self) -> None:
        super().__init__(torch.nn.Module())
        self.is_recorded = False  # whether autograd has made a node for the latest call
        self.is_new_node = False  # and for no earlier one at its site
        self._layer = 0
        self._latest_node = -1
        self._sites_by_node: dict[int, tuple[int, int]] = {}
        self._places: dict[int, Place] = {}  # by site
        self._root: weakref.ref[torch.nn.Module] | None = None

    def site_of(self, op: Any, args: tuple[Any, ...], *, is_view: bool = False) -> int:
        """A backward op has the site of its forward. A view needs one only for that."""
        for arg in args:
            if type(arg) is torch.nn.Parameter:
                self._layer = id(arg)
        node = latest_autograd_node()
        self.is_recorded, self._latest_node, self.is_new_node = node != self._latest_node, node, False
        if is_view and not self.is_recorded:
            return 0
        inherited = self._running_site()
        if inherited is not None and not torch.is_grad_enabled():
            return inherited
        frame = sys._getframe(1)
        while frame.f_back and is_library_file(frame.f_code.co_filename):
            frame = frame.f_back
        site = hash((op, self._layer, id(frame.f_code), frame.f_lasti, inherited))
        if self.is_recorded:
            self._sites_by_node[node % _NODES_REMEMBERED] = node, site
            if site not in self._places:
                self.is_new_node, self._places[site] = True, self._search_stack()
        return site

    def _running_site(self) -> int | None:
        running = running_autograd_node()
        if running is None:
            return None
        node, site = self._sites_by_node.get(running % _NODES_REMEMBERED, (running, 0))
        return site if node == running else 0

    def here(self) -> tuple[Place, bool]:
        site = self._running_site()
        return (self._search_stack(), False) if site is None else (self._places.get(site, Place()), True)

    def _search_stack(self) -> Place:
        """A module is named from the outermost one that is running."""
        modules, source = [], ""
        frame: FrameType | None = sys._getframe()
        while frame is not None:
            code = frame.f_code
            if not source and not is_library_file(code.co_filename):
                source = f"{Path(code.co_filename).name}:{frame.f_lineno}"
            if code.co_name == "forward" and isinstance(own := frame.f_locals.get("self"), torch.nn.Module):
                modules.append(own)
            frame = frame.f_back
        if modules and not (self._root and self._root() is modules[-1] and id(modules[0]) in self._names):
            self._root = weakref.ref(modules[-1])
            self._names = {id(child): name for name, child in modules[-1].named_modules()}
        return Place(next((self._names[id(m)] for m in modules if id(m) in self._names), ""), source)
