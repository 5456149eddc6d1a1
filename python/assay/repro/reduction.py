"""Carries out the tries that the native search asks for, and keeps the smallest failure."""

import traceback
from collections.abc import Callable, Hashable, Sequence
from functools import partial

from assay import _native
from assay.repro.candidate import Failure
from assay.repro.judge import Judge
from assay.repro.program import Program
from assay.repro.resizing import operands_of, resized
from assay.repro.rewiring import simplifications
from assay.repro.source import can_be_written

_OPS_SHOWN = 24
_INPUTS_SHOWN = 8


class Reduction:
    def __init__(
        self,
        judge: Judge,
        compilations: int,
        keep: Callable[[Sequence[Failure]], None],
        *,
        interpreted: bool = False,
    ) -> None:
        """`keep` gets each new failure, after the larger ones to fall back on should its script not fail."""
        self._judge, self._keep, self._interpreted = judge, keep, interpreted
        trying = _native.Trying.COMPILED if judge.compiles else _native.Trying.EAGER
        self._budget = _native.Budget(compilations, _native.Trying.INTERPRETED if interpreted else trying)
        self._fallbacks: list[Failure] = []
        self._best: Failure | None = None
        self._tried_subsets: set[frozenset[int]] = set()
        self._tried_changes: set[Hashable] = set()

    @property
    def _failure(self) -> Failure:
        assert self._best
        return self._best

    @property
    def _program(self) -> Program:
        return self._failure.candidate.program

    def fails(self, program: Program) -> bool:
        return self._try(lambda: program)

    def _try(self, make: Callable[[], Program]) -> bool:
        if self._best and self._budget.is_spent:
            return False
        try:
            program = make()
            if self._best:
                self._budget.spend()
            failure = self._judge(program, interpreted=self._interpreted)
        except Exception as error:  # a piece of a program need not be a program
            self._judge.last_error = f"{type(error).__name__}: {error}".partition("\n")[0]
            traceback.print_exc()
            return False
        if failure and self._best and (failure.gate is None) != (self._best.gate is None):
            failure = None  # a wrong value that turns into a wrong shape comes from a call that is not legal
        ops = " ".join(node.op.name for node in program.fragment.nodes[:_OPS_SHOWN])
        shapes = [list(x.shape) for x in program.inputs[:_INPUTS_SHOWN]]
        print("fails:" if failure else "passes:", ops, shapes, flush=True)
        if failure:
            self._best, self._fallbacks = failure, self._fallbacks or [failure]
            self._keep([*self._fallbacks, failure])
        return failure is not None

    def reduce(self, program: Program, finding: _native.Finding) -> list[Failure]:
        """The smallest failure after cutting, simplifying and shrinking, if any part of the program fails."""
        if not program.can_be_reduced:
            return [self._failure] if self.fails(program) else []
        if not self._search_subsets(program, finding, _native.find_failing):
            return []
        if _native.needs_its_fusion(len(self._program.fragment.nodes), finding):
            self._simplify()
        self._begin(_native.Phase.CUTTING)
        self._search_subsets(self._program, finding, _native.cut_down)
        self._simplify()
        self._shrink()
        return [*self._fallbacks[-2:], self._failure]

    def _begin(self, phase: _native.Phase) -> None:
        self._fallbacks.append(self._failure)
        self._budget.begin(phase)

    def _search_subsets(
        self, program: Program, finding: _native.Finding, search: Callable[..., list[int] | None]
    ) -> bool:
        nodes = list(filter(can_be_written, program.fragment.nodes))

        def fails(subset: Sequence[int]) -> bool:
            kept = frozenset(nodes[i].id for i in subset)
            is_new = kept not in self._tried_subsets
            self._tried_subsets.add(kept)
            return is_new and self._try(partial(program.cut, kept))

        return bool(search(program.graph_of(nodes), finding, fails))

    def _simplify(self) -> None:
        self._begin(_native.Phase.SIMPLIFYING)
        while not self._budget.is_spent:
            untried = (one for one in simplifications(self._program) if one[0] not in self._tried_changes)
            name, simpler = next(untried, (None, None))
            if simpler is None:
                return
            self._tried_changes.add(name)
            if simpler.runs() and self._try(simpler.pruned):
                self._tried_subsets.clear()  # the same nodes are now wired otherwise

    def _shrink(self) -> None:
        self._begin(_native.Phase.SHRINKING)

        def fails(resize: _native.Resize) -> _native.Hotspot | None:
            smaller = None if self._budget.is_spent else resized(self._program, resize)
            return self._failure.hotspot if smaller and self.fails(smaller) else None

        _native.shrink(operands_of(self._program), self._failure.hotspot, not self._judge.compiles, fails)
