"""Carries out the tries that the native search asks for, and keeps the smallest failure."""

import traceback
from collections.abc import Callable, Hashable, Sequence
from functools import partial

from assay import _native
from assay.repro.candidate import Failure
from assay.repro.judge import Judge
from assay.repro.program import Program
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

    @property
    def _program(self) -> Program:
        assert self._best
        return self._best.candidate.program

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
        ops = " ".join(node.op.name for node in program.fragment.nodes[:_OPS_SHOWN])
        shapes = [list(x.shape) for x in program.inputs[:_INPUTS_SHOWN]]
        print("fails:" if failure else "passes:", ops, shapes, flush=True)
        if failure:
            self._best, self._fallbacks = failure, self._fallbacks or [failure]
            self._keep([*self._fallbacks, failure])
        return failure is not None

    def reduce(self, program: Program, lead: _native.Lead) -> list[Failure]:
        """The smallest failure after each phase, if any part of the program fails."""
        nodes = list(filter(can_be_written, program.fragment.nodes))

        def fails(subset: Sequence[int]) -> bool:
            return self._try(partial(program.cut, {nodes[i].id for i in subset}))

        if not lead.cut(program.graph_of(nodes), fails):
            return []
        self._begin(_native.Phase.SIMPLIFYING)
        self._simplify()
        self._begin(_native.Phase.SHRINKING)
        self._shrink()
        assert self._best
        return [*self._fallbacks[1:], self._best]

    def _begin(self, phase: _native.Phase) -> None:
        assert self._best
        self._fallbacks.append(self._best)
        self._budget.begin(phase)

    def _simplify(self) -> None:
        tried: set[Hashable] = set()
        while not self._budget.is_spent:
            untried = (one for one in simplifications(self._program) if one[0] not in tried)
            name, simpler = next(untried, (None, None))
            if simpler is None:
                return
            tried.add(name)
            if simpler.runs():
                self._try(simpler.pruned)

    def _shrink(self) -> None:
        checks_meta = self._program.runs(on_meta=True)

        def is_valid(guess: Program) -> bool:
            return (not checks_meta or guess.runs(on_meta=True)) and guess.runs()

        def fails(resize: _native.Resize) -> _native.Hotspot | None:
            guesses = () if self._budget.is_spent else self._program.resized(resize)
            valid = next(filter(is_valid, guesses), None)
            return self._best.hotspot if valid and self.fails(valid) and self._best else None

        assert self._best
        _native.shrink(self._program.operands(), self._best.hotspot, not self._judge.compiles, fails)
