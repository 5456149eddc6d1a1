"""Tries each origin until one leaves a draft. `assay repro` shows the lines that start with "say: "."""

import traceback
from collections.abc import Callable, Iterable, Iterator

import torch

from assay import _native
from assay.adapter.numerics import numerics_for
from assay.repro.candidate import Failure
from assay.repro.crashes import watch_sample
from assay.repro.drafts import Drafts
from assay.repro.judge import Judge
from assay.repro.origins import Origins
from assay.repro.program import Program
from assay.repro.reduction import Reduction
from assay.repro.request import Request


def _programs_of(origin: Callable[[], Iterable[Program]]) -> Iterator[Program]:
    try:
        yield from origin()
    except Exception as error:
        traceback.print_exc()
        print(f"say: Cannot use the {origin.__name__.replace('_', ' ')}: {error!r:.300}", flush=True)


class _Search:
    def __init__(self, request: Request) -> None:
        self._request, self._finding = request, request.finding
        self._judge = Judge(request)
        self._origins = Origins(request, self._judge.oracle)
        self._drafts = Drafts(request, self._origins.describe_builder)
        self._tries = request.tries
        self._is_rewrite = request.finding.stage in (_native.Stage.AOT, _native.Stage.GRAPH_PASS)
        self._can_interpret = request.case.settings.backend == "inductor" and not self._judge.ships

    def run(self) -> None:
        if self._request.error and self._finding.sample >= 0 and self._drafts_crash():
            return
        origins = self._origins
        is_found = (
            any(map(self._reduce, _programs_of(origins.stored_ops)))
            or self._keep_first_failing(_programs_of(origins.calls_in_two_layouts))
            or any(map(self._reduce, _programs_of(origins.calls_of_the_op)))
            or any(map(self._reduce, self._graphs()))
            or self._keep_first_failing(_programs_of(origins.whole_model))
        )
        if not is_found and self._judge.last_error:
            print(f"say: Not every try ran: {self._judge.last_error}")

    def _drafts_crash(self) -> bool:
        """False if it is left to the search proper, which can reduce an error that the compiler raises."""
        watch_sample(self._request, self._origins.sample, self._drafts.keep_only)
        if self._judge.compiles and not self._drafts and self._request.error.startswith("WorkerDied"):
            graphs = _programs_of(self._origins.captured_graphs)  # to try one would end the search
            self._drafts.keep_only([Failure.crash(self._judge.candidate(graph)) for graph in graphs])
        return bool(self._drafts) or not self._judge.compiles

    def _graphs(self) -> Iterator[Program]:
        captured = list(_programs_of(self._origins.captured_graphs))
        order = _native.likeliest_graphs(
            [one.graph_of(one.fragment.nodes) for one in captured], self._finding
        )
        graphs = [captured[i] for i in order]
        yield from graphs
        if self._is_rewrite:
            # The audit sees a wrong rewrite in fp64, where 16-bit rounding cannot hide it.
            yield from (graph.in_float32() for graph in graphs if graph.is_narrow)

    def _reduce(self, program: Program) -> bool:
        if self._is_rewrite and self._can_interpret:
            # A wrong rewrite shows without kernels, so only its smallest forms are really compiled.
            reduction = Reduction(self._judge, self._tries, lambda _: None, interpreted=True)
            forms = reduction.reduce(program, self._finding)
            self._keep_first_failing(form.candidate.program for form in dict.fromkeys(reversed(forms)))
        if not self._drafts:
            Reduction(self._judge, self._tries, self._drafts.keep_only).reduce(program, self._finding)
        return bool(self._drafts)

    def _keep_first_failing(self, programs: Iterable[Program]) -> bool:
        return any(map(Reduction(self._judge, 0, self._drafts.keep_only).fails, programs))


def search(request: Request) -> None:
    device = torch.device(request.case.key.device)
    torch.empty(0, device=device)  # says so if this machine has none
    with numerics_for(device, request.case.settings):
        _Search(request).run()
