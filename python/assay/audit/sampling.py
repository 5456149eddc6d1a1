"""The audit of a case that is many small programs. Each is a step of its own, and all share one ledger."""

import os
import traceback
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from types import CodeType
from typing import Any

import torch

from assay._native import CaseRequest, CaseResult, Finding, Side
from assay.adapter.compiler import Patches
from assay.adapter.numerics import numerics_for
from assay.adapter.private_names import FOR_COMPILING, FOR_WATCHING, missing_among
from assay.audit.checks.memory import check_memory
from assay.audit.oracle import Oracle
from assay.audit.packing import Pack, gains_from_packing
from assay.audit.record import Record
from assay.audit.step import Step
from assay.audit.step_audit import StepAudit
from assay.errors import BadRequest, CaseFailure, describe, is_full_disk, is_out_of_memory
from assay.ir.gap import Gap, Reason, gap_from
from assay.subject import Calling, NoSuchSample, Samples, Subject, Unimplemented

# One sample may rightly give only NaN, have no gradient, or be a form that Dynamo leaves to eager, as it does
# a strided `out=`. Its ops are judged all the same.
_GAPS_OF_A_WHOLE_CASE = (Reason.ALL_NAN, Reason.NO_BACKWARD, Reason.NOT_COMPILED)
_MOST_FAILURES_NOTED = 5
_SAMPLES_PER_PACK = 64


class _ShortcutsMatter(Exception):
    """A wrong sample has other code without Assay's shortcuts."""


def audit_samples(
    samples: Samples, request: CaseRequest, on_phase: Callable[[str], None], lost: Collection[int] = ()
) -> CaseResult:
    """`lost` are the samples that ended an earlier process. The supervisor learns them from the phase."""
    try:
        return _audit_with(Patches.ALL, samples, request, on_phase, lost)
    except _ShortcutsMatter:  # a finding cannot be taken back from the shared ledger
        return _audit_with(Patches.NO_SHORTCUTS, samples, request, on_phase, lost)


def _audit_with(
    patches: Patches,
    samples: Samples,
    request: CaseRequest,
    on_phase: Callable[[str], None],
    lost: Collection[int],
) -> CaseResult:
    settings, audit = request.settings, _SamplesAudit(samples, request, patches)
    numbers = [n for n in dict.fromkeys(settings.samples or range(settings.effort)) if n not in lost]
    if missing := missing_among(FOR_WATCHING + FOR_COMPILING * (settings.checks != ["ops"])):
        gap = Gap(Reason.HOOK_MISSING, "the program", f"it has no {', '.join(missing)}")
        audit.record.unchecked(gap, settings.checks[0])
        return audit.record.conclude()
    device = torch.device(request.key.device)
    with numerics_for(device, settings):
        for seed in range(settings.seed, settings.seed + settings.seeds):
            for first in range(0, len(numbers), _SAMPLES_PER_PACK):
                for number in audit.packed(seed, numbers[first : first + _SAMPLES_PER_PACK], on_phase):
                    on_phase(f"sample {number}")
                    audit.run(seed, number)
                    require_working(device)
    on_phase("audit")
    return audit.conclude() if numbers else audit.conclude_as("skipped")


def require_working(device: torch.device) -> None:
    try:
        torch.ones(1).to(device).cpu()
    except Exception:
        traceback.print_exc()
        # As after a crash, the supervisor starts again without the sample. Unwinding would raise anew.
        os._exit(1)


class _SampleRecord(Record):
    """Says which sample each finding and gap comes from. What one sample showed never excuses another."""

    def __init__(self, request: CaseRequest) -> None:
        super().__init__(request, lambda phase: None)
        self.number, self.description = 0, ""
        self.deferred: Counter[Gap] = Counter()
        self.has_obligations = False
        self._incomplete: set[str] | None = None  # the checks with a gap in this sample; None between samples

    @contextmanager
    def in_sample(self, seed: int, number: int) -> Iterator[None]:
        self.seed, self.number, self.description, self._incomplete = seed, number, "", set()
        try:
            yield
        finally:
            self._incomplete = None

    def is_complete(self, check: str) -> bool:
        if self._incomplete is None:
            return super().is_complete(check)
        return check in self.checks and check not in self._incomplete

    def wrong_so_far(self, side: Side) -> list[Finding]:
        wrong, here = super().wrong_so_far(side), (self.seed, self.number)
        return wrong if self._incomplete is None else [one for one in wrong if (one.seed, one.sample) == here]

    def find(self, *args: Any, **kwargs: Any) -> Finding:
        finding = super().find(*args, **kwargs)
        finding.sample, finding.variation = self.number, self.description
        finding.source = ""  # which would be a line of OpInfo's or Assay's
        return finding

    def obligations(self, check: str, gaps: Iterable[Gap | None]) -> None:
        for gap in gaps:
            if gap and gap.reason in _GAPS_OF_A_WHOLE_CASE:
                self.deferred[gap] += 1
                continue
            self.has_obligations = True
            if gap:
                if self._incomplete is not None:
                    self._incomplete.add(check)
                why = f"in sample {self.number}: {gap.why or self.description}"
                super().obligations(check, [gap._replace(why=why)])
            else:
                super().obligations(check, [None])

    def settle_deferred(self, samples: int) -> None:
        super().obligations(self.checks[0], [gap for gap, count in self.deferred.items() if count >= samples])


class _SamplesAudit:
    def __init__(self, samples: Samples, request: CaseRequest, patches: Patches) -> None:
        self._samples = samples
        self._request = request
        self._settings = request.settings
        self._audited = 0
        self._failures: list[tuple[str, str, str]] = []  # where, status and error
        self._unimplemented: list[str] = []
        # Tests of distributions and derivatives are slow, so each kind of call gets one in the whole case.
        self._sampled: set[Any] = set()
        self._differentiated: set[Any] = set()
        self._seconded: set[Any] = set()
        self._pack = Pack(patches)
        self._codes: dict[int, CodeType] = {}  # by sample of the pack
        self.record = _SampleRecord(request)

    def packed(self, seed: int, numbers: list[int], on_phase: Callable[[str], None]) -> list[int]:
        """Compiles the samples, and gives the order in which to audit them."""
        self._pack, self._codes = Pack(self._pack.patches), {}
        if len(numbers) == 1 or not gains_from_packing(self._request):
            return numbers
        with self.record.timing("compile"):
            for number in numbers:
                on_phase(f"sample {number}")
                # The audit makes each sample again, so that a pack holds no tensors, and reports any failure.
                with suppress(Unimplemented, NoSuchSample, CaseFailure):
                    step = self._step(self._samples(seed, number).subject, seed, number)
                    self._pack.rehearse(number, [step], self._settings)
            on_phase("compile")
            self._pack.build()
        return sorted(numbers, key=lambda number: not self._pack.is_ready(number))

    def _step(self, subject: Subject, seed: int, number: int) -> Step:
        if self._settings.checks != ["ops"]:
            subject = self._with_own_code(subject, seed, number)
        return replace(Step.of(subject, self._request), seed=seed, optimizer="", iterations=1)

    def _with_own_code(self, subject: Subject, seed: int, number: int) -> Subject:
        """Dynamo keeps what it has compiled, or given up on, with the code of the outermost function."""
        function = subject.instance(seed).module.forward

        def forward(*args: Any, **kwargs: Any) -> Any:
            return function(*args, **kwargs)

        forward.__code__ = self._codes.setdefault(number, forward.__code__.replace())
        module = Calling(forward)
        return replace(subject, instance=lambda seed: subject.instance(seed)._replace(module=module))

    def run(self, seed: int, number: int) -> None:
        with self.record.in_sample(seed, number):
            self._run(seed, number)

    def _run(self, seed: int, number: int) -> None:
        record = self.record
        where = f"--sample {number}" + (f" --seed {seed}" if seed else "")
        try:
            with record.timing("load"):
                subject, record.description, refusals = self._samples(seed, number)
            record.count({"variations_refused": refusals} if refusals else {})
            for note in subject.notes:
                record.note(note)
            self._audit(self._step(subject, seed, number))
            self._audited += 1
        except NoSuchSample as absence:
            record.note(str(absence))
        except Unimplemented as absence:
            self._unimplemented.append(str(absence))
        except CaseFailure as failure:
            self._failures.append((where, failure.status, str(failure)))
        except (BadRequest, _ShortcutsMatter):
            raise
        except Exception as error:
            if is_out_of_memory(error) or is_full_disk(error):
                traceback.print_exc()
                self._failures.append(
                    (where, "OOM" if is_out_of_memory(error) else "infra_error", describe(error))
                )
            else:
                record.unchecked(gap_from(error, "the rest of a sample"), record.checks[0])

    def _audit(self, step: Step) -> None:
        record, settings = self.record, self._settings
        # A fresh oracle asks for its second opinions anew, and carries no verdict over from another sample.
        oracle = Oracle(step.device, on_cpu=settings.oracle == "cpu", tf32=settings.tf32, seed=step.seed)
        oracle.sampled, oracle.differentiated = self._sampled, self._differentiated
        if step.is_training:  # most of a backward pass is basic arithmetic, which has cases of its own
            oracle.seconded = self._seconded = {
                kind for kind in self._seconded if kind[0].row.second_opinion == "numpy"
            }
        compiles = record.checks != ["ops"]
        try:
            with self._pack.compiler_for(record.number, settings) if compiles else nullcontext() as compiler:
                StepAudit(oracle, record, compiler, step, None).run()
        except CaseFailure as failure:
            if failure.status != "fail_to_run" or self._pack.code_with(Patches.NONE, step, settings) is None:
                raise
            record.unchecked(Gap(Reason.AUDIT_FAILED, "compiled code", str(failure)), record.checks[-1])
        if compiler and self._pack.patches is Patches.ALL and record.wrong_so_far(Side.COMPILED):
            code = self._pack.code_with(Patches.NO_SHORTCUTS, step, settings)
            if code is not None and not code <= compiler.code():
                raise _ShortcutsMatter
        if "ops" in record.checks:
            with record.timing("audit"):
                check_memory(oracle, record, step)

    def conclude(self) -> CaseResult:
        record, failures, unimplemented = self.record, self._failures, self._unimplemented
        if record.has_obligations:
            record.settle_deferred(self._audited)
        counts = {
            "samples": self._audited,
            "samples_failed": len(failures),
            "samples_unimplemented": len(unimplemented),
            "samples_left_eager": sum(
                count for gap, count in record.deferred.items() if gap.reason is Reason.NOT_COMPILED
            ),
        }
        record.count({name: count for name, count in counts.items() if count})
        for where, _, error in failures[:_MOST_FAILURES_NOTED]:
            record.note(f"{where} raises {error.splitlines()[0]}")
        if failures:
            _, record.result.status, record.result.error = failures[0]
        if unimplemented and not (self._audited or failures):
            record.note(unimplemented[0])
            return self.conclude_as("skipped")
        if self._audited and not (failures or record.has_obligations):
            record.note("It runs no op on such arguments.")
            return self.conclude_as("skipped")
        if unimplemented:
            record.note(f"{len(unimplemented)} of its samples are not implemented: {unimplemented[0]}")
        return record.conclude()

    def conclude_as(self, status: str) -> CaseResult:
        self.record.result.status = status
        return self.record.conclude()
