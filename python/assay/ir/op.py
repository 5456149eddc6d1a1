from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from assay._native import Kind, Role, Row, row_of

__all__ = ["INDEXING_ARGUMENTS", "Kind", "Op", "Role", "plain_op"]

INDEXING_ARGUMENTS = frozenset({"index", "indices", "mask", "condition", "sorter"})


@dataclass(eq=False)
class Op:
    """A dispatcher op, or a plain function that a graph calls. Get one from `adapter.ops.op_of`."""

    target: Callable[..., Any]
    name: str  # for people. What depends on which op this is goes by `row`.
    label: str  # with its namespace
    row: Row
    is_dispatched: bool = False
    is_higher_order: bool = False
    is_lowering: bool = False  # a stand-in for several nodes, which only Inductor's lowering can call
    is_pointwise: bool = False
    is_random: bool = False
    is_view: bool = False
    # Such as `reshape` and `to`, which arrive whole wherever autograd is off, and are views only at times.
    may_copy: bool = False
    shapes_by_value: bool = False  # the shape of its result depends on the values of its operands
    defaults: dict[str, Any] = field(default_factory=dict)  # of every argument, in order
    overwrites: Sequence[str] = ()  # arguments
    outs: Sequence[str] = ()  # those of them that only receive a result
    decomposition: Callable[..., Any] | None = None  # PyTorch's own definition of it in Python
    reference: Callable[..., Any] | None = None  # in place of what its row names
    is_formula: bool = False  # that reference is a user's, each of whose ops may round
    role: Role = field(init=False)
    # Batch norm updates its running statistics without declaring it.
    _updates_statistics: bool = field(init=False)

    def __post_init__(self) -> None:
        self.role = self.row.role
        self._updates_statistics = (
            not self.overwrites and {"running_mean", "training"} <= self.defaults.keys()
        )

    @property
    def is_allocator(self) -> bool:
        return self.role is Role.ALLOCATES

    @property
    def is_composed(self) -> bool:
        """Whether it is judged through the ops that it calls."""
        return self.role in (Role.COMPOSED, Role.WRAPS_DRAW, Role.ORDERS) and not self.is_view

    @property
    def takes_indices(self) -> bool:
        return not INDEXING_ARGUMENTS.isdisjoint(self.defaults)

    def bind(self, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Every argument by name."""
        return {**self.defaults, **dict(zip(self.defaults, args, strict=False)), **kwargs}

    def written(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        """The arguments that this call overwrites, with lists flattened."""
        if not self.overwrites and not self._updates_statistics:
            return []
        named = self.bind(args, kwargs)
        names = self.overwrites
        if self._updates_statistics and named["training"]:
            names = ["running_mean", "running_var"]
        values = [named[name] if isinstance(named[name], list | tuple) else [named[name]] for name in names]
        return [value for group in values for value in group if value is not None]


def plain_op(
    label: str, target: Callable[..., Any], reference: Callable[..., Any], *, is_formula: bool = False
) -> Op:
    """A function from tensors to a list of them, as an op."""
    return Op(target, label, label, row_of("", False), reference=reference, is_formula=is_formula)
