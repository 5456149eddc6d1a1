"""Says which module and source line the running op belongs to."""

import sys
from pathlib import Path
from types import FrameType

import torch

from assay.adapter.fx_graphs import is_library_file
from assay.adapter.ops import latest_autograd_node, running_autograd_node
from assay.ir.fragment import Node, Place


class Locator:
    def __init__(self, module: torch.nn.Module) -> None:
        self._names = {id(child): name for name, child in module.named_modules()}
        self._forward_places: dict[int, Place] = {}
        self.node: Node | None = None  # the graph node being interpreted, which knows its own place

    def announce(self, node: Node | None) -> None:
        self.node = node

    def here(self) -> tuple[Place, bool]:
        """The place, and whether this is the backward pass. A backward op has the place of its forward."""
        running = running_autograd_node()
        if self.node is not None:
            return self.node.place, running is not None
        if running is not None:
            return self._forward_places.get(running, Place()), True
        place = self._search_stack()
        self._forward_places.setdefault(latest_autograd_node(), place)
        return place, False

    def _search_stack(self) -> Place:
        module: str | None = None
        frame: FrameType | None = sys._getframe()
        source = ""
        while frame is not None and module != "" and not (source and module):
            code = frame.f_code
            if not source and not is_library_file(code.co_filename):
                source = f"{Path(code.co_filename).name}:{frame.f_lineno}"
            if code.co_name == "forward":
                name = self._names.get(id(frame.f_locals.get("self")))
                if name == "":
                    return Place(module or "", source)
                module = module or name
            frame = frame.f_back
        return Place(module, source) if module else Place()
