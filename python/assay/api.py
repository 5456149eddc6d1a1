"""The audit, in the caller's own process."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Literal, get_args

import torch

from assay import _native
from assay.adapter.ops import leaves_of
from assay.adapter.user_calls import register
from assay.audit.engine import audit
from assay.audit.live.session import Session, outer_session_paused
from assay.audit.ranks import refuse_other_ranks
from assay.errors import BadRequest
from assay.ir.trees import tensors_in
from assay.models.caller import as_module, from_callable, name_of
from assay.models.ops import examples
from assay.worker.block import Block

Check = Literal["ops", "kernels", "rewrites", "program"]
Mode = Literal["inference", "training"]
Inputs = torch.Tensor | Sequence[Any] | Mapping[str, Any]
_AUTOCAST_NAMES = {None: "as_built", torch.bfloat16: "amp_bf16", torch.float16: "amp_fp16"}


@dataclass(frozen=True)
class Finding:
    grade: Literal["wrong", "imprecise"]
    side: Literal["eager", "compiled"]
    stage: Literal["op", "dynamo", "aot", "graph_pass", "kernel", "program"]
    ops: tuple[str, ...]  # the likeliest culprit first
    kernel: str | None
    module: str | None
    source: str | None
    score: float
    call: int | None = None  # in a running program, which of the calls like it showed it first
    rank: int | None = None


@dataclass(frozen=True)
class Unchecked:
    """One kind of thing that could not be judged."""

    check: str
    reason: str
    what: str
    why: str
    count: int
    advice: str


@dataclass(frozen=True)
class Verdict:
    """True when the status is "pass"."""

    status: str
    upstream_status: str | None
    findings: tuple[Finding, ...]  # worst first
    unchecked: tuple[Unchecked, ...]
    coverage: Mapping[str, tuple[int, int]]  # by check: judged, total
    explanation: str = field(repr=False)

    def __bool__(self) -> bool:
        return self.status == "pass"


def check(
    module: Callable[..., Any],
    inputs: Inputs,
    *,
    reference: Callable[..., Any] | None = None,
    mode: Mode = "inference",
    backend: str = "inductor",
    checks: Sequence[Check] = get_args(Check),
    autocast: torch.dtype | None = None,
    seed: int = 0,
    dynamic: bool = False,
    inductor_options: Mapping[str, Any] | None = None,
    oracle: Literal["auto", "cpu"] = "auto",
    tf32: bool = False,
) -> Verdict:
    """Audits one step of `module` on `inputs`: a tensor, a tuple of arguments or a dict of keyword arguments.

    It may be any callable, and runs on its own device, in its own dtype and train or eval state. Neither it
    nor the inputs are changed. `reference` says what it should compute, as in `register_reference`. Raises
    `ValueError` for an unknown option, and for a module that talks to other ranks.
    """
    try:
        options: list[tuple[str, Sequence[str], Iterable[str]]] = [
            ("mode", [mode], get_args(Mode)),
            ("check", [*checks] or ["none"], get_args(Check)),
            ("oracle", [oracle], ("auto", "cpu")),
            ("backend", [backend], torch.compiler.list_backends(exclude_tags=())),
            ("autocast dtype", [str(autocast)], map(str, _AUTOCAST_NAMES)),
        ]
        for what, names, known in options:
            BadRequest.require(what, names, list(known))
        subject = from_callable(module, inputs, reference)
        parameters = as_module(module).parameters()
        tensors = (t for t in (*parameters, *leaves_of(inputs)) if isinstance(t, torch.Tensor))
        device = next((tensor.device.type for tensor in tensors if not tensor.is_cpu), "cpu")
        request = _native.CaseRequest()
        key, settings = request.key, request.settings
        key.suite, key.model, key.mode, key.device = "file", name_of(module), mode, device
        key.dtype = _AUTOCAST_NAMES[autocast]
        settings.backend, settings.checks, settings.seed = backend, list(dict.fromkeys(checks)), seed
        settings.dynamic, settings.oracle, settings.tf32 = "batch" if dynamic else "", oracle, tf32
        settings.inductor_options = [f"{name}={value}" for name, value in (inductor_options or {}).items()]
        with outer_session_paused():
            refuse_other_ranks(as_module(module), subject, request)
            return _verdict_from(audit(subject, request))
    except BadRequest as error:
        raise ValueError(str(error)) from None


class Watch:
    """What `watch` gives."""

    def __init__(self) -> None:
        self._verdict: Verdict | None = None

    @property
    def verdict(self) -> Verdict:
        if self._verdict is None:
            raise RuntimeError("there is no verdict until the `with` block has ended")
        return self._verdict


@contextmanager
def watch(
    *,
    checks: Sequence[Check] = get_args(Check),
    every_call: bool = False,
    out: str | os.PathLike[str] | None = None,
) -> Iterator[Watch]:
    """Audits the code in the `with` block as it runs, in this thread and in those that it starts.

    With `out`, it also writes a run folder there. Raises `ValueError` for an unknown check, or if `out` is in
    the way.
    """
    try:
        BadRequest.require("check", [*checks] or ["none"], get_args(Check))
        block = Block([check for check in get_args(Check) if check in checks], every_call, out)
    except BadRequest as error:
        raise ValueError(str(error)) from None
    watched = Watch()
    try:
        with block.audited():
            yield watched
    finally:
        watched._verdict = _verdict_from(block.result) if block.result else None


def register_reference(target: Any, reference: Callable[..., Any]) -> None:
    """Says what a custom op, a `torch.autograd.Function` or a function that launches a kernel should compute.

    `reference` takes the same arguments in fp64. Its autograd gradient is the backward's reference.
    """
    if not callable(reference):
        raise TypeError(f"the reference must be callable, not {type(reference).__name__}")
    register(target, reference)
    if Session.active:
        Session.active.follow_references()


def register_example(op: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
    """Adds a valid call of a custom op or a function to the ops suite, which varies it as `op:NAME`."""
    if not callable(op) or not tensors_in((args, kwargs)):
        raise TypeError("an example is an op or a function, followed by arguments with at least one tensor")
    examples.register(op, args, kwargs)


def _verdict_from(result: _native.CaseResult) -> Verdict:
    def name(member: Enum) -> Any:
        return member.name.lower()

    findings = tuple(
        Finding(
            name(f.grade),
            name(f.side),
            name(f.stage),
            tuple(f.ops),
            f.kernel or None,
            f.module or None,
            f.source or None,
            f.score,
            f.call or None,
            f.rank if f.rank >= 0 else None,
        )
        for f in result.findings
    )
    unchecked = tuple(
        Unchecked(u.check, name(u.reason), u.what, u.why, u.count, u.advice) for u in result.unchecked
    )
    coverage = {check: (counts.judged, counts.total) for check, counts in result.coverage.items()}
    return Verdict(
        result.status, result.upstream_status or None, findings, unchecked, coverage, result.explain()
    )
