"""Puts the watchers and hooks into a process, and takes them out again."""

import atexit
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache, partial
from pathlib import Path
from typing import Any, ClassVar, NoReturn

from assay._native import CaseRequest
from assay.adapter.private_names import FOR_RESIDING, missing_among
from assay.adapter.resident import in_new_threads, resident_here, stop_openmp_threads
from assay.adapter.user_calls import has_references, user_calls_reported
from assay.adapter.watcher import bypasses_reported, triton_reported, unwatched
from assay.audit.live.process import ProcessAudit
from assay.audit.live.reports import LiveRecord
from assay.audit.live.watching import LiveWatcher
from assay.ir.gap import Gap, Reason


class Session:
    """One process's part in an audit. `folder` is shared by all processes, and has their reports."""

    active: ClassVar["Session | None"] = None

    def __init__(
        self,
        request: CaseRequest,
        folder: Path,
        software: Callable[[], Mapping[str, str]],
        *,
        every_call: bool,
        exchange: Path | None = None,
    ) -> None:
        self.folder = folder
        self._new_record = partial(LiveRecord, request, folder / "reports", cache(software), every_call)
        self._every_call = every_call
        self.audit = ProcessAudit(self._new_record(), exchange or folder / "exchange")
        self._watcher = LiveWatcher(self.audit)
        self._patches, self._references = ExitStack(), ExitStack()
        self._compilations: Any = None
        self.follows_forks = False

    def start(self) -> None:
        if missing := missing_among(FOR_RESIDING):
            self._miss(Gap(Reason.HOOK_MISSING, "the program", f"it has no {', '.join(missing)}"))
            return
        self._patch()
        self._watcher.__enter__()

    def stop(self) -> None:
        self._watcher.__exit__()
        self._unpatch()

    def _patch(self) -> None:
        patches, audit = self._patches, self.audit
        Session.active, audit.is_on = self, True
        patches.enter_context(bypasses_reported(with_triton=False))
        for launcher in ("triton", "triton.runtime.interpreter"):
            patches.enter_context(audit.once_imported(launcher, triton_reported))
        patches.enter_context(audit.once_imported("torch._dynamo", self._compilations_followed))
        patches.enter_context(in_new_threads(partial(LiveWatcher, audit)))
        self.follow_references()

    def _unpatch(self) -> None:
        self._references.close()
        self._patches.close()
        Session.active, self.audit.is_on = None, False

    @contextmanager
    def paused(self) -> Iterator[None]:
        """For an audit inside the program that is being audited."""
        watcher = resident_here()
        if watcher is None:
            raise RuntimeError("another thread is being audited, and only one audit can run at a time")
        self._unpatch()
        try:
            with watcher.stepping_out():
                yield
        finally:
            self._patch()

    def _miss(self, gap: Gap) -> None:
        with self.audit.judging():
            self.audit.record.unchecked(gap, self.audit.record.checks[0])

    def _compilations_followed(self) -> AbstractContextManager[Any]:
        from assay.audit.live.compiled import CompiledCode

        self._compilations = self._compilations or CompiledCode(self.audit, every_call=self._every_call)
        return self._compilations.followed()  # type: ignore[no-any-return]

    def follow_references(self) -> None:
        """Call it again after each one is registered."""
        self._references.close()
        self.audit.has_references = self.audit.judges_ops and has_references()
        if self.audit.has_references:
            listener = partial(self.audit.on_user_call, self._watcher)
            self._references.enter_context(user_calls_reported(self._watcher, listener))

    def finish(self) -> None:
        with unwatched():
            self.audit.finish()

    def last_until_exit(self) -> None:
        """In this process and in those that it forks, however each one ends."""
        plain_exit = os._exit

        def finish_and_exit(status: int) -> NoReturn:
            try:
                if self.audit.lock.acquire(timeout=1):  # another thread may be stuck in a call
                    self.finish()
            finally:
                plain_exit(status)

        self.start()
        others = [t for t in threading.enumerate() if t is not threading.current_thread() and not t.daemon]
        if others:
            self._miss(
                Gap(Reason.UNWATCHED, "a thread", f"{others[0].name} began before PyTorch was imported")
            )
        atexit.register(self.finish)
        os._exit = finish_and_exit
        os.register_at_fork(after_in_child=lambda: self.audit.begin(self._new_record()))
        self.follows_forks = True


def _before_fork() -> None:
    if Session.active:
        stop_openmp_threads()


def _leave_forked_child() -> None:
    if Session.active and not Session.active.follows_forks:
        Session.active.stop()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_leave_forked_child)


@contextmanager
def outer_session_paused() -> Iterator[Session | None]:
    outer = Session.active
    with outer.paused() if outer else nullcontext():
        yield outer
