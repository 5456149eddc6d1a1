"""The audit, in the caller's own process."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Literal, get_args

import torch

from assay import _native
from assay.adapter.ops import leaves_of
from assay.adapter.user_calls import register
from assay.audit.engine import audit
from assay.errors import BadRequest
from assay.ir.trees import tensors_in
from assay.models.caller import as_module, from_callable, name_of
from assay.models.ops import examples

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
    `ValueError` for an unknown option.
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
        return _verdict_from(audit(subject, request))
    except BadRequest as error:
        raise ValueError(str(error)) from None


def register_reference(target: Any, reference: Callable[..., Any]) -> None:
    """Says what a custom op, a `torch.autograd.Function` or a function that launches a kernel should compute.

    `reference` takes the same arguments in fp64. Its autograd gradient is the backward's reference.
    """
    if not callable(reference):
        raise TypeError(f"the reference must be callable, not {type(reference).__name__}")
    register(target, reference)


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
