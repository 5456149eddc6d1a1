"""The executions that audit one step, in an order that keeps few results alive at once."""

from dataclasses import replace

import torch

from assay import _native
from assay._native import Side
from assay.adapter.compiler import Compiler
from assay.adapter.dynamo_hooks import claiming_to_compile
from assay.adapter.numerics import allows_tf32
from assay.adapter.ops import has_plain_storage
from assay.adapter.watcher import Watcher
from assay.adapter.wrappers import Listener, unprobed
from assay.audit.checks import races
from assay.audit.checks.composites import check_composites
from assay.audit.checks.graphs import GraphsCheck
from assay.audit.checks.kernels import KernelsCheck
from assay.audit.checks.ops import REPEATS, OpsCheck
from assay.audit.checks.program import ProgramCheck
from assay.audit.checks.rewrites import RewritesCheck
from assay.audit.checks.upstream import apply_upstream_rule
from assay.audit.lanes.observer import Observer
from assay.audit.lanes.program import LaneRun, following, run_lane
from assay.audit.lanes.tracking import Executor, Tracking
from assay.audit.locator import Locator
from assay.audit.oracle import Oracle
from assay.audit.record import Record
from assay.audit.results import Part, Results, in_brief, kept, varying
from assay.audit.step import Form, Step, as_written
from assay.audit.whole_results import as_values
from assay.errors import CaseFailure, failing_as, tolerate
from assay.ir.dtypes import dtype_name
from assay.ir.gap import CannotJudge, Gap, Reason, gap_from

_CUDAGRAPH_RUNS = 3  # a warm-up, a recording and a replay
COMPILED_CHECKS = ("kernels", "rewrites", "program")


class StepAudit:
    def __init__(
        self,
        oracle: Oracle,
        record: Record,
        compiler: Compiler | None,
        step: Step,
        rule: _native.UpstreamRule | None,
    ) -> None:
        """With a `rule`, upstream's status comes from this step too."""
        self._oracle = oracle
        self._record = record
        self._rule = rule
        self.step = step
        self._checks = {check for check in record.checks if compiler or check == "ops"}
        if step.subject.is_large:
            self._checks -= {"rewrites", "program"}
            compiler = compiler if "kernels" in self._checks else None
        self._compiler = compiler
        self._forward_ops = 0
        # Otherwise all that is asked of a large result is whether it varies.
        self._needs_values = bool(self._checks & {"rewrites", "program"} or (compiler and rule))

    def run(self) -> None:
        record, compiler = self._record, self._compiler
        with record.phase("eager"):
            eager = self._first_eager()
        if self.step.device.type == "cuda" and allows_tf32():  # the model's own code may ask for it
            self._oracle.hardware = _native.Hardware(tensor_cores=True, tf32=True)
        with record.phase("audit"):
            self._require_something_to_judge(eager)
            exact = self._audit_eager(eager)
        if compiler is None:
            return
        executions = self._audit_kernels(compiler)
        with record.phase("audit"):
            self._ignore_state_left_out_on_purpose(eager, executions[0])
            self._apply_rule(compiler, eager, executions[0], exact)
            observed = self._observe(compiler, exact)
            if exact is None:
                return
            if observed:
                exact, executions = self._with_cuts_of(exact, *observed, executions)
                if exact.script and exact.script.changes_values:
                    record.count({"other_outcomes": 1})
                    eager = {}
            rewrites = RewritesCheck(self._oracle, record, self.step, compiler, exact)
            if "rewrites" in self._checks:
                rewrites.check()
            if "program" in self._checks:
                self._audit_program(compiler, rewrites, exact, eager, executions)

    def apply_rule_only(self) -> None:
        if self._compiler:
            with self._record.phase("audit"):
                eager, compiled = self._execute(), self._execute(self._compiler)
                self._apply_rule(self._compiler, eager, compiled, run_lane(self._oracle, self.step))

    def _execute(self, form: Form = as_written, watcher: Watcher | None = None) -> Results:
        with self._record.timing("load"), failing_as("model_fail_to_load"):
            instance = self.step.prepare()
        self._record.result.built_dtype = self._record.result.built_dtype or dtype_name(instance.dtype)
        with failing_as("eager_fail_to_run" if form is as_written else "fail_to_run", passing=CannotJudge):
            return kept(self._needed_of(self.step.run(instance, form, watcher)))

    def _needed_of(self, results: Results) -> Results:
        return results if self._needs_values else in_brief(results, self._oracle.is_large)

    def _first_eager(self) -> Results:
        try:
            return self._execute()
        except CaseFailure as failure:
            if not self.step.differentiates_inputs or failure.status != "eager_fail_to_run":
                raise
        self.step = replace(self.step, differentiates_inputs=False)  # it may overwrite its inputs, say
        return self._execute()

    def _require_something_to_judge(self, eager: Results) -> None:
        check = self._record.checks[0]
        if self.step.is_training and self.step.has_forward and not self.step.ran_backward:
            self._record.unchecked(Gap(Reason.NO_BACKWARD, "the backward pass"), check)
        for parts in ((Part.OUTPUT, Part.HELD), (Part.CHANGED, Part.MODULE)):
            floats = [
                t for key, t in eager.items() if key.part in parts and has_plain_storage(t) and t.numel()
            ]
            if floats := [tensor for tensor in floats if tensor.is_floating_point() or tensor.is_complex()]:
                if all(tensor.isnan().all() for tensor in floats):
                    self._record.unchecked(Gap(Reason.ALL_NAN, "the program"), check)
                return

    def _audit_eager(self, eager: Results) -> LaneRun | None:
        """Runs the Ops check and, in the same execution, the exact lane that the later checks need."""
        oracle, record, step = self._oracle, self._record, self.step
        ops: list[OpsCheck] = []

        def executor(locator: Locator) -> Executor:
            ops.extend([OpsCheck(oracle, record, locator)] if "ops" in self._checks else [])
            return ops[0] if ops else Executor()

        exact, known = None, oracle.lessons
        try:
            if self._checks & {"rewrites", "program"}:
                exact = run_lane(oracle, step, executor=executor)
                watched, exact.real, self._forward_ops = exact.real, {}, exact.forward_ops
            else:
                instance = step.prepare()
                tracking = Tracking(executor(Locator(instance.module)))
                watched, self._forward_ops = step.run(instance, watcher=tracking), tracking.forward_ops
                tracking.before_reading_all(watched)
                watched = self._needed_of(watched)
                del instance, tracking
            for check in ops:
                check.finish()
        except Exception as error:
            record.unchecked(gap_from(error, "the step under watch"), *self._checks - {"kernels"})
            return None
        is_different = bool(varying(eager, watched))
        del watched
        if is_different:
            self._explain_difference(eager)
        if ops:
            check_composites(oracle, record, step)
        return run_lane(oracle, step) if exact and oracle.lessons > known else exact

    def _explain_difference(self, eager: Results) -> None:
        """Between a plain execution and a watched one."""
        oracle, record, step = self._oracle, self._record, self.step
        unsteady = varying(eager, self._execute())
        if all(key in step.numbers and key.part is not Part.OUTPUT for key in unsteady):
            step.ignored |= unsteady  # such as a timer
        elif "ops" in self._checks:
            races.find_varying_ops(oracle, record, step)
            return
        if "ops" not in self._checks or record.wrong_so_far(Side.EAGER):
            return
        # Watching can change which kernels PyTorch picks, and then the plain execution's are unjudged.
        watched = self._execute(watcher=Tracking())
        if varying(eager, watched) - step.ignored:
            if not self._needs_values:
                eager, watched = (kept(step.run(step.prepare(), watcher=w)) for w in (None, Tracking()))
            check = ProgramCheck(oracle, record, step, run_lane(oracle, step), watched, is_backstop=False)
            check.judge([eager])
            if check.wrong:
                check.blame(check.wrong, Side.EAGER)
            record.obligations("ops", filter(None, check.obligations()))

    def _audit_kernels(self, compiler: Compiler) -> list[Results]:
        """The results of one execution, or of several if they vary and no kernel can answer for that."""
        oracle, record = self._oracle, self._record

        def execute(listener: Listener) -> Results:
            with compiler.intercepting(listener):
                return self._execute(compiler)

        kernels, graphs = KernelsCheck(oracle, record), GraphsCheck(oracle, record, self.step)
        wants_kernels, calls_before = "kernels" in self._checks, compiler.graph_calls
        compiler.on_region = graphs.note_call if wants_kernels else None
        if torch.cuda.is_initialized():
            torch.cuda.empty_cache()  # other cases can use the memory while this one compiles
        with record.phase("compile"):
            first = execute(kernels if wants_kernels else unprobed)
        compiler.on_region = None
        with record.phase("audit"):
            # Probes change timing and bypass CUDA graphs, so the results come from a plain execution.
            for _ in range(_CUDAGRAPH_RUNS if compiler.uses_cudagraphs else 1):
                results = self._execute(compiler)
            self._require_compilation(compiler, has_run=compiler.graph_calls > calls_before)
            is_varying = bool(varying(first, results))
            executions = [results]
            if is_varying and not (compiler.is_probed() and record.is_complete("kernels")):
                executions += [first, *(self._execute(compiler) for _ in range(REPEATS - 2))]
            del first
            unsteady = (
                races.find_varying_kernels(execute)
                if is_varying and wants_kernels and compiler.lowered
                else {}
            )
            races.recount_kernels(oracle, record, kernels, unsteady, execute)
            graphs.judge()
            if is_varying:
                record.varied(Side.COMPILED, unsteady.values())
        return executions

    def _require_compilation(self, compiler: Compiler, has_run: bool) -> None:
        record, check = self._record, next(check for check in COMPILED_CHECKS if check in self._checks)
        fallbacks = compiler.take_fallbacks()
        for gap in fallbacks or ([] if has_run else [Gap(Reason.NOT_COMPILED, "the compiler")]):
            record.unchecked(gap, check)
        if hidden := compiler.why_kernels_are_hidden():
            record.unchecked(hidden, "kernels")

    def _ignore_state_left_out_on_purpose(self, eager: Results, compiled: Results) -> None:
        """A program may ask whether it is being compiled, and then keep no cache, say."""
        one_sided = {key for key in eager.keys() ^ compiled.keys() if key.part in (Part.CHANGED, Part.HELD)}
        if one_sided - self.step.ignored:
            try:
                with claiming_to_compile():
                    told = replace(self.step).run(self.step.prepare())
            except Exception as error:
                tolerate(error)
                return
            self.step.ignored |= {key for key in one_sided if (key in told) == (key in compiled)}

    def _apply_rule(
        self, compiler: Compiler, eager: Results, compiled: Results, exact: LaneRun | None
    ) -> None:
        if self._rule:
            folds = (
                self._record.result.key.dtype == "bfloat16" and compiler.counters()["folded_convolutions"] > 0
            )
            apply_upstream_rule(
                self._oracle,
                self._record,
                self.step,
                self._rule,
                eager=eager,
                compiled=compiled,
                exact=exact,
                folds_convolutions=folds,
            )

    def _observe(self, compiler: Compiler, exact: LaneRun | None) -> tuple[Observer, Results] | None:
        """Counts the ops that stay eager. If there are cut points, gives what compiled code did there."""
        observer = Observer(self._oracle, lambda: compiler.is_in_graph)
        try:
            with compiler.intercepting(unprobed):
                results = kept(self._needed_of(self.step.run(self.step.prepare(), compiler, observer)))
        except Exception as error:
            self._record.unchecked(gap_from(error, "compiled code under watch"), *self._checks - {"ops"})
            return None
        if self.step.has_forward:
            self._record.count(
                {"forward_ops": self._forward_ops, "forward_ops_left_eager": observer.eager_ops}
            )
        return (observer, results) if exact and any(exact.cuts) else None

    def _with_cuts_of(
        self, exact: LaneRun, observer: Observer, observed: Results, executions: list[Results]
    ) -> tuple[LaneRun, list[Results]]:
        opaque = {cut.gap for cut in exact.cuts if cut.gap and not cut.is_draw}
        if not {"ops", "kernels"} <= self._checks:  # which would have met them
            for gap in opaque:
                self._record.unchecked(gap, "program")
        exact = following(self._oracle, self.step, exact, observer.cuts)
        assert exact.script
        # A seed repeats a draw in every execution, but nothing says that an opaque op repeats itself.
        return exact, [
            results | exact.script.given_by_compiled() for results in ([observed] if opaque else executions)
        ]

    def _audit_program(
        self,
        compiler: Compiler,
        rewrites: RewritesCheck,
        exact: LaneRun,
        eager: Results,
        executions: list[Results],
    ) -> None:
        record = self._record
        is_backstop = (
            compiler.is_probed() and record.is_complete("kernels") and record.is_complete("rewrites")
        )
        program = ProgramCheck(self._oracle, record, self.step, exact, eager, is_backstop=is_backstop)
        program.judge(executions)
        if wrong := program.wrong:
            # A pass that lowers precision changes nothing in fp64, but shows in the graphs' real results.
            can_locate = eager and compiler.lowered and compiler.is_probed()
            if not (can_locate and rewrites.locate(program.work, wrong, lambda run: as_values(run.real))):
                program.blame(wrong)
        record.obligations("program", program.obligations())
