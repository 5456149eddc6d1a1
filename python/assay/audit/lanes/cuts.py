"""Cut points: calls whose outcome fp64 cannot compute, so that it is taken from a real execution.

They are random draws, choices among ties, and ops with no reference. Every lane takes the outcome that the
compiled program had, and what each side gave the call is compared like a result.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch

from assay.adapter.numerics import generator_state
from assay.adapter.ops import has_plain_storage
from assay.adapter.watcher import Args, Kwargs
from assay.audit.lanes.tracking import Tracking, plain_tensors
from assay.audit.results import Key, Part, Results
from assay.ir.gap import Gap, Reason
from assay.ir.op import Op
from assay.ir.structured import is_structured
from assay.ir.tensors import same_bits
from assay.ir.trees import flatten, tensors_in
from assay.semantics import attention, draws

_SAMPLED_ELEMENTS = 256
ValueOf = Callable[[torch.Tensor], torch.Tensor]  # a copy of what a real tensor holds, or of its lane


@dataclass(eq=False)
class Cut:
    kind: tuple[Hashable, ...]  # a name and sizes, equal for calls that may stand for each other
    given: list[torch.Tensor]  # what its outcome depends on
    taken: list[torch.Tensor]
    gap: Gap | None  # why a difference proves nothing if it has no partner; None if fp64 can do without one
    given_dtypes: list[torch.dtype]
    state: bytes | None = None  # of the generator, before a draw
    is_compiled: bool = False

    @property
    def is_draw(self) -> bool:
        return self.gap is not None and self.gap.reason is Reason.OTHER_DRAWS

    def keys(self, number: int) -> list[Key]:
        """Names what it was given. `number` counts the cuts of its kind."""
        name, *sizes = self.kind
        return [Key(Part.CUT, f"input {i} of {name} {number + 1} of {sizes}") for i in range(len(self.given))]

    def has_same_outcome(self, other: "Cut") -> bool:
        pairs = zip(self.taken, other.taken, strict=True)
        return all(same_bits(a.flatten(), b.to(a.device, a.dtype).flatten()) for a, b in pairs)

    @cached_property
    def _sample(self) -> torch.Tensor:
        flat = [torch.view_as_real(x).flatten() if x.is_complex() else x.flatten() for x in self.given]
        parts = [x[:: max(1, len(x) // _SAMPLED_ELEMENTS)].cpu().double() for x in flat]
        return torch.cat([torch.zeros(1, dtype=torch.float64), *parts]).nan_to_num(0, 0, 0)

    def distance(self, other: "Cut") -> float:
        is_alike = self._sample.shape == other._sample.shape
        return float((self._sample - other._sample).norm()) if is_alike else torch.inf


def _cut(
    kind: tuple[Hashable, ...],
    inputs: Iterable[Any],
    taken: list[torch.Tensor],
    gap: Gap | None,
    value_of: ValueOf,
) -> Cut:
    leaves = list(inputs)
    tensors = plain_tensors(leaves)
    numbers = [float(leaf) for leaf in leaves if isinstance(leaf, int | float)]
    given, dtypes = list(map(value_of, tensors)), [tensor.dtype for tensor in tensors]
    if numbers:
        given.append(torch.tensor(numbers, dtype=torch.float64, device="cpu"))
        dtypes.append(torch.float64)
    return Cut(kind, given, [tensor.clone() for tensor in taken], gap, dtypes)


def state_before(op: Op, args: Args, kwargs: Kwargs) -> bytes | None:
    if not op.row.draws:
        return None
    device = next((t.device for t in tensors_in(args)), None) or kwargs.get("device") or "cpu"
    return generator_state(torch.device(device), kwargs.get("generator"))


def draw_cut(
    op: Op, args: Args, kwargs: Kwargs, result: Any, state: bytes | None, value_of: ValueOf
) -> Cut | None:
    """Dropout's mask is the same kind of draw whichever op makes it. None if the call drew nothing."""
    named = op.bind(args, kwargs)
    if not draws.is_drawing(op, named):
        return None
    results = list(flatten(result))
    drawn = [results[i] for i in op.row.drawn]
    if kernel := attention.KERNELS.get(op.row.reference):
        drawn = [attention.redrawn_mask(kernel, named, drawn, args[0].dtype, args[0].device)]
    outcome = (drawn or results)[0]
    family = op.row.draws if draws.FAMILIES[op.row.draws].is_shared else op.row.plain_name
    parameters = draws.FAMILIES[op.row.draws].parameters(op, named)
    gap = Gap(Reason.OTHER_DRAWS, "a result behind a random op", op.label)
    return replace(_cut((family, outcome.numel()), parameters, [outcome], gap, value_of), state=state)


def is_choice(op: Op, args: Args, kwargs: Kwargs) -> bool:
    return op.row.chosen >= 0 and "dim" in op.defaults and not kwargs.get("stable")


def choice_cut(op: Op, args: Args, kwargs: Kwargs, chosen: torch.Tensor, value_of: ValueOf) -> Cut:
    """A binding choice is right only for the same question, so the settings are part of its kind."""
    x, named = args[0], op.bind(args, kwargs)
    settings = [named.get(name) for name in ("k", "descending", "largest")]
    kind = (
        op.row.plain_name,
        *x.shape,
        named["dim"] % max(1, x.dim()),
        *(s for s in settings if s is not None),
    )
    return _cut(kind, [x], [chosen], None, value_of)


def opaque_outputs(op: Op, args: Args, kwargs: Kwargs, result: Any) -> list[torch.Tensor]:
    return list({id(t): t for t in plain_tensors((result, op.written(args, kwargs)))}.values())


def opaque_cut(op: Op, args: Args, kwargs: Kwargs, result: Any, gap: Gap, value_of: ValueOf) -> Cut:
    outputs = opaque_outputs(op, args, kwargs, result)
    named = {name: value for name, value in op.bind(args, kwargs).items() if name not in op.outs}
    return _cut((op.label, *(tuple(t.shape) for t in outputs)), flatten(named), outputs, gap, value_of)


def gap_for_layout(op: Op, *trees: Any) -> Gap | None:
    is_read = (has_plain_storage(x) or (is_structured(x) and not op.is_random) for x in tensors_in(trees))
    return None if all(is_read) else Gap(Reason.NOT_STRIDED, op.label)


def before_overwriting(tracking: Tracking, op: Op, args: Args, kwargs: Kwargs, value_of: ValueOf) -> ValueOf:
    """`value_of`, but for what the call is about to overwrite, its value now."""
    earlier = {
        id(tensor): tensor.new_zeros(0) if tracking.is_unwritten(tensor) else value_of(tensor)
        for tensor in plain_tensors(op.written(args, kwargs))
    }
    return lambda tensor: earlier[id(tensor)] if id(tensor) in earlier else value_of(tensor)


class CutList:
    """The cuts of one execution, in order."""

    def __init__(self) -> None:
        self.by_kind: dict[Hashable, list[Cut]] = defaultdict(list)

    def add(self, cut: Cut) -> int:
        """Its number among its kind. A checkpoint draws the same numbers again, which is the same cut."""
        cuts = self.by_kind[cut.kind]
        for number, earlier in enumerate(cuts if cut.state else ()):
            if earlier.state == cut.state and earlier.has_same_outcome(cut):
                return number
        cuts.append(cut)
        return len(cuts) - 1

    def __iter__(self) -> Any:
        return (cut for cuts in self.by_kind.values() for cut in cuts)


@dataclass
class Script:
    """The outcomes that the lanes of a step take."""

    by_kind: dict[Hashable, list[Cut]] = field(default_factory=dict)
    changes_values: bool = False  # from those of the program as written

    @staticmethod
    def of(written: CutList, compiled: CutList) -> "Script":
        """Compiled code's, where it has as many of a kind as the program; otherwise the program's own."""
        script = Script()
        for kind, own in written.by_kind.items():
            theirs = compiled.by_kind.get(kind, [])
            if len(theirs) == len(own):
                script.by_kind[kind] = theirs
                script.changes_values = script.changes_values or not all(
                    map(Cut.has_same_outcome, own, theirs)
                )
            elif own[0].gap:
                script.by_kind[kind] = own
        return script

    @property
    def is_all_compiled(self) -> bool:
        return all(cuts[0].is_compiled for cuts in self.by_kind.values())

    @property
    def has_alike_draws(self) -> bool:
        """Only their order tells such draws apart."""
        return any(len(cuts) > 1 and cuts[0].is_draw for cuts in self.by_kind.values())

    def given_by_compiled(self) -> Results:
        return {
            key: value
            for cuts in self.by_kind.values()
            for number, cut in enumerate(cuts)
            for key, value in zip(cut.keys(number), cut.given, strict=True)
            if cut.is_compiled
        }


class Pairing:
    """Finds each cut of one execution its partner in the script. A compiler may have reordered them."""

    def __init__(self, script: Script) -> None:
        self._script = script
        self._partners: dict[Hashable, dict[int, int]] = defaultdict(dict)

    def partner_of(self, cut: Cut, number: int) -> tuple[int, Cut] | None:
        candidates, partners = self._script.by_kind.get(cut.kind, []), self._partners[cut.kind]
        if number not in partners:
            everyone = range(len(candidates))
            free = [i for i in everyone if i not in partners.values()] or ([] if cut.is_draw else everyone)
            if not free:
                return None
            is_plain = len(free) == 1 or cut.distance(candidates[free[0]]) == 0
            partners[number] = free[0] if is_plain else min(free, key=lambda i: cut.distance(candidates[i]))
        return partners[number], candidates[partners[number]]

    def doubt(self) -> Gap | None:
        """If only some draws of a kind were made, there is no telling which."""
        for kind, partners in self._partners.items():
            cuts = self._script.by_kind.get(kind, [])
            if 0 < len(partners) < len(cuts) and cuts[0].is_draw:
                return cuts[0].gap
        return None
