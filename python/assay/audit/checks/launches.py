"""A hand-written Triton kernel against its own source, run in fp64 on a sample of its blocks."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch

from assay import _native
from assay._native import Criteria, Finding, Lane, Outcome, Scope, Side, Stage
from assay.adapter.triton_launch import Launch, launches_of_node
from assay.adapter.triton_memory import STORE, WHOLE_NUMBERS, Array, OutOfBounds, Region, Snapshot, gather
from assay.adapter.triton_rounding import SUM
from assay.audit import judge
from assay.audit.judge import Assessment, Pair
from assay.audit.lanes.runner import EXACT
from assay.audit.oracle import Oracle
from assay.audit.record import Record
from assay.ir.dtypes import code_of, is_narrow
from assay.ir.fragment import Place
from assay.ir.gap import CannotJudge, Gap, Reason, gap_from
from assay.ir.tensors import facts_of

if TYPE_CHECKING:
    from assay.adapter.triton_blocks import Simulation

# Budgets for the exact lane, in seconds as the simulation counts them.
_FOR_SAMPLE = 0.05
_FOR_SMALL_GRID = 0.15
_FOR_EDGES = 0.5
_FOR_ATOMICS = 2.0
_FOR_RIVALS = 20.0  # spent only on a launch that already looks wrong
_MOST_STRAYS = 2**20


class Part(Enum):
    STORED = auto()
    SCATTERED = auto()  # stored where a block outside the sample may have stored too
    UNTOUCHED = auto()  # changed, though no block of the source writes there


Key = tuple[Region, Part]


class Witness(NamedTuple):
    """The elements of one argument that showed a fault, for a reproducer to read again."""

    argument: str
    elements: torch.Tensor  # their positions in its storage
    pair: Pair


@dataclass
class Judgement:
    launch: Launch
    assessment: Assessment
    detail: str = ""  # follows the verdict's reason
    witness: Witness | None = None


class LaunchWork:
    """Make it before the launch, which may overwrite what the kernel reads, or break the device."""

    shapes_vary = False
    must_be_steady = False

    def __init__(self, oracle: Oracle, launch: Launch) -> None:
        self.what = launch.label
        self._launch = launch
        self._has_tensor_cores = oracle.device.type != "cpu"
        self._snapshot = Snapshot(launch)
        self._elements: dict[Key, Array] = {}
        self._doubts: dict[Key, Gap] = {}
        self._left_out: Gap | None = None
        self._knows_before = True
        self._exact = self._simulation(EXACT)
        self._outside: OutOfBounds | None = None
        try:
            self._sample(oracle.seed)
        except OutOfBounds as outside:
            self._outside = self._confirmed(outside, self._exact)

    def _simulation(self, lane: Lane) -> "Simulation":
        from assay.adapter.triton_blocks import Simulation

        return Simulation(self._launch, self._snapshot, lane, self._has_tensor_cores)

    def _sample(self, seed: int) -> None:
        from assay.adapter.triton_blocks import drawn_from, edges_of

        exact, grid = self._exact, self._launch.grid
        exact.run(edges_of(grid)[:2])
        exact.run(edges_of(grid), _FOR_EDGES)
        exact.run(drawn_from(grid, seed), _FOR_SAMPLE)
        has_atomics = any((overlay.cells["way"] > STORE).any() for overlay in exact.memory.overlays.values())
        self._finish_grid(exact, _FOR_ATOMICS if has_atomics else _FOR_SMALL_GRID)

    def _finish_grid(self, simulation: "Simulation", budget: float) -> None:
        if simulation.cost_of_rest() <= budget:
            simulation.run(range(math.prod(self._launch.grid)), simulation.cost + 2 * budget)

    def _gap(self, why: str) -> Gap:
        return Gap(Reason.NO_REFERENCE, self.what, why)

    @property
    def _race(self) -> Gap:
        return self._gap("its blocks read what other blocks write, so its result depends on their order")

    def _confirmed(self, outside: OutOfBounds, simulation: "Simulation") -> OutOfBounds:
        """An address that comes from a float, or from another block, may differ in the real launch."""
        if simulation.memory.is_racy:
            raise CannotJudge(*self._race)
        try:
            self._simulation(_native.observed_lane()).run(list(simulation.blocks)[-1:])
        except OutOfBounds:
            return outside
        raise CannotJudge(Reason.UNDETERMINED, self.what, "rounding decides whether it stays inside a tensor")

    def take_outcome(self, after: Mapping[str, torch.Tensor]) -> None:
        """For a launch that ran on other memory, whose unset parts need not have been the same."""
        self._snapshot.take_outcome(after)
        self._knows_before = False

    def _choose_elements(self, region: Region) -> None:
        """Which of the region's elements the blocks that ran are enough to judge."""
        exact = self._exact
        overlay = exact.memory.overlays.get(region) or exact.memory.overlay(region, _plain(region.dtype))
        indices, cells = overlay.touched()
        is_written, is_atomic = cells["way"] >= STORE, cells["way"] > STORE
        is_judged = is_written & ~cells["contested"] & (exact.is_whole | ~is_atomic)
        if is_atomic.any():
            exact.rounding.note(SUM, int(cells["writes"].max()))
        if is_atomic.any() and not exact.is_whole:
            self._left_out = self._gap(f"too many blocks to interpret update `{region.name}` atomically")
        elif is_written.any() and not is_judged.any():
            self._left_out = self._gap(f"it writes several values to each element of `{region.name}`")
        has_rivals = (cells["scattered"] | cells["contested"].any()) & (not exact.is_whole)
        parts = {
            Part.STORED: indices[is_judged & ~has_rivals],
            Part.SCATTERED: indices[is_judged & has_rivals],
        }
        if self._knows_before and exact.is_whole:
            changed = region.changed(overlay.dtype.itemsize)
            changed[torch.from_numpy(indices[is_written]).to(changed.device)] = False
            parts[Part.UNTOUCHED] = changed.nonzero()[:_MOST_STRAYS, 0].cpu().numpy()
        elif not exact.is_whole:
            bits, only_read = WHOLE_NUMBERS[overlay.dtype.itemsize], indices[~is_written]
            overlay.is_racy |= not gather(region.before, only_read, bits).equal(
                gather(region.after, only_read, bits)
            )
        self._elements |= {(region, part): np.sort(chosen) for part, chosen in parts.items() if len(chosen)}

    def _rule_out_rivals(self, keys: list[Key]) -> None:
        """Runs the whole grid, if that is bearable, to find what several blocks store to."""
        survey = self._simulation(EXACT)
        survey.run(self._exact.blocks)
        try:
            self._finish_grid(survey, _FOR_RIVALS)
        except OutOfBounds as outside:
            raise self._confirmed(outside, survey) from None
        for key in keys:
            overlay, name = survey.memory.overlays[key[0]], key[0].name
            alone = self._elements[key][~overlay.cells["contested"][overlay.locate(self._elements[key])]]
            if not (survey.is_whole and len(alone)):
                self._doubts[key] = self._gap(f"other blocks may store to the same elements of `{name}`")
            elif survey.memory.is_racy:
                self._doubts[key] = self._race
            else:
                self._elements[key] = alone

    def _values(self, simulation: "Simulation", key: Key) -> torch.Tensor:
        overlay = simulation.memory.overlay(key[0], self._exact.memory.overlays[key[0]].dtype)
        return torch.from_numpy(overlay.at(self._elements[key]))

    @property
    def _hardware(self) -> _native.Hardware:
        """Triton multiplies in TF32 whatever PyTorch's settings are."""
        return _native.Hardware(self._has_tensor_cores, tf32=self._exact.rounding.used_tensor_cores)

    def pairs(self, oracle: Oracle, only: Collection[Key] | None = None) -> Iterator[tuple[Key, Pair]]:
        model, memory = self._exact.rounding.model(), self._exact.memory
        for key, indices in self._elements.items():
            if only is None or key in only:
                dtype = memory.overlays[key[0]].dtype
                allowance = _native.own_allowance(model, code_of(dtype), self._hardware)
                observed, exact = gather(key[0].after, indices, dtype), self._values(self._exact, key)
                yield (
                    key,
                    Pair(
                        observed,
                        exact,
                        allowance,
                        doubt=self._race if memory.is_racy else self._doubts.get(key),
                    ),
                )

    def criteria(self, oracle: Oracle) -> Criteria:
        rounding = self._exact.rounding
        narrow = rounding.is_narrow or any(is_narrow(region.dtype) for region in self._snapshot.regions)
        seed, was_imprecise = oracle.seed % 2**48, self.what in oracle.imprecise
        return Criteria(Scope.GENERATED_KERNEL, rounding.model(), narrow, self._hardware, seed, was_imprecise)

    def in_lane(self, oracle: Oracle, lane: Lane, keys: Sequence[Key]) -> Sequence[torch.Tensor | None]:
        simulation = self._exact if lane.exact else self._simulation(lane)
        try:
            simulation.run(self._exact.blocks)
        except OutOfBounds:  # noise has moved an address
            return [None] * len(keys)
        return [self._values(simulation, key) for key in keys]

    def judge(self, oracle: Oracle) -> Judgement:
        """After the launch."""
        try:
            if outside := self._outside:
                raise outside
            return self._judge_values(oracle)
        except OutOfBounds as outside:
            verdict = _native.bounds_verdict(outside.argument, outside.writes, outside.index, outside.length)
            return Judgement(self._launch, Assessment(verdict))

    def _judge_values(self, oracle: Oracle) -> Judgement:
        launch = self._launch
        for name in self._snapshot.changed_inputs():
            return Judgement(launch, Assessment(_native.stray_write_verdict(name)))
        for region in self._snapshot.regions:
            if region.is_written:
                self._choose_elements(region)
        screened = judge.screen(oracle, self)
        assessments = judge.confirm(oracle, self, screened)
        if keys := [key for key, found in assessments.items() if found.is_wrong and key[1] is Part.SCATTERED]:
            self._rule_out_rivals(keys)
            assessments = judge.judge(oracle, self)
        if any(x.verdict and x.verdict.outcome is Outcome.IMPRECISE for x in assessments.values()):
            oracle.imprecise.add(self.what)
        key = max(assessments, key=lambda key: assessments[key].severity, default=None)
        if key is None or not assessments[key].is_wrong:
            if self._left_out or (key is None and not self._exact.is_whole):
                return Judgement(
                    launch, Assessment(gap=self._left_out or self._gap("no sampled block writes anything"))
                )
            return Judgement(launch, assessments[key] if key else Assessment(_native.Verdict()))
        (region, part), pair = key, assessments[key].pair
        assert pair
        first = int(region.after.storage_offset()) // pair.tensors[0].itemsize
        witness = Witness(region.name, torch.from_numpy(self._elements[key]) + first, pair)
        if part is Part.UNTOUCHED:
            verdict = _native.stray_write_verdict(region.name)
            return Judgement(launch, Assessment(verdict), witness=witness)
        sample = f"{len(self._exact.blocks):,} of {math.prod(launch.grid):,} blocks"
        return Judgement(
            launch, assessments[key], f", in `{region.name}`, against its source on {sample}", witness
        )


def _plain(dtype: torch.dtype) -> torch.dtype:
    return dtype if dtype.is_floating_point else WHOLE_NUMBERS[dtype.itemsize]


def judge_launch(
    oracle: Oracle, launch: Launch, after: Mapping[str, torch.Tensor] | None = None
) -> Judgement:
    """Launches it, unless `after` says what its arguments came to hold. Its own errors pass through."""
    work, gap = None, None
    try:
        work = LaunchWork(oracle, launch)
    except Exception as error:
        gap = gap_from(error, launch.label)
    if after is None:
        launch()
    try:
        if work and after is not None:
            work.take_outcome(after)
        return work.judge(oracle) if work else Judgement(launch, Assessment(gap=gap))
    except Exception as error:
        return Judgement(launch, Assessment(gap=gap_from(error, launch.label)))


def judge_node(oracle: Oracle, kwargs: Mapping[str, Any], after: Mapping[str, torch.Tensor]) -> Judgement:
    """Judges a compiled graph's kernel node, and launches nothing.

    `kwargs` are the node's, with each tensor as it was before the launch. `after` has each tensor that
    the node writes, by the kernel's name for it.
    """
    judgements = []
    for launch in launches_of_node(kwargs):  # the compiler does not tell which one its autotuner chose
        judgements.append(judge_launch(oracle, launch, after))
        if judgements[-1].assessment.verdict and not judgements[-1].assessment.is_wrong:
            break
    return min(judgements, key=lambda judgement: judgement.assessment.severity)


def record_launch(
    record: Record, judgement: Judgement, side: Side, place: Place, backward: bool
) -> Finding | None:
    """Enters the obligation, the call and any finding: under Ops for eager, and under Kernels otherwise."""
    launch, assessment = judgement.launch, judgement.assessment
    check, stage = ("ops", Stage.OP) if side is Side.EAGER else ("kernels", Stage.KERNEL)
    facts = [facts_of(tensor) for tensor in launch.tensors.values()]
    record.obligations(check, [assessment.gap])
    record.call(check, [launch.label], place, backward, facts[:3], assessment)
    if assessment.verdict is None or assessment.verdict.outcome is Outcome.SOUND:
        return None
    texts = {"kernel.py": f"# Launched on a grid of {launch.grid}.\n{launch.source}"}
    finding = record.find(assessment, side, stage, place, ops=[launch.label], texts=texts)
    finding.backward, finding.kernel, finding.inputs = backward, launch.name, facts[:8]
    finding.reason = assessment.verdict.reason + judgement.detail
    return finding
