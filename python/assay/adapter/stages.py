"""The forms that a graph takes in the compiler, and how to run each in place of its kernels."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from assay import _native
from assay.adapter.fx_graphs import Snapshot
from assay.ir.fragment import Fragment, Node, Ref, pick, run_node


class Stage(NamedTuple):
    phase: int
    name: str = ""  # of the pass that has just run
    occurrence: int = 0


DYNAMO, PRE_GRAD, AOT, JOINT, FREEZING, PARTITION, POST_GRAD, FINAL = range(8)
FINDING_STAGES = {DYNAMO: _native.Stage.DYNAMO, AOT: _native.Stage.AOT}  # the rest are graph passes
PHASE_NAMES = {
    PRE_GRAD: "pre-grad passes",
    JOINT: "joint passes",
    FREEZING: "freezing",
    PARTITION: "partitioner",
    POST_GRAD: "post-grad passes",
}


@dataclass
class History:
    """A snapshot for each stage that changed one graph."""

    module: Any
    phase: int
    changes: list[tuple[Stage, Snapshot]] = field(default_factory=list)

    def record(self, stage: Stage) -> None:
        snapshot = Snapshot(self.module)
        if not self.changes or not snapshot.is_like(self.changes[-1][1]):
            self.changes.append((stage, snapshot))

    def as_of(self, stage: Stage, rank: Callable[[Stage], Any]) -> Snapshot:
        return [snapshot for changed, snapshot in self.changes if rank(changed) <= rank(stage)][-1]


@dataclass
class JointHistory(History):
    """The graph before it is partitioned. In inference it never is, and has no `forward_outputs`."""

    forward_outputs: int | None = None
    frozen: dict[int, Any] = field(default_factory=dict)  # by position: inputs that freezing made constants
    _suspended: list[dict[int, Any]] = field(default_factory=list)

    def run_half(
        self, joint: Snapshot, half: Snapshot, backward: bool, args: list[Any], announce: Any
    ) -> list[Any]:
        """Runs the part of the joint graph that `half` was cut from. The backward resumes the forward."""
        fragment = joint.fragment
        if self.forward_outputs is None:
            rest = iter(args)
            inputs = [self.frozen[i] if i in self.frozen else next(rest) for i in range(len(fragment.inputs))]
            return fragment.run(inputs, announce)
        values = self._suspended.pop() if backward else dict(fragment.constants)
        given = dict(zip(half.input_names, args, strict=True))
        real = {
            id: given[name]
            for id, name in zip(fragment.inputs, joint.input_names, strict=True)
            if name in given
        }
        real = {id: value for id, value in real.items() if id not in values}
        values.update(real)
        # The backward reads an input as it was before the forward overwrote it.
        overwritten = {node.args[0].id for node in fragment.nodes if _is_copy_into(node, real)}
        values.update({id: real[id].clone() for id in overwritten})
        for node in fragment.nodes:
            if node.id not in values and all(read in values for read in node.reads()):
                scope = (
                    values | {node.args[0].id: real[node.args[0].id]} if _is_copy_into(node, real) else values
                )
                values[node.id] = run_node(node, scope, announce)
        if backward:
            return [pick(values, output) for output in fragment.outputs[self.forward_outputs :]]
        self._suspended.append(values)
        outputs = [pick(values, output) for output in fragment.outputs[: self.forward_outputs]]
        return outputs + _stand_ins(half, self.forward_outputs)


def _is_copy_into(node: Node, inputs: dict[int, Any]) -> bool:
    return node.op.row.copies_into and isinstance(node.args[0], Ref) and node.args[0].id in inputs


def _stand_ins(forward: Snapshot, first: int) -> list[Any]:
    """What autograd is given to save. The backward never reads it."""
    saved = forward.rows[-1][2][0][first:]
    return [torch.empty(0) if isinstance(node.meta.get("val"), torch.Tensor) else 0 for node in saved]


def is_runnable(fragment: Fragment) -> bool:
    return not any(node.op.is_lowering for node in fragment.nodes)
