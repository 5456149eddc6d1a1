"""One call of an op, which can be made again and again on fresh copies of its arguments."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from assay._native import Row
from assay.adapter.ops import has_plain_storage
from assay.adapter.watcher import Args, Kwargs, Watcher
from assay.ir.copying import Mover
from assay.ir.dtypes import is_inexact
from assay.ir.op import Kind, Op
from assay.ir.trees import tensors_in, with_tensors
from assay.models.losses import mean_of_all
from assay.subject import Calling, Instance, Subject

_ELEMENTS_PER_TENSOR = 8192  # take as long to judge as one more tensor does
_PRODUCTS_PER_ELEMENT = 16


@dataclass
class Trace:
    """What a call was seen to do."""

    # For each op on its way, the cost of its calls, of its products and then of each result, in elements.
    sizes: dict[tuple[Op, int], int] = field(default_factory=dict)
    written: set[int] = field(default_factory=set)  # the ids of the arguments that it overwrites
    truncates: bool = False  # it casts to an integer, which is undefined for NaN and infinity

    @property
    def rows(self) -> list[Row]:
        return [op.row for op, _ in self.sizes]


@dataclass
class Call:
    function: Callable[..., Any]
    args: Args
    kwargs: Kwargs
    traits: dict[int, str] = field(default_factory=dict)  # of its tensors, by their ids
    arrange_gradient: Callable[[torch.Tensor, torch.Tensor], torch.Tensor] | None = None

    def _copies(self) -> Any:
        return with_tensors((self.args, self.kwargs), Mover(always_copy=True))

    def run(self) -> Any:
        """With its backward pass, if it has one."""
        return self._run_on(*self._copies())

    def _run_on(self, args: Args, kwargs: Kwargs) -> Any:
        result = self.function(*args, **kwargs)
        if roots := [tensor for tensor in tensors_in(result) if tensor.requires_grad]:
            torch.autograd.backward(roots, [_ones_for(root) for root in roots])
        return result

    def trace(self) -> Trace:
        copies, tracing = self._copies(), _Tracing()
        with tracing:
            self._run_on(*copies)
        pairs = zip(tensors_in((self.args, self.kwargs)), tensors_in(copies), strict=True)
        written = {
            id(given)
            for given, copy in pairs
            if has_plain_storage(copy) and copy.untyped_storage() in tracing.written
        }
        return Trace(tracing.sizes, written, tracing.truncates)

    def has_valid_shapes(self) -> bool:
        """According to the meta kernels, which read no memory. False too for an op that has none."""
        try:
            args, kwargs = with_tensors((self.args, self.kwargs), lambda tensor: tensor.detach().to("meta"))
            self.function(*args, **kwargs)
        except Exception:
            return False
        return True

    def on_cpu(self, floats: torch.dtype | None = None) -> "Call":
        move = Mover("cpu", floats)
        args, kwargs = with_tensors((self.args, self.kwargs), move)
        return replace(self, args=args, kwargs=kwargs | ({"device": "cpu"} if "device" in kwargs else {}))

    def subject(self) -> Subject:
        function = self.function

        def forward(*args: Any, **kwargs: Any) -> Any:  # Dynamo needs a frame, which a built-in lacks
            return function(*args, **kwargs)

        module = Calling(forward)
        return Subject(
            lambda seed: Instance(module, *self._copies()),
            mean_of_all,
            arrange_gradient=self.arrange_gradient,
        )


def _ones_for(root: torch.Tensor) -> torch.Tensor:
    """Contiguous, so that the sample's own gradient is the second layout that its kernels meet."""
    return root.new_ones(root.shape) if has_plain_storage(root) else torch.ones_like(root)


class _Tracing(Watcher):
    def __init__(self) -> None:
        super().__init__()
        self.sizes: dict[tuple[Op, int], int] = {}
        self.written: set[torch.UntypedStorage] = set()
        self.truncates = False

    def call(self, op: Op, args: Args, kwargs: Kwargs) -> Any:
        self.written |= {
            tensor.untyped_storage()
            for tensor in filter(has_plain_storage, tensors_in(op.written(args, kwargs)))
        }
        result = op.target(*args, **kwargs)
        parts = tensors_in(result)
        self.truncates |= op.row.casts and not is_inexact(parts[0].dtype) and parts[0].dtype != torch.bool
        # A long input and a long filter may give a short result.
        factors = sorted(x.numel() for x in tensors_in(args))[-2:] if op.row.kind is Kind.CONVOLUTION else []
        work = [len(parts) * _ELEMENTS_PER_TENSOR, math.prod(factors) // _PRODUCTS_PER_ELEMENT]
        for i, size in enumerate([*work, *(part.numel() for part in parts)]):
            self.sizes[op, i] = self.sizes.get((op, i), 0) + max(size, 1)
        return result
