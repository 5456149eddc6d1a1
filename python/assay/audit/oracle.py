"""Where lanes live, and the native kernels applied to PyTorch tensors."""

import sys
from collections.abc import Sequence
from typing import Any

import torch
from torch.utils.dlpack import to_dlpack

from assay import _native
from assay.adapter.ops import cuda_stream
from assay.ir.dtypes import code_of, is_inexact, wide
from assay.ir.gap import Gap
from assay.ir.op import Op
from assay.ir.tensors import lend

Row = list[float]
_ROWS_PER_TABLE = 256


class Oracle:
    def __init__(
        self,
        device: torch.device,
        *,
        on_cpu: bool = False,
        tf32: bool = False,
        seed: int = 0,
        in_slabs: bool = True,
    ) -> None:
        self.device = device
        # Many accelerators lack fp64, and a young backend must not be its own reference.
        self.on_cpu = on_cpu or device.type != "cuda" or not _native.built_with_cuda()
        self.hardware = _native.Hardware(tensor_cores=device.type != "cpu", tf32=tf32)
        self.threads = torch.get_num_threads()
        self.seed = seed
        slab_elements = _native.HOST_SLAB_ELEMENTS if self.on_cpu else _native.DEVICE_SLAB_ELEMENTS
        self.slab_elements = slab_elements if in_slabs else sys.maxsize
        # Ops whose own kernel was found wrong, and so cannot be the reference: on whole numbers, or in fp64.
        self.distrusted: set[tuple[Op, bool]] = set()
        self.opaque: dict[str, Gap] = {}  # by label: ops that turned out to have no reference
        # Those of them that are judged where they are called, by residual, source or a caller's reference.
        self.vouched: set[str] = set()
        self.differentiated: set[Any] = set()  # the kinds of call whose derivative has been checked
        self.meets_unseen_kernels = False  # which write to memory with no op to show for it
        self.seconded: set[Any] = set()  # the signatures of calls that have had a second opinion
        self.sampled: set[Any] = set()  # the kinds of random call whose distribution has been tested
        self.imprecise: set[Any] = set()  # the kinds of claim that a weaker arithmetic has explained

    @property
    def lessons(self) -> int:
        """Counts what it has learnt that changes how a lane is computed."""
        return len(self.distrusted) + len(self.opaque) + self.meets_unseen_kernels

    @property
    def most_whole_elements(self) -> int:
        """A larger tensor is judged in slabs."""
        return _native.SLABS_LEFT_WHOLE * self.slab_elements

    def is_large(self, tensor: torch.Tensor) -> bool:
        return tensor.numel() > self.most_whole_elements

    def home(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor.cpu() if self.on_cpu and not tensor.is_cpu else tensor

    def widen(self, tensor: torch.Tensor, noise: _native.Disturbance | None = None) -> torch.Tensor:
        """A copy that a lane may own."""
        tensor = self.home(tensor)
        if not is_inexact(tensor.dtype):
            return tensor.clone()
        widened = torch.empty_like(tensor, dtype=wide(tensor.dtype))
        apply = noise.apply if noise else _native.widen
        apply(lend(tensor), lend(widened), cuda_stream(tensor), self.threads)
        return widened

    def disturb(self, lane: torch.Tensor, noise: _native.Disturbance) -> None:
        capsule = lend(lane)
        noise.apply(capsule, capsule, cuda_stream(lane), self.threads)

    def new_spread(self, exact: torch.Tensor) -> torch.Tensor:
        return torch.zeros_like(exact, dtype=torch.complex128 if exact.is_complex() else torch.float64)

    def widen_spread(
        self, lane: _native.Lane, value: torch.Tensor, exact: torch.Tensor, spread: torch.Tensor
    ) -> None:
        lane.widen_spread(lend(value), lend(exact), lend(spread), cuda_stream(exact), self.threads)

    def criteria(
        self, scope: _native.Scope, model: _native.OpModel, narrow: bool, was_imprecise: bool = False
    ) -> _native.Criteria:
        return _native.Criteria(scope, model, narrow, self.hardware, self.seed % 2**48, was_imprecise)

    def allowance(self, model: _native.OpModel, dtype: torch.dtype) -> _native.Allowance:
        return _native.own_allowance(model, code_of(dtype), self.hardware)


class Scores:
    """Error sums that stay on their device until `read`, so that scoring never waits for the GPU."""

    def __init__(self, oracle: Oracle) -> None:
        self._oracle = oracle
        self._tables: dict[torch.device, list[tuple[torch.Tensor, Any]]] = {}
        self._devices: list[torch.device] = []

    def __len__(self) -> int:
        return len(self._devices)

    def add(
        self,
        allowance: _native.Allowance,
        observed: torch.Tensor,
        exact: torch.Tensor,
        spread: torch.Tensor | None = None,
    ) -> None:
        tables = self._tables.setdefault(exact.device, [])
        table, row = divmod(len(self._devices), _ROWS_PER_TABLE)
        while len(tables) <= table:
            rows = torch.zeros(_ROWS_PER_TABLE, _native.SUMS_WIDTH, dtype=torch.float64, device=exact.device)
            tables.append((rows, to_dlpack(rows)))
        allowance.score(
            lend(observed if observed.device == exact.device else observed.to(exact.device)),
            lend(exact),
            None if spread is None else lend(spread),
            tables[table][1],
            row,
            cuda_stream(exact),
            self._oracle.threads,
        )
        self._devices.append(exact.device)

    def read(self) -> Sequence[Row]:
        """The rows in the order in which they were added."""
        count = len(self._devices)
        rows = {
            device: [row for table, _ in tables for row in table[:count].tolist()]
            for device, tables in self._tables.items()
        }
        return [rows[device][i] for i, device in enumerate(self._devices)]
