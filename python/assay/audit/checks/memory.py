"""What an op does to memory beside computing values: what a view addresses, and where a write lands."""

from collections.abc import Callable
from typing import Any

import torch

from assay._native import OpModel, Side, Stage
from assay.adapter.ops import has_plain_storage
from assay.adapter.watcher import Args, Kwargs, Watcher
from assay.audit.judge import Assessment, Pair
from assay.audit.oracle import Oracle
from assay.audit.record import Record
from assay.audit.step import Step, as_written, running
from assay.ir.fragment import Place
from assay.ir.gap import Gap, Reason, gap_from
from assay.ir.op import Op
from assay.ir.tensors import facts_of, view_like, whole_storage
from assay.ir.trees import tensors_in, with_tensors

VIEW = "the view shares its base's memory, and has the right shape, offset, strides, dtype and sign"
VIEW_READ = "the view's elements, when copied to the host, are those that it addresses"
ALLOCATION = "the new tensor has the right shape, strides and dtype, and memory for them"
GUARD = "the memory around the result keeps its bytes"


def check_memory(oracle: Oracle, record: Record, step: Step) -> None:
    """Of the forward pass."""
    instance = step.prepare()
    try:
        with torch.no_grad(), step.autocast(), running(as_written, _Memory(oracle, record)):
            step.subject.drive(instance.module, instance)
    except Exception as error:
        record.unchecked(gap_from(error, "views and guard bands"), "ops")


class _Memory(Watcher):
    def __init__(self, oracle: Oracle, record: Record) -> None:
        super().__init__()
        self._oracle = oracle
        self._record = record

    def call(self, op: Op, args: Args, kwargs: Kwargs) -> Any:
        if not all(map(has_plain_storage, tensors_in((args, kwargs)))):
            return op.target(*args, **kwargs)
        is_view = op.is_view and not op.row.makes_constant and args and torch.is_tensor(args[0])
        return (self._view if is_view or op.is_allocator else self._write)(op, args, kwargs)

    def _view(self, op: Op, args: Args, kwargs: Kwargs) -> Any:
        """Or an allocation, which is a view of new memory."""
        right_geometry = geometry_on_meta(op, args, kwargs)
        result = op.target(*args, **kwargs)
        views = tensors_in(result)
        if not all(map(has_plain_storage, views)):
            return result
        try:
            exact = right_geometry()
        except NotImplementedError as error:
            self._record.unchecked(Gap(Reason.NO_REFERENCE, op.label, str(error)), "ops")
            return result
        observed = [n for view in views for n in geometry(view, args[0])]
        identity = ALLOCATION if op.is_allocator else VIEW
        self._judge(op, args, identity, torch.tensor([0, *observed]), torch.tensor([0, *exact]))
        # On the host, elements at the right addresses are the right values.
        if observed == exact and op.is_view and views and views[-1].numel() and not views[-1].is_cpu:
            view = views[-1]
            if self._oracle.is_large(whole_storage(view)):
                return result  # two copies of it may not fit the host
            self._judge(op, args, VIEW_READ, view.cpu(), self._oracle.widen(addressed_by(view)))
        return result

    def _write(self, op: Op, args: Args, kwargs: Kwargs) -> Any:
        written = tensors_in(op.written(args, kwargs))
        roomy = [tensor for tensor in written if tensor.nbytes < tensor.untyped_storage().nbytes()]
        before = [(tensor.shape, bytes_around(tensor, written)) for tensor in roomy]
        result = op.target(*args, **kwargs)
        for tensor, (shape, around) in zip(roomy, before, strict=True):
            if tensor.shape == shape:  # an `out` of another shape is resized, and may then lie anywhere
                self._judge(op, args, GUARD, bytes_around(tensor, written), around)
        return result

    def _judge(self, op: Op, args: Args, identity: str, observed: torch.Tensor, exact: torch.Tensor) -> None:
        pair = Pair(observed, exact, self._oracle.allowance(OpModel(), observed.dtype), identity=identity)
        assessment = Assessment(pair.screen(self._oracle), pair=pair)
        self._record.obligations("ops", [None])
        if assessment.is_wrong:
            finding = self._record.find(assessment, Side.EAGER, Stage.OP, Place(), ops=[op.label])
            finding.inputs = [facts_of(tensor) for tensor in tensors_in(args)]


def geometry_on_meta(op: Op, args: Args, kwargs: Kwargs) -> Callable[[], list[int]]:
    """Make it before the call, which may change its operand's."""
    args, kwargs = with_tensors((args, kwargs), _without_values)
    if op.is_allocator:
        kwargs |= {"device": torch.device("meta"), "pin_memory": None}
    return lambda: [n for view in tensors_in(op.target(*args, **kwargs)) for n in geometry(view, args[0])]


def addressed_by(view: torch.Tensor) -> torch.Tensor:
    """Its elements on the host, with no help from the device's own reading of strides."""
    return view_like(whole_storage(view).cpu(), view)


def _without_values(tensor: torch.Tensor) -> torch.Tensor:
    """A twin on the meta device, where no backend's kernel runs."""
    memory = torch.empty(
        tensor.untyped_storage().nbytes() // tensor.itemsize, dtype=tensor.dtype, device="meta"
    )
    twin = memory.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
    twin = twin.conj() if tensor.is_conj() else twin
    return torch._neg_view(twin) if tensor.is_neg() else twin


def geometry(view: torch.Tensor, base: object) -> list[int]:
    """Leaves out what addresses no element, such as the stride of an axis of one."""
    kind = [view.itemsize, view.is_floating_point(), view.is_complex(), view.is_conj(), view.is_neg()]
    if not view.numel():
        return [*view.shape, *kind]
    strides = [stride * (size > 1) for size, stride in zip(view.shape, view.stride(), strict=True)]
    is_alias = isinstance(base, torch.Tensor) and view.untyped_storage() is base.untyped_storage()
    last = int(view.storage_offset()) + sum(
        (size - 1) * stride for size, stride in zip(view.shape, strides, strict=True)
    )
    return [
        is_alias,
        last * view.itemsize < view.untyped_storage().nbytes(),
        *view.shape,
        int(view.storage_offset()),
        *strides,
        *kind,
    ]


def bytes_around(tensor: torch.Tensor, written: list[torch.Tensor]) -> torch.Tensor:
    """A copy of its storage, with zeros wherever the op may write."""
    storage = tensor.untyped_storage()
    memory = torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(storage).to("cpu", copy=True)
    for own in written:
        if own.untyped_storage() is storage and own.numel():
            size = own.itemsize
            strides = [stride * size for stride in own.stride()]
            memory.as_strided((*own.shape, size), (*strides, 1), own.storage_offset() * size).zero_()
    return memory
