"""The audit of one process: what all its threads share, and the work that waits for a quiet moment."""

import importlib
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any, Protocol
from weakref import WeakKeyDictionary

import torch

from assay import _native
from assay.adapter.autograd_graph import has_tangents
from assay.adapter.collectives import has_group_in_python
from assay.adapter.imports import after_import
from assay.adapter.ops import running_autograd_node
from assay.adapter.replaying import replaying
from assay.adapter.resident import is_capturing, outside_checkpoints, run_apart
from assay.adapter.user_calls import UserCall
from assay.adapter.watcher import Args, Kwargs
from assay.audit.lanes.tracking import Executor, Tracking
from assay.audit.live.collectives import CollectivesCheck
from assay.audit.live.eager import LiveOps, device_of
from assay.audit.live.overflow import OverflowSearch
from assay.audit.live.reports import LiveRecord
from assay.audit.live.sites import Sites, form_of
from assay.audit.oracle import Oracle
from assay.errors import sparing_the_program
from assay.ir.gap import Gap, Reason, gap_from
from assay.ir.op import Op
from assay.ir.trees import tensors_in

_CPU = torch.device("cpu")
_LONGEST_WAIT = 5.0  # seconds, for work that no backward pass has come to end


class Replay(Protocol):
    """Work that runs part of the program again, on copies."""

    check: str
    is_ready: bool

    def judge(self) -> None: ...


class ProcessAudit(Executor):
    def __init__(self, record: LiveRecord, exchange: Path) -> None:
        self.is_on = True
        self.judges_ops = "ops" in record.checks
        self.has_references = False
        self.sites = Sites()
        self.forms_judged: set[int] = set()
        self.unwritten: WeakKeyDictionary[torch.UntypedStorage, object] = WeakKeyDictionary()
        self.contents: WeakKeyDictionary[torch.UntypedStorage, torch.Tensor] = WeakKeyDictionary()
        self._exchange = exchange
        self._oracles: dict[torch.device, Oracle] = {}
        self.begin(record)

    def begin(self, record: LiveRecord) -> None:
        """Again in a forked child, which keeps only what its oracles have learnt."""
        self.record = record
        self.lock = threading.RLock()  # for whatever judges, or writes to the record
        self.test = ""
        self.overflows = OverflowSearch(record)
        self.collectives = CollectivesCheck(record, self._exchange)
        self.replays: list[Replay] = []
        self.has_work_waiting = False
        self._ops: dict[torch.device, LiveOps] = {}
        self._allocations = _native.Sampler(False)
        self._has_seen_backward = False
        self._has_unseen_group = False
        self._caught_up_at = time.monotonic()

    def oracle_on(self, device: torch.device) -> Oracle:
        if device not in self._oracles:
            importlib.import_module("torch._dynamo")  # a check may need it while Python exits, too late
            self._oracles[device] = Oracle(device)
        if device.type != "cpu":
            self.record.result.key.device = device.type
        self._oracles[device].threads = torch.get_num_threads()
        return self._oracles[device]

    def ops_on(self, device: torch.device) -> LiveOps:
        oracle = self.oracle_on(device)
        if device not in self._ops:
            self._ops[device] = LiveOps(oracle, self.record, self.sites, self.overflows)
        return self._ops[device]

    @contextmanager
    def judging(self, signature: int | None = None) -> Iterator[None]:
        with self.lock, sparing_the_program(self.record.log), outside_checkpoints():
            self.record.call_number = 0 if signature is None else self.record.sampler.number(signature)
            if running_autograd_node() is not None:
                self.record.result.key.mode = "training"
            yield
            self.save()

    @contextmanager
    def once_imported(self, module: str, patch: Callable[[], AbstractContextManager[Any]]) -> Iterator[None]:
        def apply() -> None:
            try:
                stack.enter_context(patch())
            except Exception as error:  # which must not fail the program's import
                with self.judging():
                    self.record.unchecked(gap_from(error, f"what uses {module}"), self.record.checks[-1])

        with ExitStack() as stack:
            stack.callback(after_import(module, apply))
            yield

    def _waiting(self) -> dict[str, str]:
        waiting = {"a compiled graph": self.replays[0].check} if self.replays else {}
        if any(ops.derivatives.is_waiting for ops in self._ops.values()):
            waiting["a derivative"] = "ops"
        return waiting | ({"a collective": "ops"} if self.collectives.is_waiting else {})

    def save(self, *, is_last: bool = False) -> None:
        with self.lock:
            if not self._has_unseen_group and has_group_in_python():
                self._has_unseen_group = True
                self.record.unchecked(
                    Gap(Reason.UNWATCHED, "a collective", "its process group is written in Python"), "ops"
                )
            waiting = self._waiting()
            self.has_work_waiting = bool(waiting) or self.has_references
            self.record.save(waiting, is_last=is_last)

    def miss(self, gap: Gap) -> None:
        with self.judging():
            inside = [ops for ops in self._ops.values() if ops.is_inside_reference]
            if inside:
                inside[0].miss(gap)
            else:
                self.record.unchecked(gap, "ops")

    def is_worth_remembering(self, op: Op, args: Args, kwargs: Kwargs) -> bool:
        """Whether to find out if a kernel that is no op writes to this allocation."""
        signature = hash((op, self.sites.site_of(op, args), form_of(args), form_of([*kwargs.values()])))
        return self._allocations.is_due(signature, "", True) and not is_capturing()

    def is_inside_reference(self) -> bool:
        return any(ops.is_inside_reference for ops in list(self._ops.values()))

    def on_user_call(self, tracking: Tracking, call: UserCall) -> Callable[[Any], None]:
        """A user's own function is never called again to test its derivative, as it may have side effects."""
        if not (call.reference and self.is_on) or is_capturing():
            return lambda result: None
        with self.judging():
            ops = self.ops_on(device_of(tensors_in((call.args, call.kwargs)), {}))
            end = ops.on_referenced_call(tracking, call)

        def judge(result: Any) -> None:
            with self.judging():
                end(result)

        return judge

    def issue(self, op: Op, args: Args, kwargs: Kwargs) -> Any:
        if not self.judges_ops:
            return op.target(*args, **kwargs)
        with self.judging():
            on_issue = self.collectives.before(op, args, kwargs, self.sites.here)
        result = op.target(*args, **kwargs)  # which may wait for other ranks, and so holds no lock
        if on_issue:
            on_issue(result)
            self.before_touching([])
        return result

    def before_touching(self, tensors: list[torch.Tensor]) -> None:
        if ended := self.collectives.end_those_behind(tensors):
            with self.judging():
                self.collectives.judge(ended, self.oracle_on(_CPU))

    def follow_test(self) -> None:
        """Notices when pytest goes on to another. What a test left waiting is still that test's."""
        if (test := os.environ.get("PYTEST_CURRENT_TEST", "")) == self.test:
            return
        name = test.rpartition(" (")[0]
        if name != self.record.test and self.has_work_waiting and self._is_quiet():
            self.catch_up(is_end=True)
        self.test, self.record.test = test, name

    def _is_quiet(self) -> bool:
        is_differentiating = running_autograd_node() is not None or has_tangents()
        return not (is_differentiating or is_capturing() or self.is_inside_reference())

    def catch_up_if_it_is_time(self) -> None:
        if running_autograd_node() is not None:
            self._has_seen_backward = True
            return
        is_time = self._has_seen_backward or time.monotonic() > self._caught_up_at + _LONGEST_WAIT
        if is_time and self._is_quiet():
            self.catch_up()

    def catch_up(self, *, is_end: bool = False) -> None:
        def work() -> None:
            with sparing_the_program(self.record.log):
                for device, ops in self._ops.items():
                    with replaying(device):
                        self._attempt(ops.finish, "a derivative", "ops")
                for replay in [replay for replay in self.replays if is_end or replay.is_ready]:
                    self.replays.remove(replay)
                    self._attempt(replay.judge, "a compiled graph", replay.check)

        with self.judging():
            self._has_seen_backward = False
            self.collectives.judge([], self.oracle_on(_CPU))
            run_apart(work)
            self._caught_up_at = time.monotonic()

    def _attempt(self, work: Callable[[], None], what: str, check: str) -> None:
        try:
            work()
        except Exception as error:
            self.record.unchecked(gap_from(error, what), check)

    def finish(self) -> None:
        self.is_on = False
        with self.judging():
            if self.collectives.is_waiting:
                self.collectives.finish(self.oracle_on(_CPU))
            if self._waiting() or self.has_references:
                self.catch_up(is_end=True)
            self.save(is_last=True)
