"""The audit of one case: which steps it takes, and what becomes of their failures."""

import traceback
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace

from assay._native import CaseRequest, CaseResult, Side
from assay.adapter.compiler import Compiler, Patches
from assay.adapter.numerics import numerics_for
from assay.adapter.private_names import FOR_COMPILING, FOR_WATCHING, missing_among
from assay.audit.optimizer_step import OptimizerStep
from assay.audit.oracle import Oracle
from assay.audit.packing import Pack
from assay.audit.record import Record
from assay.audit.step import Step
from assay.audit.step_audit import StepAudit
from assay.errors import BadRequest, CaseFailure, describe, is_full_disk, is_out_of_memory
from assay.ir.gap import CannotJudge, Gap, Reason, gap_from
from assay.subject import Subject


def audit(
    subject: Subject, request: CaseRequest, on_phase: Callable[[str], None] = lambda phase: None
) -> CaseResult:
    """A failure of compiled code counts only if it is there with fewer of Assay's patches too."""
    attempt = _Attempt(subject, request, on_phase, Patches.ALL)
    attempt.run()
    if fewer := attempt.patches_to_blame():
        attempt = _Attempt(subject, request, on_phase, fewer)
        attempt.run()
        attempt.record.note(
            "It was audited again with fewer of Assay's patches, which had changed the compilation."
        )
    return attempt.record.conclude()


def audit_in_pack(subject: Subject, request: CaseRequest, pack: Pack, key: Hashable) -> CaseResult:
    """One attempt. Only a pass can be relied on, since Assay's patches are not ruled out."""
    attempt = _Attempt(subject, request, lambda phase: None, pack.patches)
    attempt.run(pack.compiler_for(key, request.settings))
    return attempt.record.conclude()


class _Attempt:
    def __init__(
        self, subject: Subject, request: CaseRequest, on_phase: Callable[[str], None], patches: Patches
    ) -> None:
        self._settings = request.settings
        self._patches = patches
        self._whole = Step.of(subject, request)
        self._oracle = Oracle(
            self._whole.device, on_cpu=self._settings.oracle == "cpu", tf32=self._settings.tf32
        )
        self._compiler: Compiler | None = None
        self._compiled_steps: list[StepAudit] = []
        self.record = Record(request, on_phase)

    def run(self, compiler: AbstractContextManager[Compiler] | None = None) -> None:
        record, result, subject = self.record, self.record.result, self._whole.subject
        compiles = record.checks != ["ops"]
        try:
            if missing := missing_among(FOR_WATCHING + FOR_COMPILING * compiles):
                raise CannotJudge(Reason.HOOK_MISSING, "the program", f"it has no {', '.join(missing)}")
            with ExitStack() as stack:
                stack.enter_context(numerics_for(self._whole.device, self._settings))
                if compiles and compiler:
                    self._compiler = stack.enter_context(compiler)
                elif compiles:
                    self._compiler = Compiler(self._settings, self._patches)
                    stack.enter_context(self._compiler.installed())
                self._audit_steps()
        except CaseFailure as failure:
            result.status, result.error = failure.status, str(failure)
        except BadRequest:
            raise
        except Exception as error:
            if is_out_of_memory(error) or is_full_disk(error):
                traceback.print_exc()
                result.status, result.error = (
                    "OOM" if is_out_of_memory(error) else "infra_error",
                    describe(error),
                )
            else:
                record.unchecked(gap_from(error, "the rest of the case"), record.checks[0])
        result.notes = [*subject.notes, *result.notes]
        result.weights, result.batch_size = subject.weights, subject.batch_size
        record.count(self._compiler.counters() if self._compiler else {})

    def _audit_of(self, step: Step, *, compiles: bool = True, applies_rule: bool = True) -> StepAudit:
        compiler = self._compiler if compiles else None
        rule = self._settings.upstream_rule if applies_rule else None
        audit = StepAudit(self._oracle, self.record, compiler, step, rule)
        self._compiled_steps += [audit] * (compiler is not None and step.seed == self._whole.seed)
        return audit

    def _audit_steps(self) -> None:
        whole = self._whole
        step = replace(whole, optimizer="", iterations=1) if whole.optimizer else whole
        follows_upstream = bool(whole.optimizer) and whole.loss_scale is not None
        for seed in range(whole.seed, whole.seed + self._settings.seeds):
            self.record.seed = self._oracle.seed = seed
            model = self._audit_of(replace(step, seed=seed), applies_rule=not follows_upstream)
            model.run()
            step = model.step
            if whole.optimizer:
                # Like upstream, this leaves SGD's one op uncompiled.
                optimizer = OptimizerStep.after(step, whole)
                self._audit_of(
                    optimizer, compiles=whole.optimizer == "adam", applies_rule=not follows_upstream
                ).run()
            if follows_upstream:
                self._audit_of(replace(whole, seed=seed)).apply_rule_only()
        if self._settings.dynamic:
            try:
                self._audit_of(replace(step, resized=True)).run()
            except CaseFailure as failure:
                if failure.status != "eager_fail_to_run":
                    raise
                gap = Gap(Reason.FIXED_BATCH, "a second batch size", str(failure))
                self.record.unchecked(gap, self.record.checks[-1])

    def patches_to_blame(self) -> Patches | None:
        """The patches with which to audit again, if Assay's own may be behind a failure."""
        if self._compiler is None:
            return None
        if self.record.result.status == "fail_to_run":
            return None if self._code_with(Patches.NONE) is None else Patches.NONE
        if not self.record.wrong_so_far(Side.COMPILED):
            return None
        # The same code has the same faults, even those that show only now and then.
        code = self._code_with(Patches.NO_SHORTCUTS)
        return None if code is None or code <= self._compiler.code() else Patches.NO_SHORTCUTS

    def _code_with(self, patches: Patches) -> set[str] | None:
        """Compiles and runs every step again. None if that fails."""
        compiler = Compiler(self._settings, patches)
        try:
            with (
                self.record.phase("compile"),
                numerics_for(self._whole.device, self._settings),
                compiler.installed(),
            ):
                for audit in self._compiled_steps:
                    audit.step.run(audit.step.prepare(), compiler)
        except Exception:
            traceback.print_exc()
            return None
        return compiler.code()
