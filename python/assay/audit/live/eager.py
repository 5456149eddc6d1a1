"""The Ops check, for calls that cannot be made again and whose tensors the program goes on to overwrite."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from assay import _native
from assay.adapter.numerics import allows_tf32
from assay.adapter.ops import latest_autograd_node
from assay.adapter.resident import allows_tf32_products
from assay.adapter.user_calls import UserCall
from assay.audit.checks.derivatives import DerivativesCheck
from assay.audit.checks.ops import OpsCheck
from assay.audit.claim import Batch, Claim, Settle
from assay.audit.lanes.tracking import Tracking
from assay.audit.live.overflow import OverflowSearch, can_overflow
from assay.audit.live.reports import LiveRecord
from assay.audit.live.sites import Sites
from assay.audit.oracle import Oracle
from assay.ir.gap import gap_from
from assay.ir.op import Kind, Op


def follow_precision(oracle: Oracle, op: Op | None = None) -> None:
    """A program may allow TF32 at any time, and by default PyTorch allows it in convolutions alone."""
    if oracle.device.type == "cuda":
        is_product = op is not None and op.row.kind is Kind.PRODUCT
        tf32 = allows_tf32_products() if is_product else allows_tf32()
        oracle.hardware = _native.Hardware(tensor_cores=True, tf32=tf32)


class _AtOnce(Batch):
    """Compiled code and collectives overwrite tensors unannounced, so no claim can wait."""

    def __init__(self, oracle: Oracle, submit: Callable[[Claim, Settle], None]) -> None:
        super().__init__(oracle)
        self.submit = submit  # type: ignore[method-assign, assignment]


class _Derivatives(DerivativesCheck):
    @property
    def is_waiting(self) -> bool:
        return any(self._kept.values())

    def catch_up(self, is_recorded: bool) -> None:
        """It has not seen the calls that sampling skipped."""
        self._latest_node = latest_autograd_node() - is_recorded


class LiveOps(OpsCheck):
    """For the calls on one device."""

    def __init__(self, oracle: Oracle, record: LiveRecord, sites: Sites, overflows: OverflowSearch) -> None:
        super().__init__(oracle, record, sites)
        self.oracle = oracle
        self.derivatives = self._derivatives = _Derivatives(oracle, record, sites)
        self.magnitude = 0.0  # of the results of the latest call
        self._batch = _AtOnce(oracle, self._judge)
        self._overflows = overflows

    @property
    def is_inside_reference(self) -> bool:
        return self._referenced.is_inside

    def on_referenced_call(self, tracking: Tracking, call: UserCall) -> Callable[[Any], None]:
        return self._on_user_call(tracking, call)

    def judge_after_all(self, claim: Claim) -> None:
        self._judge(claim, partial(self._settle, *self._locator.here(), False))

    def _judge(self, claim: Claim, settle: Settle) -> None:
        node = claim.evaluation.fragment.nodes[0]
        try:
            settle(claim, claim.judge(self.oracle))
            if node.op.is_dispatched and (node.op.row.copies_into or can_overflow(node.op, ())):
                results = list(range(len(claim.observed))) if node.op.row.foreach else [0]
                self.magnitude = self._overflows.look_at(self.oracle, claim, results, self._locator.here()[0])
        except Exception as error:
            self.miss(gap_from(error, claim.what))


def device_of(tensors: list[torch.Tensor], kwargs: dict[str, Any]) -> torch.device:
    devices = (*(tensor.device for tensor in tensors), kwargs.get("device"))
    return next((x for x in devices if isinstance(x, torch.device) and x.type != "cpu"), torch.device("cpu"))
