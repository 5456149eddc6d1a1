"""The audit of one case: which executions it takes, and in what order."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import torch

from assay.adapter.compiler import Compiler
from assay.adapter.ops import has_plain_storage
from assay.adapter.wrappers import Listener
from assay.audit.casebook import Casebook
from assay.audit.checks import races
from assay.audit.checks.composites import CompositesCheck
from assay.audit.checks.graphs import GraphsCheck
from assay.audit.checks.kernels import KernelsCheck
from assay.audit.checks.ops import OpsCheck
from assay.audit.checks.program import ProgramCheck
from assay.audit.checks.rewrites import RewritesCheck
from assay.audit.checks.upstream import apply_upstream_rule
from assay.audit.locator import Locator
from assay.audit.numerics import numerics_for
from assay.audit.oracle import Oracle
from assay.audit.program_lanes import LaneRun, run_lane
from assay.audit.step import Form, Results, Step, as_written
from assay.errors import BadRequest, CaseFailure, StartOver, failing_as
from assay.subject import Subject

_CUDAGRAPH_RUNS = 3  # a warm-up, a recording and a replay


def audit(subject: Subject, request: dict[str, Any], on_phase: Callable[[str], None] = lambda phase: None) -> dict[str, Any]:
    """Takes a `CaseRequest` and gives a `CaseResult`, as the native side defines them."""
    try:
        return _Audit(subject, request, on_phase, use_caches=True).run()
    except StartOver:
        return _Audit(subject, request, on_phase, use_caches=False).run()


def _kept(results: Results) -> Results:
    return {name: tensor.clone() for name, tensor in results.items() if has_plain_storage(tensor)}


class _Audit:
    def __init__(self, subject: Subject, request: dict[str, Any], on_phase: Callable[[str], None], use_caches: bool) -> None:
        self._subject = subject
        self._key, self._settings = request["key"], request["settings"]
        self._checks = set(self._settings["checks"])
        self._compiles = bool(self._checks - {"ops"})
        self._on_phase = on_phase
        self._book = Casebook(request["evidence_dir"])
        self._oracle = Oracle(
            torch.device(self._key["device"]), on_cpu=self._settings["oracle"] == "cpu", tf32=self._settings["tf32"]
        )
        self._compiler = Compiler(self._settings, use_caches=use_caches)
        self._signatures: set[Any] = set()

    def run(self) -> dict[str, Any]:
        book, subject = self._book, self._subject
        for check in self._checks:
            book.count(check, 0, 0)
        try:
            with ExitStack() as stack:
                stack.enter_context(numerics_for(self._settings))
                if self._compiles:
                    stack.enter_context(self._compiler.installed())
                for step, eager in self._steps():
                    book.seed = self._oracle.seed = step.seed
                    self._audit_step(step, eager)
        except CaseFailure as failure:
            book.result |= {"status": failure.status, "error": str(failure)}
        book.notes[:0] = subject.notes
        book.result |= {"key": self._key, "weights": subject.weights, "batch_size": subject.batch_size}
        book.result["counters"] = self._compiler.counters() if self._compiles else {}
        return book.conclude()

    @contextmanager
    def _phase(self, name: str) -> Iterator[None]:
        self._on_phase(name)
        with self._book.timing(name):
            yield

    def _execute(self, step: Step, form: Form = as_written) -> Results:
        with self._book.timing("load"), failing_as("model_fail_to_load"):
            instance = step.prepare()
        floats = (t for t in (*instance.module.parameters(), *instance.args) if isinstance(t, torch.Tensor))
        dtype = next((t.dtype for t in floats if t.is_floating_point()), torch.float32)
        self._book.result["built_dtype"] = str(dtype).removeprefix("torch.")
        with failing_as("eager_fail_to_run" if form is as_written else "fail_to_run"):
            return _kept(step.run(instance, form))

    def _steps(self) -> Iterator[tuple[Step, list[Results]]]:
        """Each variant of the step, with its plain eager results in a box from which they can be dropped."""
        settings = self._settings
        wants_inputs = self._key["mode"] == "training" and self._key["suite"] == "file" and settings["loss"] != "upstream"
        step = Step(self._subject, self._key, settings, settings["seed"], wants_inputs)
        for seed in range(settings["seed"], settings["seed"] + settings["seeds"]):
            step = replace(step, seed=seed)
            with self._phase("eager"):
                try:
                    box = [self._execute(step)]
                except CaseFailure:
                    if not step.differentiates_inputs:
                        raise
                    step = replace(step, differentiates_inputs=False)  # it may overwrite its inputs, say
                    box = [self._execute(step)]
            yield step, box
        if settings["dynamic"]:
            step = replace(step, resized=True)
            try:
                box = [self._execute(step)]
            except CaseFailure as failure:
                self._book.unchecked("program", "a second batch size", f"the model does not take one: {failure}")
                return
            yield step, box

    def _audit_step(self, step: Step, box: list[Results]) -> None:
        eager = box.pop()
        with self._phase("audit"):
            exact = self._audit_eager(step, eager)
        if not self._compiles:
            return
        compiled = self._audit_compiled(step)
        if exact is None:
            return
        with self._phase("audit"):
            apply_upstream_rule(self._oracle, self._book, step, eager, compiled, exact, self._compiler.counters())
            program = None
            if "program" in self._checks:
                backstop = self._compiler.is_probed and self._book.covers("kernels") and "rewrites" in self._checks
                program = ProgramCheck(self._oracle, self._book, step, exact, eager, compiled, backstop=backstop)
            del eager, compiled
            rewrites = RewritesCheck(self._oracle, self._book, step, self._compiler, exact)
            if "rewrites" in self._checks and not self._settings["export_mode"]:
                rewrites.check()
            if program:
                # A pass that lowers precision changes nothing in fp64, but shows in the graphs' real results.
                if program.confirm() and not (self._compiler.lowered and rewrites.locate(program.comparison, lambda run: run.real)):
                    program.blame()
                self._book.count("program", *program.judged("program"))

    def _audit_eager(self, step: Step, eager: Results) -> LaneRun | None:
        """Runs the Ops check and, in the same execution, the exact lane that the whole-program checks need."""
        oracle, book = self._oracle, self._book
        ops: list[OpsCheck] = []

        def watch_ops(locator: Locator) -> OpsCheck:
            ops.append(OpsCheck(oracle, book, locator, self._signatures))
            return ops[0]

        exact, distrusted = None, len(oracle.distrusted)
        try:
            if not self._checks & {"rewrites", "program"}:
                instance = step.prepare()
                watched = step.run(instance, watcher=watch_ops(Locator(instance.module))) if "ops" in self._checks else eager
            else:
                hook = {"execute": lambda locator: watch_ops(locator).call} if "ops" in self._checks else {}
                exact = run_lane(oracle, step, **hook)  # type: ignore[arg-type]
                watched, exact.real = exact.real, {}
            for check in ops:
                check.finish()
        except BadRequest:
            raise
        except Exception as error:
            for name in self._checks - {"kernels"}:
                book.count(name, 0, book.total(name) + 1)
                book.unchecked(name, "the rest of the step", f"it failed under watch: {type(error).__name__}: {error}")
            traceback.print_exc()
            return None
        if "ops" in self._checks:
            # Watching can change which kernels a composite op picks, so only two plain executions are proof.
            if races.varies(eager, _kept(watched)) and races.varies(eager, self._execute(step)):
                self._find_varying_ops(step)
            del watched
            self._check_composites(step)
        if exact and len(oracle.distrusted) > distrusted:
            exact = run_lane(oracle, step)
        return exact

    def _find_varying_ops(self, step: Step) -> None:
        instance = step.prepare()
        watcher = races.VaryingOps(self._oracle, self._book, Locator(instance.module))
        step.run(instance, watcher=watcher)
        if not self._book.wrong_ones(side="eager"):
            races.note_variation(self._book, "eager", watcher.names)

    def _check_composites(self, step: Step) -> None:
        module, args, kwargs = replace(step, differentiates_inputs=False).prepare()
        try:
            with torch.inference_mode(), step.autocast(), CompositesCheck(self._oracle, self._book, Locator(module)):
                module(*args, **kwargs)
        except Exception as error:
            self._book.unchecked("ops", "composite ops as wholes", f"not under inference mode: {error}")

    def _audit_compiled(self, step: Step) -> Results:
        oracle, book, compiler = self._oracle, self._book, self._compiler

        def execute(listener: Listener) -> Results:
            with compiler.intercepting(listener):
                return self._execute(step, compiler)

        kernels, graphs = KernelsCheck(oracle, book), GraphsCheck(oracle, book, step)
        wants_kernels = "kernels" in self._checks
        compiler.on_region = graphs.record if wants_kernels and not compiler.is_probed else None
        with self._phase("compile"):
            first = execute(kernels if wants_kernels else lambda lowered, call, args: call(args))
        compiler.on_region = None
        with self._phase("audit"):
            # Probes change timing and bypass CUDA graphs, so the results that count come from a plain execution.
            for _ in range(_CUDAGRAPH_RUNS if compiler.uses_cudagraphs else 1):
                results = self._execute(step, compiler)
            is_varying = races.varies(first, results)
            del first
            varying = races.find_varying_kernels(execute) if is_varying and wants_kernels and compiler.lowered else {}
            races.recount_kernels(oracle, book, kernels, varying, execute)
            graphs.judge()
            if is_varying and not book.wrong_ones():
                races.note_variation(book, "compiled", list(varying.values()))
        return results
