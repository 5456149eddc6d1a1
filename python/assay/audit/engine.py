"""The audit of one case: which steps it takes, and what becomes of their failures."""

import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

import torch

from assay.adapter.compiler import Compiler
from assay.adapter.numerics import numerics_for
from assay.audit.casebook import Casebook
from assay.audit.optimizer_step import OptimizerStep
from assay.audit.oracle import Oracle
from assay.audit.step import Step
from assay.audit.step_audit import StepAudit
from assay.errors import BadRequest, CaseFailure, StartOver, describe, is_out_of_memory
from assay.subject import Subject


def audit(
    subject: Subject, request: dict[str, Any], on_phase: Callable[[str], None] = lambda phase: None
) -> dict[str, Any]:
    """Takes a `CaseRequest` and gives a `CaseResult`, as the native side defines them."""
    with suppress(StartOver):
        return _audit(subject, request, on_phase, use_caches=True)
    return _audit(subject, request, on_phase, use_caches=False)


def _audit(
    subject: Subject, request: dict[str, Any], on_phase: Callable[[str], None], use_caches: bool
) -> dict[str, Any]:
    key, settings = request["key"], request["settings"]
    book = Casebook(request["evidence_dir"], settings["checks"], on_phase)
    oracle = Oracle(torch.device(key["device"]), on_cpu=settings["oracle"] == "cpu", tf32=settings["tf32"])
    compiler = Compiler(settings, use_caches=use_caches) if set(settings["checks"]) != {"ops"} else None
    # A file's inputs get gradients too, so that a program with no parameters has a backward pass.
    wants_inputs = key["mode"] == "training" and key["suite"] == "file" and settings["loss"] != "upstream"
    try:
        with ExitStack() as stack:
            stack.enter_context(numerics_for(torch.device(key["device"]), settings))
            if compiler:
                stack.enter_context(compiler.installed())
            _audit_steps(oracle, book, compiler, Step(subject, key, settings, settings["seed"], wants_inputs))
    except CaseFailure as failure:
        book.result |= {"status": failure.status, "error": str(failure)}
    except (BadRequest, StartOver):
        raise
    except Exception as error:
        traceback.print_exc()
        book.result |= {
            "status": "OOM" if is_out_of_memory(error) else "inconclusive",
            "error": describe(error),
        }
    book.notes[:0] = subject.notes
    book.result |= {"key": key, "weights": subject.weights, "batch_size": subject.batch_size}
    book.result["counters"] = compiler.counters() if compiler else {}
    return book.conclude()


def _audit_steps(oracle: Oracle, book: Casebook, compiler: Compiler | None, whole: Step) -> None:
    settings = whole.settings
    optimizes = whole.is_training and settings["optimizer"]
    step = replace(whole, settings=settings | {"optimizer": "", "iterations": 1}) if optimizes else whole
    follows_upstream = optimizes and settings["loss"] == "upstream"
    for seed in range(settings["seed"], settings["seed"] + settings["seeds"]):
        book.seed = oracle.seed = seed
        model = StepAudit(oracle, book, compiler, replace(step, seed=seed))
        model.run(applies_rule=not follows_upstream)
        step = model.step
        if optimizes:
            # Like upstream, this leaves SGD's one op uncompiled.
            optimizer = OptimizerStep.after(step, settings)
            StepAudit(oracle, book, compiler if settings["optimizer"] == "adam" else None, optimizer).run(
                applies_rule=not follows_upstream
            )
        if follows_upstream:
            StepAudit(oracle, book, compiler, replace(whole, seed=seed)).apply_rule_only()
    if settings["dynamic"]:
        try:
            StepAudit(oracle, book, compiler, replace(step, resized=True)).run(applies_rule=True)
        except CaseFailure as failure:
            if failure.status != "eager_fail_to_run":
                raise
            book.unchecked("program", "a second batch size", f"the model does not take one: {failure}")
