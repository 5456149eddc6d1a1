"""What a running program compiles: kernels are judged as they run, and rewrites later, on copies."""

import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from assay.adapter.collectives import involves_other_ranks, may_have_side_effects
from assay.adapter.compilations import PACKAGES, Compilations, OneRegion, on_backward, packages_reported
from assay.adapter.kernel_plan import KernelCheck
from assay.adapter.numerics import forked_generators
from assay.adapter.ops import has_plain_storage
from assay.adapter.replaying import Refusing, is_replaying, replaying, seed_forked_generators
from assay.adapter.resident import is_capturing, is_faked, resident_here
from assay.adapter.watcher import unwatched
from assay.adapter.wrappers import BoxedCall, Lowered, listening
from assay.audit.checks.graphs import RecordedCall
from assay.audit.checks.kernels import GraphCall, KernelsCheck
from assay.audit.claim import Claim
from assay.audit.judge import Assessment
from assay.audit.live.eager import device_of, follow_precision
from assay.audit.live.process import ProcessAudit
from assay.audit.live.sites import form_of
from assay.audit.live.watching import LiveWatcher
from assay.audit.results import Results
from assay.audit.step import Step
from assay.audit.step_audit import COMPILED_CHECKS, StepAudit
from assay.ir.copying import copies_keeping_aliases
from assay.ir.fragment import Place
from assay.ir.gap import CannotJudge, Gap, Reason, gap_from
from assay.ir.op import Op
from assay.ir.trees import tensors_in
from assay.subject import Subject

_GRAPH = "a compiled graph"


def _with_side_effects(lowered: Lowered) -> list[Op]:
    fragments = [
        lowered.final,
        *(c.fragment for p in lowered.plans for _, checks in p.probes for c in checks),
    ]
    return [node.op for fragment in fragments for node in fragment.nodes if may_have_side_effects(node.op)]


class _LiveKernels(KernelsCheck):
    def __init__(self, audit: ProcessAudit, device: torch.device) -> None:
        super().__init__(audit.oracle_on(device), audit.record)
        self._overflows = audit.overflows
        follow_precision(self._oracle)

    def is_left_out(self, within: GraphCall, check: KernelCheck) -> bool:
        """A lane would call a custom op again. The Ops check judges what its one call does."""
        computing = [node.op for node in check.fragment.nodes if node.computes]
        custom = [op for op in computing if may_have_side_effects(op)]
        if custom and (len(custom) < len(computing) or "ops" not in self._record.checks):
            within.miss(check, Gap(Reason.SIDE_EFFECTS, custom[0].label, "a compiled graph calls it"))
        return bool(custom)

    def _settle(
        self, lowered: Lowered, within: GraphCall, check: KernelCheck, claim: Claim, assessment: Assessment
    ) -> bool:
        place = next((node.place for node in reversed(check.fragment.nodes) if any(node.place)), Place())
        self._overflows.look_at(self._oracle, claim, [0], place)
        with forked_generators(self._oracle.device) if assessment.is_wrong else nullcontext():
            return super()._settle(lowered, within, check, claim, assessment)


def _probed(
    audit: ProcessAudit, device: torch.device, lowered: Lowered, call: BoxedCall, args: list[Any]
) -> Any:
    """The check copies some inputs first, and the graph must run even if there is no room for those."""
    has_begun = False

    def begin(args: list[Any]) -> Any:
        nonlocal has_begun
        has_begun = True
        return call(args)

    try:
        return _LiveKernels(audit, device)(lowered, begin, args)
    except Exception as error:
        if has_begun:
            raise
        audit.record.unchecked(gap_from(error, _GRAPH), "kernels")
    return call(args)


@dataclass
class _ReplayedStep(Step):
    def reseed(self) -> None:
        seed_forked_generators(self.device, self.seed)


class _ReplayAudit(StepAudit):
    def leave_out(self, *checks: str) -> None:
        self._checks -= set(checks)

    def _require_something_to_judge(self, eager: Results) -> None:
        """One graph of many may rightly have no gradient, or only NaN."""


class _Replay:
    """One call of a region. Its backward is compiled when it first runs, which the program must do."""

    def __init__(
        self, audit: ProcessAudit, region: OneRegion, args: tuple[Any, ...], checks: list[str]
    ) -> None:
        self.check, self._checks = checks[0], checks
        self._audit, self._region = audit, region
        self._device = device_of(tensors_in(args), {})
        self._call = RecordedCall(region.region, args, self._device.type)
        self._number, self._test = audit.record.call_number, audit.record.test
        self.is_training = False
        self.is_ready = False

    def wait_for_backward(self, outputs: Any) -> None:
        own = weakref.ref(self)  # autograd may keep the hook for long

        def end_wait(*, is_training: bool) -> None:
            if replay := own():
                replay.is_ready, replay.is_training = True, replay.is_training or is_training

        hook = partial(end_wait, is_training=True)
        weakref.finalize(hook, end_wait, is_training=False).atexit = False
        on_backward(tensors_in(outputs), hook)

    def judge(self) -> None:
        record, oracle = self._audit.record, self._audit.oracle_on(self._device)
        record.call_number, self._region.as_called = self._number, self._call.replay
        follow_precision(oracle)
        step = _ReplayedStep(Subject(self._call.instance, torch.mean), self._device, 0, self.is_training)
        try:
            with replaying(self._device):
                step.run(step.prepare(), watcher=Refusing(may_have_side_effects, "a compiled graph calls it"))
                audit = _ReplayAudit(oracle, record, self._region, step, None)
                audit.leave_out(*set(record.checks).difference(self._checks))
                audit.run()
        finally:
            self._region.forget_call()
            if torch.cuda.is_initialized():
                torch.cuda.empty_cache()


class CompiledCode:
    def __init__(self, audit: ProcessAudit, *, every_call: bool) -> None:
        self._audit = audit
        self._every_call = every_call
        self._compilations = Compilations(self._on_region, self._on_graph)
        self._quiet: set[str] = set()  # the graphs in which a watcher would see nothing to judge
        self._graph_calls = 0

    @contextmanager
    def followed(self) -> Iterator[None]:
        with ExitStack() as stack:
            if self._audit.record.checks != ["ops"]:
                stack.enter_context(self._compilations.in_dynamo())
                hooks = self._compilations.in_inductor
                stack.enter_context(self._audit.once_imported("torch._inductor.compile_fx", hooks))
                packages = partial(packages_reported, self._miss_unprobed)
                stack.enter_context(self._audit.once_imported(PACKAGES, packages))
            yield

    def _miss_unprobed(self) -> None:
        gap = Gap(Reason.UNWATCHED, _GRAPH, "it was compiled without Assay's probes")
        with self._audit.judging():
            self._audit.record.unchecked(self._compilations.hooks.trouble or gap, *COMPILED_CHECKS)

    def _on_region(self, region: OneRegion) -> Callable[..., Any]:
        audit, compiled = self._audit, region.region.compiled
        # Inductor's kernels are seen one by one. Any other backend's graph is judged whole.
        asked = [check for check in COMPILED_CHECKS if check in audit.record.checks]
        checks = [check for check in asked if check != "kernels" or not region.is_inductor]
        has_run = False

        def run(*args: Any) -> Any:
            nonlocal has_run
            is_first = not has_run or self._every_call or not region.is_inductor
            if not (is_first and audit.is_on and resident_here()) or is_faked(args):
                return compiled(*args)
            has_run, graph_calls = True, self._graph_calls
            replay = self._begin_replay(region, args, checks) if checks else None
            outputs = compiled(*args)
            if replay:
                replay.wait_for_backward(outputs)
            if region.is_inductor and (region.trouble or graph_calls == self._graph_calls):
                gap = Gap(Reason.HOOK_MISSING, "Inductor's code", "it no longer calls the hooks")
                with audit.judging():
                    audit.record.unchecked(region.trouble or gap, "kernels")
            return outputs

        return run

    def _begin_replay(self, region: OneRegion, args: tuple[Any, ...], checks: list[str]) -> _Replay | None:
        audit, signature = self._audit, hash((id(region), form_of(args)))
        if not audit.record.sampler.is_due(signature, "a captured graph", False):
            return None
        with unwatched(), audit.judging(signature):
            try:
                if is_capturing():
                    raise CannotJudge(Reason.UNWATCHED, _GRAPH, "it was being recorded into a CUDA graph")
                if not all(
                    has_plain_storage(x) if torch.is_tensor(x) else isinstance(x, int | float) for x in args
                ):
                    raise CannotJudge(
                        Reason.NOT_STRIDED, _GRAPH, "it takes more than plain tensors and numbers"
                    )
                audit.before_touching(tensors_in(args))
                audit.replays.append(replay := _Replay(audit, region, args, checks))
                audit.record.note(
                    "Rewrites are judged from the graph that Dynamo captured. To judge the capture too, "
                    "give the model to `assay run` or `assay.check`."
                )
                return replay
            except Exception as error:
                audit.record.unchecked(gap_from(error, _GRAPH), *checks)
                return None

    def _on_graph(self, name: str, call: BoxedCall, args: list[Any], may_be_graphed: bool) -> Any:
        audit, watcher = self._audit, resident_here()
        if watcher is None or not audit.is_on:
            if is_replaying() and name not in self._quiet:
                raise CannotJudge(Reason.SIDE_EFFECTS, _GRAPH, "it calls a custom op or a collective")
            return call(args)
        self._graph_calls += 1
        with unwatched() if audit.has_work_waiting else nullcontext():
            audit.follow_test()
            if audit.has_work_waiting:
                audit.before_touching(tensors_in(args))
                audit.catch_up_if_it_is_time()
        watcher.forget(args)
        signature, sampler = hash((name, form_of(args), audit.test)), audit.record.sampler
        is_due = sampler.is_due(signature, _GRAPH, False)
        if is_due and is_capturing():
            sampler.overrule(signature, False)
            is_due = False
        if is_due and not may_be_graphed:
            return self._judged(name, watcher, call, args, signature)
        if is_due:
            self._judge_on_copies(name, watcher, call, args, signature)
        with watcher.stepping_out() if name in self._quiet else nullcontext(), watcher.in_graph():
            return call(args)

    def _judge_on_copies(
        self, name: str, watcher: LiveWatcher, call: BoxedCall, args: list[Any], signature: int
    ) -> None:
        """A replayed CUDA graph runs no probe, and its memory pool lets no call be left out."""
        audit = self._audit
        with unwatched(), audit.judging(signature):
            try:
                with forked_generators(device_of(tensors_in(args), {})):
                    self._judged(name, watcher, call, copies_keeping_aliases(args), signature, is_extra=True)
            except Exception as error:
                audit.record.unchecked(gap_from(error, _GRAPH), "kernels")

    def _judged(
        self,
        name: str,
        watcher: LiveWatcher,
        call: BoxedCall,
        args: list[Any],
        signature: int,
        *,
        is_extra: bool = False,
    ) -> Any:
        audit, device, heard = self._audit, device_of(tensors_in(args), {}), []

        def listen(lowered: Lowered, wrapper: BoxedCall, boxed: list[Any]) -> Any:
            heard.append(lowered)
            effects = _with_side_effects(lowered)
            self._quiet.update([] if effects else [name])
            if effects and is_extra:
                raise CannotJudge(Reason.SIDE_EFFECTS, effects[0].label, "a CUDA graph calls it")
            collective = next(filter(involves_other_ranks, effects), None)
            with audit.judging(signature):
                if not collective and "kernels" in audit.record.checks:
                    with nullcontext() if effects else watcher.stepping_out(), listening(None):
                        return _probed(audit, device, lowered, wrapper, boxed)
                gap = Gap(Reason.OUT_OF_REACH, "a graph with a collective", "its buffers may be in flight")
                audit.record.unchecked(gap, "kernels")
            return wrapper(boxed)

        with watcher.in_graph(), listening(listen):
            result = call(args)
        if not heard:
            self._miss_unprobed()
        return result
