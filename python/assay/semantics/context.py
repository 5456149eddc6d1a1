from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import torch

from assay._native import Lane
from assay.ir.fragment import Node
from assay.ir.gap import CannotJudge, Reason

Named = dict[str, Any]  # an op's arguments, by name


class Taken(NamedTuple):
    """What a real call drew, or chose where several answers are right."""

    value: torch.Tensor
    # Otherwise it is the subject of the judgement, and is kept only where it is a right answer.
    is_binding: bool = True


class Context(NamedTuple):
    """What a reference may need to know of the real call."""

    node: Node
    dtype: torch.dtype  # of its first float argument
    device: torch.device
    drawn: Sequence[torch.Tensor]  # the results that its row lists as such
    taken: Taken | None
    with_autograd: Callable[[], AbstractContextManager[Any]]
    lane: Lane
    operand_dtypes: Sequence[torch.dtype]  # of its tensor arguments, in order

    def own_kernel(self, named: Named) -> Any:
        return self.node.op.target(**named)

    def no_reference(self, why: str) -> CannotJudge:
        return CannotJudge(Reason.NO_REFERENCE, self.node.op.label, why)


# It returns None in place of a result that has no defined value.
Reference = Callable[[Named, Context], Any]
