"""The executions that audit one step, in an order that keeps few results alive at once."""

from dataclasses import replace

import torch

from assay import _native
from assay.adapter.compiler import Compiler
from assay.adapter.numerics import allows_tf32
from assay.adapter.ops import has_plain_storage
from assay.adapter.wrappers import Listener
from assay.audit.casebook import Casebook
from assay.audit.checks import races
from assay.audit.checks.composites import CompositesCheck
from assay.audit.checks.graphs import GraphsCheck
from assay.audit.checks.kernels import KernelsCheck
from assay.audit.checks.ops import REPEATS, OpsCheck
from assay.audit.checks.program import ProgramCheck
from assay.audit.checks.rewrites import RewritesCheck
from assay.audit.checks.upstream import apply_upstream_rule, run_in_float64
from assay.audit.locator import Locator
from assay.audit.oracle import Oracle, dtype_name
from assay.audit.program_lanes import LaneRun, run_lane
from assay.audit.shadow import Execute, execute_plainly
from assay.audit.step import Form, Results, Step, as_written
from assay.errors import CaseFailure, failing_as, tolerate

_CUDAGRAPH_RUNS = 3  # a warm-up, a recording and a replay


def _kept(results: Results) -> Results:
    return {name: tensor.clone() for name, tensor in results.items() if has_plain_storage(tensor)}


class StepAudit:
    def __init__(self, oracle: Oracle, book: Casebook, compiler: Compiler | None, step: Step) -> None:
        self._oracle = oracle
        self._book = book
        self._compiler = compiler
        self.step = step
        self._checks = set(step.settings["checks"]) if compiler else {"ops"} & set(step.settings["checks"])

    @property
    def _needs_shadow(self) -> bool:
        return bool(self._checks & {"rewrites", "program"})

    def run(self, applies_rule: bool) -> None:
        oracle, book, compiler = self._oracle, self._book, self._compiler
        with book.phase("eager"):
            eager = self._first_eager()
        if self.step.key["device"].startswith("cuda") and allows_tf32():
            oracle.hardware = _native.Hardware(
                tensor_cores=True, tf32=True
            )  # the model's own code may ask for it
        with book.phase("audit"):
            exact = self._audit_eager(eager)
        if compiler is None:
            return
        executions = self._audit_compiled(compiler)
        with book.phase("audit"):
            if applies_rule:
                fp64 = exact.values() if exact else run_in_float64(oracle, self.step)
                apply_upstream_rule(oracle, book, self.step, eager, executions[0], fp64, compiler.counters())
            if exact is None:
                return
            backstop = compiler.is_probed and book.covers("kernels") and "rewrites" in self._checks
            program = None
            if "program" in self._checks:
                program = ProgramCheck(oracle, book, self.step, exact, eager, executions, backstop=backstop)
            del eager, executions
            rewrites = RewritesCheck(oracle, book, self.step, compiler, exact)
            if "rewrites" in self._checks and not self.step.settings["export_mode"]:
                rewrites.check()
            if program is None:
                return
            if program.confirm():
                # A pass that lowers precision changes nothing in fp64, but shows in the graphs' real results.
                is_located = compiler.lowered and rewrites.locate(program.comparison, lambda run: run.real)
                if not is_located:
                    program.blame()
            book.count("program", *program.judged("program"))

    def apply_rule_only(self) -> None:
        if self._compiler:
            with self._book.phase("audit"):
                eager, compiled = self._execute(), self._execute(self._compiler)
                exact = run_lane(self._oracle, self.step).values()
                apply_upstream_rule(
                    self._oracle, self._book, self.step, eager, compiled, exact, self._compiler.counters()
                )

    def _execute(self, form: Form = as_written) -> Results:
        with self._book.timing("load"), failing_as("model_fail_to_load"):
            instance = self.step.prepare()
        if "built_dtype" not in self._book.result:
            self._book.result["built_dtype"] = dtype_name(instance.dtype)
        with failing_as("eager_fail_to_run" if form is as_written else "fail_to_run"):
            return _kept(self.step.run(instance, form))

    def _first_eager(self) -> Results:
        try:
            return self._execute()
        except CaseFailure as failure:
            if not self.step.differentiates_inputs or failure.status != "eager_fail_to_run":
                raise
        self.step = replace(self.step, differentiates_inputs=False)  # it may overwrite its inputs, say
        return self._execute()

    def _audit_eager(self, eager: Results) -> LaneRun | None:
        """Runs the Ops check and, in the same execution, the exact lane that the later checks need."""
        oracle, book, step = self._oracle, self._book, self.step
        ops: list[OpsCheck] = []

        def watch(locator: Locator) -> Execute:
            ops.extend([OpsCheck(oracle, book, locator)] if "ops" in self._checks else [])
            return ops[0].call if ops else execute_plainly

        exact, distrusted = None, len(oracle.distrusted)
        try:
            if self._needs_shadow:
                exact = run_lane(oracle, step, execute=watch)
                watched, exact.real = exact.real, {}
            elif "ops" in self._checks:
                instance = step.prepare()
                watch(Locator(instance.module))
                watched = step.run(instance, watcher=ops[0])
            for check in ops:
                check.finish()
        except Exception as error:
            why = f"it failed under watch: {tolerate(error)}"
            for name in self._checks - {"kernels"}:
                book.give_up(name, why)
            return None
        if ops:
            is_different = races.varies(eager, {name: watched[name] for name in eager if name in watched})
            del watched
            # Watching can change which kernels a composite op picks, so only two plain executions are proof.
            if is_different and races.varies(eager, self._execute()):
                races.find_varying_ops(oracle, book, step)
            self._check_composites()
        return run_lane(oracle, step) if exact and len(oracle.distrusted) > distrusted else exact

    def _check_composites(self) -> None:
        if not self.step.has_forward:
            return
        module, args, kwargs = replace(self.step, differentiates_inputs=False).prepare()
        try:
            with (
                torch.inference_mode(),
                self.step.autocast(),
                CompositesCheck(self._oracle, self._book, Locator(module)),
            ):
                module(*args, **kwargs)
        except Exception as error:
            self._book.unchecked(
                "ops", "composite ops as wholes", f"not under inference mode: {tolerate(error)}"
            )

    def _audit_compiled(self, compiler: Compiler) -> list[Results]:
        """The results of one execution, or of several if they vary and no kernel can answer for that."""
        oracle, book = self._oracle, self._book

        def execute(listener: Listener) -> Results:
            with compiler.intercepting(listener):
                return self._execute(compiler)

        kernels, graphs = KernelsCheck(oracle, book), GraphsCheck(oracle, book, self.step)
        wants_kernels = "kernels" in self._checks
        compiler.on_region = graphs.record if wants_kernels and not compiler.is_probed else None
        if torch.cuda.is_initialized():
            torch.cuda.empty_cache()  # other cases can use the memory while this one compiles
        with book.phase("compile"):
            first = execute(kernels if wants_kernels else lambda lowered, call, args: call(args))
        compiler.on_region = None
        with book.phase("audit"):
            # Probes change timing and bypass CUDA graphs, so the results come from a plain execution.
            for _ in range(_CUDAGRAPH_RUNS if compiler.uses_cudagraphs else 1):
                results = self._execute(compiler)
            is_varying = races.varies(first, results)
            executions = [results]
            if is_varying and not (compiler.is_probed and book.covers("kernels")):
                executions += [first, *(self._execute(compiler) for _ in range(REPEATS - 2))]
            del first
            varying = (
                races.find_varying_kernels(execute)
                if is_varying and wants_kernels and compiler.lowered
                else {}
            )
            races.recount_kernels(oracle, book, kernels, varying, execute)
            graphs.judge()
            if is_varying:
                book.varied("compiled", list(varying.values()))
        return executions
