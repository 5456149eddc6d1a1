"""Collectives against what each rank gave them. The ranks swap those inputs through files."""

import hashlib
import os
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load, save_file

from assay._native import Outcome, Side, Stage
from assay.adapter.collectives import Collective, collective_of, work_in
from assay.adapter.ops import has_plain_storage
from assay.adapter.resident import is_capturing
from assay.adapter.watcher import Args, Kwargs
from assay.audit.claim import claim_on
from assay.audit.live.reports import LiveRecord
from assay.audit.oracle import Oracle
from assay.ir.fragment import Place
from assay.ir.gap import CannotJudge, Gap, Reason, gap_from
from assay.ir.op import Op, plain_op
from assay.ir.tensors import facts_of

_PATIENCE = 10.0  # seconds, for the inputs of a rank whose part in a finished call has not been seen


@dataclass(eq=False)
class _Call:
    label: str
    collective: Collective
    name: str  # the same on every rank
    number: int
    place: Place
    backward: bool
    work: Any = None
    memory: list[tuple[int, int]] = field(default_factory=list)  # that it writes
    observed: list[torch.Tensor] = field(default_factory=list)
    deadline: float = 0


def _memory_of(tensor: torch.Tensor) -> tuple[int, int]:
    reach = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.data_ptr(), tensor.data_ptr() + (reach + 1) * tensor.element_size()


def _on_host(tensor: torch.Tensor) -> torch.Tensor:
    real = torch.view_as_real(tensor) if tensor.is_complex() else tensor
    return real.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)


class CollectivesCheck:
    def __init__(self, record: LiveRecord, exchange: Path) -> None:
        self._record = record
        self._exchange = exchange
        self._issued: Counter[str] = Counter()  # by channel
        self.in_flight: list[_Call] = []
        self._ended: list[_Call] = []  # whose inputs have not all arrived

    @property
    def is_waiting(self) -> bool:
        return bool(self.in_flight or self._ended)

    def before(
        self, op: Op, args: Args, kwargs: Kwargs, here: Callable[[], tuple[Place, bool]]
    ) -> Callable[[Any], None] | None:
        """Publishes what this rank gives, if the call is due. Gives what is to be told of its result."""
        record = self._record
        record.current_rank()
        try:
            collective = collective_of(op, args, kwargs)
            if collective is None:
                return None
            if not all(map(has_plain_storage, collective.given + collective.results)):
                raise CannotJudge(Reason.NOT_STRIDED, op.label)
            self._issued[collective.channel] += 1
            forms = [(x.dtype, x.numel()) for x in collective.alike]
            signature = hash((collective.channel, *forms, record.test))
            if not record.sampler.is_due(signature, op.label, True):
                return None
            if is_capturing():
                record.sampler.overrule(signature, False)
                return None
            words = f"{collective.channel} {collective.sequence} {self._issued[collective.channel]}"
            name = hashlib.sha256(words.encode()).hexdigest()[:32]
            call = _Call(op.label, collective, name, record.sampler.number(signature), *here())
            self._publish(call)
        except Exception as error:
            record.unchecked(gap_from(error, op.label), "ops")
            return None

        def on_issue(result: Any) -> None:
            call.work, call.memory = work_in(result), [_memory_of(x) for x in collective.results if x.numel()]
            self.in_flight.append(call)

        return on_issue if collective.results else None

    def _file(self, call: _Call, source: int, reader: int) -> Path:
        return self._exchange / f"{call.name}-{source}-for-{reader}"

    def _publish(self, call: _Call) -> None:
        """Each reader has a link of its own to remove, so that the last one frees the space."""
        collective = call.collective
        if not collective.readers:
            return
        self._exchange.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = self._file(call, collective.rank, -1)
        save_file({str(i): _on_host(tensor) for i, tensor in enumerate(collective.given)}, draft)
        for reader in collective.readers:
            self._file(call, collective.rank, reader).unlink(missing_ok=True)
            os.link(draft, self._file(call, collective.rank, reader))
        draft.unlink()

    def end_those_behind(self, tensors: list[torch.Tensor]) -> list[_Call]:
        """Copies the results of the calls that the program must have waited for, to touch these tensors.

        To wait for one any sooner could deadlock a program that overlaps them.
        """
        touched = (
            [_memory_of(x) for x in tensors if has_plain_storage(x) and x.numel()] if self.in_flight else []
        )
        ended = [
            call
            for call in self.in_flight
            if (call.collective.is_awaited and call.work)
            or any(a < d and c < b for a, b in call.memory for c, d in touched)
        ]
        return [call for call in ended if self._end(call)]

    def _end(self, call: _Call) -> bool:
        try:
            self.in_flight.remove(call)
            if call.work and not call.work.is_completed():  # a second wait may be for a second message
                call.work.wait()
        except (ValueError, RuntimeError):  # another thread has it, or it failed, as the program will hear
            return False
        call.observed = [_on_host(tensor).flatten() for tensor in call.collective.results]
        call.collective, call.work = replace(call.collective, given=[], results=[], alike=[]), None
        call.deadline = time.monotonic() + _PATIENCE
        return True

    def judge(self, ended: list[_Call], oracle: Oracle) -> None:
        """Those, and any earlier ones whose inputs have since arrived."""
        waiting, self._ended = self._ended + ended, []
        for call in waiting:
            files = {rank: self._file(call, rank, call.collective.rank) for rank in call.collective.sources}
            absent = [rank for rank, file in files.items() if not file.exists()]
            if absent and time.monotonic() < call.deadline:
                self._ended.append(call)
                continue
            try:
                if absent:
                    why = f"rank {absent[0]} of its group is on another machine, or is not being audited"
                    raise CannotJudge(Reason.OTHER_RANKS, call.label, why)
                self._judge(call, [load(file.read_bytes()) for file in files.values()], oracle)
            except Exception as error:
                self._record.unchecked(gap_from(error, call.label), "ops")
            for file in files.values():
                file.unlink(missing_ok=True)

    def _judge(self, call: _Call, published: list[dict[str, torch.Tensor]], oracle: Oracle) -> None:
        record, collective = self._record, call.collective
        inputs = [given[str(i)] for given in published for i in range(len(given))]

        def reference(*lanes: torch.Tensor) -> list[torch.Tensor]:
            rest = iter(lanes)
            return collective.expected([[next(rest) for _ in given] for given in published])

        op = plain_op(call.label, reference, reference, is_formula=collective.rounds)
        claim = claim_on(op, inputs, call.observed)
        assessment = claim.judge(oracle)
        record.obligations("ops", [assessment.gap])
        record.call("ops", [op.label], call.place, call.backward, [*map(facts_of, inputs[:3])], assessment)
        if assessment.verdict and assessment.verdict.outcome is not Outcome.SOUND:
            finding = record.find(assessment, Side.EAGER, Stage.OP, call.place, ops=[op.label], claim=claim)
            finding.backward, finding.call = call.backward, call.number

    def finish(self, oracle: Oracle) -> None:
        ended = []
        for call in list(self.in_flight):
            if call.work is None or call.work.is_completed():
                ended += [call] * self._end(call)
            else:
                self.in_flight.remove(call)
                self._record.unchecked(Gap(Reason.CUT_SHORT, call.label, "it had not ended"), "ops")
        self.judge(ended, oracle)
        while self._ended:
            time.sleep(0.05)
            self.judge([], oracle)
