"""Collectives as the dispatcher sees them: what each rank gives, and what each must then hold."""

import functools
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, distributed

from assay.ir.gap import CannotJudge, Reason
from assay.ir.op import Op
from assay.ir.trees import flatten, tensors_in

Given = list[list[Tensor]]  # by the ranks that are read, in order
# By the number of a ReduceOp. A mean is a sum until its last step.
_MEAN = 1
_REDUCTIONS: dict[int, Callable[[Tensor, Tensor], Tensor]] = {
    0: torch.add,
    _MEAN: torch.add,
    2: torch.mul,
    3: torch.minimum,
    4: torch.maximum,
    5: torch.bitwise_and,
    6: torch.bitwise_or,
    7: torch.bitwise_xor,
}


def has_ranks() -> bool:
    return distributed.is_available() and distributed.is_initialized()


def has_group_in_python() -> bool:
    """Its collectives go round the dispatcher."""
    return has_ranks() and type(distributed.group.WORLD) is not distributed.ProcessGroup


def own_rank(otherwise: int) -> int:
    if has_ranks():
        return distributed.get_rank()
    given = os.environ.get("RANK", "")
    return int(given) if given.isdigit() and otherwise < 0 else otherwise


@functools.cache
def is_collective(op: Op) -> bool:
    return op.label.startswith("c10d.")


@functools.cache
def is_recipe_of_collectives(op: Op) -> bool:
    """Such as the functional ones, which copy their operands and then call the others."""
    return op.label.startswith(("_c10d_functional", "c10d_functional."))


def involves_other_ranks(op: Op) -> bool:
    return is_collective(op) or is_recipe_of_collectives(op)


def may_have_side_effects(op: Op) -> bool:
    """Nobody knows what else a custom op does, and to repeat a collective would hang the other ranks."""
    is_custom = op.is_dispatched and op.is_composed
    return is_custom or involves_other_ranks(op) or op.name == "with_effects"


def is_distributed(module: torch.nn.Module) -> bool:
    """Whether it talks to other ranks as it runs, as DDP, FSDP and tensor parallel do."""
    kinds = {kind for part in (*module.modules(), *module.parameters()) for kind in type(part).__mro__}
    homes = ("torch.distributed.fsdp", "torch.distributed.tensor", "torch.nn.parallel.distributed")
    return any(kind.__module__.startswith(homes) for kind in kinds)


@dataclass
class Collective:
    """One rank's call. Ranks are counted within the group."""

    channel: str  # equal on all the ranks that take part in the same series of calls
    rank: int
    given: list[Tensor]
    readers: list[int]  # the ranks whose results depend on what this one gives
    sources: list[int]  # and those on which this one's depend
    results: list[Tensor]
    expected: Callable[[Given], list[Tensor]]  # flat
    alike: list[Tensor] = field(default_factory=list)  # those that are of one size on every rank
    rounds: bool = False
    is_awaited: bool = False  # the program waits for it at once
    sequence: int = 0  # by the group's own count, where it keeps one


def _job() -> str:
    """Tells this set of ranks from others that use the same folder."""
    store = distributed.distributed_c10d._get_default_store()
    while hasattr(store, "underlying_store"):
        store = store.underlying_store
    return str(getattr(store, "port", None) or getattr(store, "path", ""))


def collective_of(op: Op, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Collective | None:
    """None if it carries no values. Raises `CannotJudge` for one whose meaning is not known."""
    named, name = op.bind(args, kwargs), op.name.strip("_")
    if "barrier" in name or "process_group" not in named:
        return None
    group: Any = distributed.ProcessGroup.unbox(named["process_group"])
    channel = f"{_job()} {group.group_name}"
    if name in ("send", "recv"):
        return _point_to_point(channel, group.rank(), named)
    call = _among_all(name, group.rank(), group.size(), named, tensors_in(args[0]), tensors_in(args[1]))
    if call is None:
        raise CannotJudge(Reason.NO_REFERENCE, op.label, "it depends on other ranks")
    call.channel, call.is_awaited = f"{channel} {name}", not named.get("async_op", True)
    with suppress(RuntimeError):
        call.sequence = group._get_sequence_number_for_group()
    return call


def _flat(tensors: list[Tensor]) -> list[Tensor]:
    return [tensor.flatten() for tensor in tensors]


def _point_to_point(channel: str, rank: int, named: dict[str, Any]) -> Collective:
    source, target, tensors = named.get("src", rank), named.get("dst", rank), list(named["tensors"])
    channel = f"{channel} {source} to {target} tag {named['tag']}"
    if "dst" in named:
        return Collective(channel, rank, tensors, [target], [], [], lambda given: [], tensors)
    return Collective(channel, rank, [], [], [source], tensors, lambda given: _flat(given[0]), tensors)


def _among_all(
    name: str, rank: int, size: int, named: dict[str, Any], first: list[Tensor], second: list[Tensor]
) -> Collective | None:
    """`first` are the tensors that it writes. It reads those too, unless there are `second` ones."""
    everyone, root = list(range(size)), named.get("root_rank", 0)
    at_root = everyone if rank == root else []

    def reduced(given: Given) -> list[Tensor]:
        return [_reduce(named["reduce_op"].op(), _flat(list(alike))) for alike in zip(*given, strict=True)]

    def by_all(given: list[Tensor], expected: Callable[[Given], list[Tensor]], **more: Any) -> Collective:
        return Collective("", rank, given, everyone, everyone, first, expected, **more)

    if "reduce_op" in named and named["reduce_op"].op() not in _REDUCTIONS:
        return None
    match name:
        case "allreduce" | "allreduce_coalesced":
            return by_all(first, reduced, alike=first, rounds=True)
        case "reduce":
            return Collective("", rank, first, [root], at_root, first * (rank == root), reduced, first, True)
        case "reduce_scatter":
            return by_all(second, lambda given: reduced([[own[rank]] for own in given]), rounds=True)
        case "reduce_scatter_base" | "reduce_scatter_tensor_coalesced":
            return by_all(
                second,
                lambda given: reduced([[x.chunk(size)[rank] for x in _flat(own)] for own in given]),
                alike=second,
                rounds=True,
            )
        case "broadcast":
            return Collective(
                "", rank, first * (rank == root), at_root, [root], first, lambda g: _flat(g[0]), first
            )
        case "scatter":
            return Collective("", rank, second, at_root, [root], first, lambda g: _flat([g[0][rank]]), first)
        case "gather":
            return Collective(
                "", rank, second, [root], at_root, first, lambda g: _flat(list(flatten(g))), second
            )
        case "allgather" | "allgather_coalesced":
            return by_all(second, lambda given: _flat(list(flatten(given))), alike=first)
        case "allgather_base" | "allgather_into_tensor_coalesced":
            return by_all(
                second,
                lambda given: [torch.cat(_flat(list(alike))) for alike in zip(*given, strict=True)],
                alike=second,
            )
        case "alltoall":
            return by_all(second, lambda given: _flat([own[rank] for own in given]))
        case "alltoall_base":
            sizes = named["input_split_sizes"] or [len(second[0]) // size] * size
            return by_all(
                list(second[0].split(sizes)), lambda given: [torch.cat(_flat([own[rank] for own in given]))]
            )
    return None


def _reduce(kind: int, parts: list[Tensor]) -> Tensor:
    whole = functools.reduce(_REDUCTIONS[kind], parts[1:], parts[0].clone())
    return whole / len(parts) if kind == _MEAN else whole


def work_in(result: Any) -> Any:
    """What to wait for, if anything. A device may run the call on the program's own stream."""
    boxed = result[-1] if isinstance(result, tuple) else result
    try:
        return distributed.Work.unbox(boxed)
    except (RuntimeError, TypeError):
        return None
