"""One real call of an op, as a claim."""

from dataclasses import replace
from functools import partial
from numbers import Number
from typing import Any

import torch

from assay._native import Scope
from assay.adapter.ops import has_plain_storage, with_memory
from assay.adapter.watcher import Args, Kwargs
from assay.audit.claim import Claim, claim_on
from assay.audit.lanes.cuts import gap_for_layout
from assay.audit.lanes.evaluation import Evaluation
from assay.ir.dtypes import is_inexact, is_narrow
from assay.ir.fragment import Fragment, Node, Ref, pick
from assay.ir.gap import CannotJudge
from assay.ir.op import Op
from assay.ir.structured import dense
from assay.ir.tensors import copy_of
from assay.ir.trees import dtypes_in, flatten, substitute, tensors_in, with_tensors
from assay.semantics.second_opinions import second_opinion_for
from assay.semantics.structured import StructuredCall


class EagerCall:
    """Make it before the call, to keep what the op overwrites."""

    def __init__(self, op: Op, args: Args, kwargs: Kwargs) -> None:
        self.op = op
        self.inputs: list[torch.Tensor] = []
        self._args, self._kwargs = with_tensors((args, kwargs), self._refer)
        self._written = op.written(self._args, self._kwargs)
        self.overwritten = [self.inputs[ref.id] for ref in self._written]
        self.is_plain = all(map(has_plain_storage, self.inputs))
        self.is_readable = self.is_plain or not gap_for_layout(op, self.inputs)
        self._structured = None
        if self.is_readable and not self.is_plain:
            self._structured = StructuredCall(op, args, kwargs)
            self.inputs = [x.clone() for x in self.inputs] if self.overwritten else self.inputs
        if self.is_plain and self.overwritten:
            doomed = {tensor.untyped_storage() for tensor in self.overwritten}
            self.inputs = [copy_of(t) if t.untyped_storage() in doomed else t for t in self.inputs]

    def _refer(self, tensor: torch.Tensor) -> Ref:
        self.inputs.append(with_memory(tensor))
        return Ref(len(self.inputs) - 1)

    def claim(self, result: Any, scope: Scope, *, second_opinion: bool = False) -> Claim | None:
        """None if the op gave no tensor to judge. Raises `CannotJudge` for a tensor that cannot be read."""
        self.is_plain = self.is_plain and all(map(has_plain_storage, tensors_in(result)))
        if not self.is_plain:
            return self._on_dense_forms(result)
        if isinstance(result, Number) and self.op.row.second_opinion:
            return self._on_number(result, scope)
        results, row = list(flatten(result)), self.op.row
        drawn = [results[i] for i in row.drawn]
        inputs = [*self.inputs, *drawn]
        id = len(inputs)
        judged = {
            Ref(id, i): value
            for i, value in enumerate(results)
            if isinstance(value, torch.Tensor) and i not in row.scratch
            if not any(value is tensor for tensor in (*self.overwritten, *drawn))
        }
        if row.normalises and self.inputs and not self.inputs[0].numel():
            judged = dict(list(judged.items())[:1])  # the statistics of nothing are undefined
        scratch = [results[i] for i in row.scratch]
        written = zip(self._written, self.overwritten, strict=True)
        judged.update((ref, value) for ref, value in written if not any(value is x for x in scratch))
        if second_opinion and any(is_inexact(value.dtype) for value in judged.values()):
            # Which of two tied elements an index names is the kernel's own choice.
            judged = {ref: value for ref, value in judged.items() if is_inexact(value.dtype)}
        if not judged:
            return None
        dtypes = self._computed_in(result) or dtypes_in(results)
        draws = tuple(Ref(i) for i in range(len(self.inputs), id))
        node = Node(id, self.op, self._args, self._kwargs, dtypes, draws=draws)
        evaluation = Evaluation(Fragment(list(range(id)), [node], list(judged)), inputs)
        right_dtype = self._right_dtype(results[0]) if Ref(id, 0) in judged else None
        return Claim(evaluation, list(judged.values()), scope, second_opinion, right_dtype)

    def _on_number(self, result: Any, scope: Scope) -> Claim:
        """For an op that gives Python a number, such as `equal` or `item`."""
        op, id = self.op, len(self.inputs)
        as_tensor = partial(
            torch.tensor, dtype=torch.bool if isinstance(result, bool) else self.inputs[0].dtype, device="cpu"
        )
        twin = replace(
            op,
            target=lambda *args, **kwargs: as_tensor(op.target(*args, **kwargs)),
            reference=second_opinion_for(op, False),
        )
        observed = as_tensor(result)
        node = Node(id, twin, self._args, self._kwargs, (observed.dtype,))
        return Claim(
            Evaluation(Fragment(list(range(id)), [node], [Ref(id, 0)]), self.inputs), [observed], scope
        )

    def _on_dense_forms(self, result: Any) -> Claim | None:
        if not (self.overwritten or tensors_in(result)):
            return None
        if gap := gap_for_layout(self.op, self.inputs, result):
            raise CannotJudge(*gap)
        arguments = substitute((self._args, self._kwargs), partial(pick, dict(enumerate(self.inputs))))
        call = self._structured or StructuredCall(self.op, *arguments)
        observed = list(map(dense, call.results(result)))
        op = call.on_dense_forms([tensor.shape for tensor in observed])
        return claim_on(op, list(map(dense, self.inputs)), observed)

    def _computed_in(self, result: Any) -> tuple[torch.dtype] | None:
        """An op computes for the dtype of its operands, and may then store its result in a wider `out`."""
        if len(self.op.outs) != 1 or not isinstance(result, torch.Tensor) or not result.is_floating_point():
            return None
        operands = [x for i, x in enumerate(self.inputs) if Ref(i) not in self._written and x.dim()]
        floats = {x.dtype for x in operands if is_inexact(x.dtype)}
        narrow = floats.pop() if len(floats) == 1 else None
        if narrow not in (torch.float16, torch.bfloat16) or is_narrow(result.dtype):
            return None
        is_rounded = ((result.to(narrow) == result) | result.isnan()).all()
        return (narrow,) if is_rounded else None

    def _right_dtype(self, result: torch.Tensor) -> torch.dtype | None:
        """A lane is fp64 whatever the real dtype, so it takes PyTorch's meta kernel to tell."""
        floats = {x.dtype for x in self.inputs if is_inexact(x.dtype)}
        named = [x for x in flatten((self._args, self._kwargs)) if isinstance(x, torch.dtype)]
        if not is_inexact(result.dtype) or (named or [*floats] or [torch.get_default_dtype()]) == [
            result.dtype
        ]:
            return None
        if len(floats) > 1 and not self.op.is_pointwise:
            return None  # only there is promotion defined

        def on_meta(leaf: Any) -> Any:
            if isinstance(leaf, Ref):
                return torch.empty_like(self.inputs[leaf.id], device="meta")
            return torch.device("meta") if isinstance(leaf, torch.device) else leaf

        try:
            args, kwargs = substitute((self._args, self._kwargs), on_meta)
            dtype: torch.dtype = next(flatten(self.op.target(*args, **kwargs))).dtype
        except Exception:  # it has none, or needs values
            return None
        return dtype
