"""An op's samples, and after them calls whose largest tensor is past the range of a 32-bit index."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import torch

from assay import _native
from assay._native import CaseRequest, Scope
from assay.adapter.numerics import seed_libraries
from assay.adapter.opinfo import Bounds, Form
from assay.adapter.ops import has_plain_storage
from assay.adapter.watcher import Args, Kwargs, Watcher, unwatched
from assay.audit.checks.eager_call import EagerCall
from assay.audit.lanes.slabs import Outline, outline_of
from assay.audit.oracle import Oracle
from assay.errors import CaseFailure
from assay.ir.op import Op
from assay.ir.trees import tensors_in, with_tensors
from assay.models.losses import mean_of_all
from assay.models.ops.calls import Call
from assay.models.ops.samples import OpSamples
from assay.models.ops.wording import call_in_words
from assay.subject import Calling, Instance, NoSuchSample, Sample, Subject

Shapes = list[list[int]]

_MOST_TRIES = 256
_MOST_TRIAL_ELEMENTS = 2**20
_TILE_ELEMENTS = 2**20
_COTANGENT = Bounds(-0.5, 1.5, False)  # so that sums of it do not cancel


class _Seen(NamedTuple):
    """One op on the way of a call."""

    op: Op
    outline: Outline | None
    shapes: Shapes
    result_bytes: dict[int, int]  # of one element, by place


class _Growth(NamedTuple):
    """A form, with the ops that it calls at each trial extent."""

    form: Form
    shapes: Shapes  # of its operands, before they grow
    axes: list[int]
    trials: list[list[_Seen]]

    def past(self, limit: int) -> tuple[Shapes, list[_Seen]] | None:
        grown = _native.grow_past(
            limit, *([x for seen in trial for x in seen.shapes] for trial in self.trials)
        )
        if grown is None:
            return None
        shapes = iter(grown.shapes)
        ops = [seen._replace(shapes=[*islice(shapes, len(seen.shapes))]) for seen in self.trials[0]]
        return _resized(self.shapes, self.axes, grown.extent), ops


class LargeSamples(OpSamples):
    def __init__(self, request: CaseRequest, free_host_bytes: int) -> None:
        super().__init__(request.key)
        settings = request.settings
        self._checks, self._free_host_bytes = set(settings.checks), free_host_bytes
        self._oracle = Oracle(torch.device(self._device), on_cpu=settings.oracle == "cpu")
        self._found: dict[int, tuple[list[_Growth], Iterator[_Growth]]] = {}
        self.numbers = settings.samples or [*range(settings.effort), *_native.large_samples(settings.effort)]

    def __call__(self, seed: int, number: int) -> Sample:
        place, limits = number - _native.FIRST_LARGE_SAMPLE, _native.index_limits()
        if place < 0:
            return super().__call__(seed, number)
        if self._checks.isdisjoint(("ops", "kernels")):
            raise NoSuchSample("It has no large samples, which only the Ops and Kernels checks can judge.")
        found, more = self._found.setdefault(seed, ([], self._growths(seed)))
        found += islice(more, max(0, place + 1 - len(found)))
        if not found:
            raise NoSuchSample(
                "It has no large samples: none of its forms grows in a way that fp64 can follow."
            )
        if place >= math.lcm(len(found), len(limits)):
            raise NoSuchSample(f"Its forms grow in only {len(found)} way{'s' * (len(found) > 1)}.")
        growth = found[place % len(found)]
        grown = growth.past(limits[place % len(limits)])
        assert grown
        shapes, ops = grown
        words = call_in_words(self._entry.name, self._call_with(growth.form, shapes, _without_values))
        self._require_memory(growth.form, shapes, ops, words)
        return Sample(self._subject(growth.form, shapes, number), words)

    def _growths(self, seed: int) -> Iterator[_Growth]:
        """Each of another kind. Every other one has long rows too, if it can."""
        forms = [form for form in self._forms_for(seed) if all(map(has_plain_storage, form.tensors))]
        ways = [(form, axes) for form in forms for axes in _native.growths_of(_shapes_of(form))]
        kinds: set[Any] = set()
        for form, axes in random.Random(seed).sample(ways, min(len(ways), _MOST_TRIES)):
            # With no row of axes, nothing says how its operands must agree, and a kernel may not check.
            plain = self._ops_of(form, _shapes_of(form)) if len(form.tensors) > 1 else None
            if plain is not None and not any(seen.outline and seen.outline.plan(0) for seen in plain):
                continue
            growth = self._tried(form, _shapes_of(form), axes)
            kind = growth and (*axes, *((seen.op, *map(len, seen.shapes)) for seen in growth.trials[0]))
            if not growth or kind in kinds:
                continue
            widths = _native.growths_of(growth.shapes)[::-1] if len(kinds) % 2 == 0 else []
            kinds.add(kind)
            wide = (
                self._tried(form, _resized(growth.shapes, others, _native.WIDE_EXTENT), axes)
                for others in widths
                if not any(0 <= axis == other for axis, other in zip(axes, others, strict=True))
            )
            yield next(filter(None, wide), growth)

    def _tried(self, form: Form, shapes: Shapes, axes: list[int]) -> _Growth | None:
        """None if the op refuses it, or if some op on its way could not be judged in slabs."""
        trials = []
        for extent in _native.trial_extents():
            resized = _resized(shapes, axes, extent)
            # Some kernels trust their caller to make the operands agree.
            is_valid = len(shapes) == 1 or self._call_with(form, resized, _without_values).has_valid_shapes()
            if not is_valid or max(map(math.prod, resized)) > _MOST_TRIAL_ELEMENTS:
                return None
            if not (ops := self._ops_of(form, resized)):
                return None
            trials.append(ops)
        growth = _Growth(form, shapes, axes, trials)
        grown = growth.past(_native.index_limits()[-1])
        return growth if grown and all(map(self._can_be_cut, grown[1])) else None

    def _ops_of(self, form: Form, shapes: Shapes) -> list[_Seen]:
        """Empty if the call raises."""
        subject, watcher = self._subject(form, shapes, 0), _Outlining()
        try:
            instance = subject.instance(0)
            with watcher:
                subject.drive(instance.module, instance)
        except Exception:
            return []
        return watcher.seen

    def _can_be_cut(self, seen: _Seen) -> bool:
        plan = seen.outline and replace(seen.outline, shapes=seen.shapes).plan(self._oracle.slab_elements)
        largest = plan.largest if plan else max(map(math.prod, seen.shapes))
        return largest <= self._oracle.most_whole_elements

    def _require_memory(self, form: Form, shapes: Shapes, ops: list[_Seen], words: str) -> None:
        given = sum(math.prod(shape) * x.itemsize for x, shape in zip(form.tensors, shapes, strict=True))
        made = sum(math.prod(x.shapes[place]) * size for x in ops for place, size in x.result_bytes.items())
        needed = _native.bytes_to_audit(given, made, self._oracle.slab_elements, "kernels" in self._checks)
        free, module = self._free_host_bytes, getattr(torch, self._device, None)
        if module and hasattr(module, "mem_get_info"):
            module.empty_cache()
            free = module.mem_get_info()[0]
        if needed > free:
            sizes = f"{needed / 2**30:.1f} GiB, and {self._device} has {free / 2**30:.1f} GiB free"
            raise CaseFailure("OOM", MemoryError(f"a large sample was not run. It needs {sizes}: {words}"))

    def _call_with(
        self,
        form: Form,
        shapes: Shapes,
        make: Callable[[torch.Tensor, Bounds | None, list[int]], torch.Tensor],
    ) -> Call:
        made = dict(zip(map(id, form.tensors), map(make, form.tensors, form.bounds, shapes), strict=True))
        return Call(self._entry.function, *with_tensors((form.args, form.kwargs), lambda x: made[id(x)]))

    def _subject(self, form: Form, shapes: Shapes, number: int) -> Subject:
        function = self._entry.function

        def forward(*args: Any, **kwargs: Any) -> Any:  # Dynamo needs a frame, which a built-in lacks
            return function(*args, **kwargs)

        def instance(seed: int) -> Instance:
            """Made anew each time, since there is no room for a copy."""
            seed_libraries(seed + number)
            call = self._call_with(form, shapes, _operand)
            return Instance(module, call.args, call.kwargs)

        module = Calling(forward)
        return Subject(instance, mean_of_all, drive=_forward_and_backward, is_large=True)


def _forward_and_backward(forward: Callable[..., Any], instance: Instance) -> Any:
    """A step's own cotangents are drawn whole on the host."""
    result = forward(*instance.args, **instance.kwargs)
    if not (roots := [tensor for tensor in tensors_in(result) if tensor.requires_grad]):
        return result
    with unwatched():
        cotangents = [_filled(root, _COTANGENT, root.shape) for root in roots]
    torch.autograd.backward(roots, cotangents)
    return with_tensors(result, torch.Tensor.detach)


def _shapes_of(form: Form) -> Shapes:
    return [[*tensor.shape] for tensor in form.tensors]


def _resized(shapes: Shapes, axes: list[int], extent: int) -> Shapes:
    return [
        [extent if i == axis else own for i, own in enumerate(shape)]
        for shape, axis in zip(shapes, axes, strict=True)
    ]


def _without_values(given: torch.Tensor, bounds: Bounds | None, shape: list[int]) -> torch.Tensor:
    return torch.empty(shape, dtype=given.dtype, device="meta")


def _operand(given: torch.Tensor, bounds: Bounds | None, shape: list[int]) -> torch.Tensor:
    values = given.detach()
    tensor = values.clone() if [*given.shape] == shape else _filled(values, bounds, shape)
    return tensor.requires_grad_(given.requires_grad)


def _filled(like: torch.Tensor, bounds: Bounds | None, shape: Sequence[int]) -> torch.Tensor:
    """By short copies, which no overflow can spoil. With no bounds to draw from, it repeats `like`."""
    if bounds is None:
        period = last = like.cpu().flatten()
    else:
        low, high, no_zero = bounds
        period = last = torch.testing.make_tensor(
            _native.VALUE_PERIOD, dtype=like.dtype, device="cpu", low=low, high=high, exclude_zero=no_zero
        )
        if not (like.is_complex() or like.dtype == torch.bool):
            # The extremes come only at the end, where a maximum that stops early misses them.
            period = last.clamp(*last.sort().values[[len(last) // 8, -len(last) // 8]].tolist())
    tile = period.repeat(-(-min(math.prod(shape), _TILE_ELEMENTS) // len(period))).to(like.device)
    flat = like.new_empty(math.prod(shape))
    for piece in flat.split(len(tile)) if len(tile) else ():
        piece.copy_(tile[: len(piece)])
    if last is not period and (count := min(len(last), len(flat) // 64)):
        flat[-count:].copy_(last[:count])
    return flat.view(shape).detach()


class _Outlining(Watcher):
    def __init__(self) -> None:
        super().__init__()
        self.seen: list[_Seen] = []

    def call(self, op: Op, args: Args, kwargs: Kwargs) -> Any:
        if op.is_view or op.is_allocator:
            return op.target(*args, **kwargs)
        call = EagerCall(op, args, kwargs)
        result = op.target(*args, **kwargs)
        if claim := call.claim(result, Scope.LIBRARY_OP):
            outline = outline_of(claim.evaluation, claim.observed)
            shapes = outline.shapes if outline else [[*x.shape] for x in (*call.inputs, *claim.observed)]
            sizes = zip(outline.outputs if outline else (), claim.observed, strict=False)
            self.seen.append(_Seen(op, outline, shapes, {place: x.itemsize for place, x in sizes}))
        return result
