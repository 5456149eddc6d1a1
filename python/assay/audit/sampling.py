"""The audit of a case that is many small programs. Each is a step of its own, and all share one ledger."""

import traceback
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import torch

from assay._native import CaseRequest, CaseResult, Finding
from assay.adapter.compiler import Compiler, Patches
from assay.adapter.numerics import numerics_for
from assay.adapter.private_names import FOR_COMPILING, FOR_WATCHING, missing_among
from assay.audit.checks.memory import check_memory
from assay.audit.oracle import Oracle
from assay.audit.record import Record
from assay.audit.step import Step
from assay.audit.step_audit import StepAudit
from assay.errors import BadRequest, CaseFailure, describe, is_full_disk, is_out_of_memory
from assay.ir.gap import Gap, Reason, gap_from
from assay.subject import Samples, Unimplemented

# One sample may rightly give only NaN, or have no gradient. Its ops are judged all the same.
_GAPS_OF_A_WHOLE_CASE = (Reason.ALL_NAN, Reason.NO_BACKWARD)
_MOST_FAILURES_NOTED = 5


class DeviceLost(Exception):
    """A sample left the device unusable for the rest of this process."""


def audit_samples(
    samples: Samples, request: CaseRequest, on_phase: Callable[[str], None], lost: Collection[int] = ()
) -> CaseResult:
    """`lost` are the samples that ended an earlier process. The supervisor learns them from the phase."""
    settings, audit = request.settings, _SamplesAudit(samples, request)
    numbers = [n for n in dict.fromkeys(settings.samples or range(settings.effort)) if n not in lost]
    if missing := missing_among(FOR_WATCHING + FOR_COMPILING * (settings.checks != ["ops"])):
        gap = Gap(Reason.HOOK_MISSING, "the program", f"it has no {', '.join(missing)}")
        audit.record.unchecked(gap, settings.checks[0])
        return audit.record.conclude()
    device = torch.device(request.key.device)
    with numerics_for(device, settings):
        for seed in range(settings.seed, settings.seed + settings.seeds):
            for number in numbers:
                on_phase(f"sample {number}")
                audit.run(seed, number)
                _require_working(device)
    on_phase("audit")
    return audit.conclude() if numbers else audit.conclude_as("skipped")


def _require_working(device: torch.device) -> None:
    try:
        torch.ones(1).to(device).cpu()
    except Exception as error:
        raise DeviceLost(describe(error)) from error


class _SampleRecord(Record):
    """Says which sample each finding and gap comes from."""

    def __init__(self, request: CaseRequest) -> None:
        super().__init__(request, lambda phase: None)
        self.number, self.description = 0, ""
        self.deferred: Counter[Gap] = Counter()

    def find(self, *args: Any, **kwargs: Any) -> Finding:
        finding = super().find(*args, **kwargs)
        finding.sample, finding.variation = self.number, self.description
        finding.source = ""  # which would be a line of OpInfo's or Assay's
        return finding

    def obligations(self, check: str, gaps: Iterable[Gap | None]) -> None:
        for gap in gaps:
            if gap and gap.reason in _GAPS_OF_A_WHOLE_CASE:
                self.deferred[gap] += 1
            elif gap:
                why = f"in sample {self.number}: {gap.why or self.description}"
                super().obligations(check, [gap._replace(why=why)])
            else:
                super().obligations(check, [None])

    def settle_deferred(self, samples: int) -> None:
        super().obligations(self.checks[0], [gap for gap, count in self.deferred.items() if count >= samples])


class _SamplesAudit:
    def __init__(self, samples: Samples, request: CaseRequest) -> None:
        self._samples = samples
        self._request = request
        self._settings = request.settings
        self._audited = 0
        self._failures: list[tuple[str, str, str]] = []  # where, status and error
        self._unimplemented: list[str] = []
        # Tests of distributions and derivatives are slow, so each kind of call gets one in the whole case.
        self._sampled: set[Any] = set()
        self._differentiated: set[Any] = set()
        self.record = _SampleRecord(request)

    def run(self, seed: int, number: int) -> None:
        record = self.record
        record.seed, record.number, record.description = seed, number, ""
        where = f"--sample {number}" + (f" --seed {seed}" if seed else "")
        try:
            with record.timing("load"):
                subject, record.description, refusals = self._samples(seed, number)
            record.count({"variations_refused": refusals} if refusals else {})
            for note in subject.notes:
                record.note(note)
            self._audit(replace(Step.of(subject, self._request), seed=seed, optimizer="", iterations=1))
            self._audited += 1
        except Unimplemented as absence:
            self._unimplemented.append(str(absence))
        except CaseFailure as failure:
            self._failures.append((where, failure.status, str(failure)))
        except BadRequest:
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
        # Findings cannot be taken back from the shared ledger, so no shortcut may be behind one.
        compiler = Compiler(settings, Patches.NO_SHORTCUTS) if record.checks != ["ops"] else None
        try:
            with compiler.installed() if compiler else nullcontext():
                StepAudit(oracle, record, compiler, step, None).run()
        except CaseFailure as failure:
            if failure.status != "fail_to_run" or not self._compiles_unpatched(step):
                raise
            record.unchecked(Gap(Reason.AUDIT_FAILED, "compiled code", str(failure)), record.checks[-1])
        if "ops" in record.checks:
            with record.timing("audit"):
                check_memory(oracle, record, step)

    def _compiles_unpatched(self, step: Step) -> bool:
        compiler = Compiler(self._settings, Patches.NONE)
        try:
            with compiler.installed():
                step.run(step.prepare(), compiler)
        except Exception:
            return False
        return True

    def conclude(self) -> CaseResult:
        record, failures, unimplemented = self.record, self._failures, self._unimplemented
        record.settle_deferred(self._audited)
        counts = {
            "samples": self._audited,
            "samples_failed": len(failures),
            "samples_unimplemented": len(unimplemented),
        }
        record.count({name: count for name, count in counts.items() if count})
        for where, _, error in failures[:_MOST_FAILURES_NOTED]:
            record.note(f"{where} raises {error.splitlines()[0]}")
        if failures:
            _, record.result.status, record.result.error = failures[0]
        if unimplemented and not (self._audited or failures):
            record.note(unimplemented[0])
            return self.conclude_as("skipped")
        if unimplemented:
            record.note(f"{len(unimplemented)} of its samples are not implemented: {unimplemented[0]}")
        return record.conclude()

    def conclude_as(self, status: str) -> CaseResult:
        self.record.result.status = status
        return self.record.conclude()
