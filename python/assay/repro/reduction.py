"""Carries out the tries that the native search asks for, and keeps the smallest failure."""

import traceback
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from assay import _native
from assay.repro.candidate import Failure
from assay.repro.judge import Judge
from assay.repro.program import Program
from assay.repro.source import can_be_written

# What a try costs, in compilations.
_INTERPRETED_COST = 1 / 2
_EAGER_COST = 1 / 25
_SHRINKING_SHARE = 1 / 4


class Reduction:
    def __init__(self, judge: Judge, compilations: int, *, interpreted: bool = False) -> None:
        self._judge, self._interpreted = judge, interpreted
        self._cost = _INTERPRETED_COST if interpreted else 1 if judge.compiles else _EAGER_COST
        self._budget = self._left = float(compilations)
        self.best: Failure | None = None

    def fails(self, program: Program, kept: set[int] | None = None) -> bool:
        if self.best and self._left <= 0:
            return False
        self._left -= self._cost
        try:
            program = program.cut(kept) if kept else program
            failure = self._judge(program, interpreted=self._interpreted)
        except Exception as error:  # a piece of a program need not be a program
            self._judge.last_error = f"{type(error).__name__}: {error}".partition("\n")[0]
            traceback.print_exc()
            return False
        calls = " ".join(node.op.name for node in program.fragment.nodes[:12])
        print(
            "fails:" if failure else "passes:", calls, [list(x.shape) for x in program.inputs[:8]], flush=True
        )
        self.best = failure or self.best
        return failure is not None

    def reduce(self, program: Program, lead: _native.Lead, keep: Callable[[Failure], Any]) -> None:
        """Calls `keep` after finding a failing piece, after cutting it down, and after shrinking it."""
        nodes = list(filter(can_be_written, program.fragment.nodes))
        graph = program.graph_nodes(nodes)
        remembered = cache(lambda *subset: self.fails(program, {nodes[i].id for i in subset}))

        def fails(subset: Sequence[int]) -> bool:
            return remembered(*subset)

        failing = lead.find_failing(graph, fails)
        if failing and self.best:
            keep(self.best)
            self._left = self._budget
            lead.cut_down(graph, failing, fails)
            keep(self.best)
            self._left = self._budget * _SHRINKING_SHARE
            self._shrink(self.best.candidate.program)
            keep(self.best)

    def _shrink(self, program: Program) -> None:
        checks_meta = program.runs(on_meta=True)

        def fails(resize: _native.Resize) -> _native.Hotspot | None:
            nonlocal program
            guesses = program.resized(resize) if self._left > 0 else ()
            valid = next(
                (one for one in guesses if (not checks_meta or one.runs(on_meta=True)) and one.runs()), None
            )
            if valid is None or not self.fails(valid):
                return None
            program = valid
            return self._judge.hotspot

        _native.shrink(program.operands(), self._judge.hotspot, not self._judge.compiles, fails)
