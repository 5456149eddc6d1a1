from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from assay.audit.fragment import Node


class NoReference(Exception):
    """Something cannot be computed in fp64. That makes it unchecked: neither a finding nor a pass."""


class Context(NamedTuple):
    """What a reference may need to know of the real call."""

    dtype: torch.dtype  # of its first float argument
    draws: list[torch.Tensor]
    node: Node


# Takes the op's arguments by name. It returns None in place of a result that has no defined value.
Reference = Callable[[dict[str, Any], Context], Any]
