"""PyTorch's own database of ops and their argument forms, which is private to its tests."""

import importlib
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple
from unittest import mock

import torch
import torch.testing

from assay.adapter.ops import has_plain_storage
from assay.errors import BadRequest
from assay.ir.tensors import whole_storage
from assay.ir.trees import substitute, tensors_in

_DATABASE = "torch.testing._internal.common_methods_invocations"
_ELEMENTWISE = {"UnaryUfuncInfo", "BinaryUfuncInfo"}


class Bounds(NamedTuple):
    """What OpInfo asked of a random tensor."""

    low: float | None
    high: float | None
    excludes_zero: bool


@dataclass
class Form:
    """One valid call."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    tensors: list[torch.Tensor]  # each once
    bounds: list[Bounds | None]  # for each; None if it was not simply drawn at random
    broadcasts_input: bool
    # What to make of a result that is defined only up to a phase, say, before differentiating it.
    before_gradient: Callable[[Any], Any] | None = None


class Entry:
    def __init__(self, info: Any) -> None:
        self._info = info
        self.name: str = info.name + (f".{info.variant_test_name}" if info.variant_test_name else "")
        self.function: Callable[..., Any] = info.op
        self.in_place: Callable[..., Any] | None = info.inplace_variant
        self.takes_out: bool = info.supports_out
        self.is_elementwise = type(info).__name__ in _ELEMENTWISE

    @property
    def aten_names(self) -> list[str]:
        """Of the op itself, its aliases and its in-place form."""
        info = self._info
        public = [info.name, *(alias.name for alias in info.aliases or ())]
        names = {name.removeprefix("nn.functional.").replace(".", "_") for name in public}
        names |= {info.aten_name or "", info.name.removeprefix("torch.ops.aten.").removesuffix(".default")}
        names |= {f"{name}_" for name in names if self.in_place}
        return sorted(name for name in names if _overloads_of(name))

    @property
    def addresses_storage(self) -> bool:
        """Whether its arguments describe memory, and so hold for one layout only."""
        schemas = [overload._schema for name in self.aten_names for overload in _overloads_of(name)]
        return any(argument.name == "storage_offset" for schema in schemas for argument in schema.arguments)

    def takes(self, dtype: torch.dtype, device: str, *, backward: bool) -> bool:
        info = self._info
        if backward:
            return bool(info.supports_autograd) and dtype in info.supported_backward_dtypes(device)
        return dtype in info.supported_dtypes(device)

    def forms(self, dtype: torch.dtype, device: str, *, requires_grad: bool) -> list[Form]:
        """They draw from the global generators."""
        forms = []
        with _draws_recorded() as drawn:
            for sample in self._info.sample_inputs_func(self._info, device, dtype, requires_grad):
                # A copy, since some generators go on to change the containers that they yielded.
                args, kwargs = substitute(((sample.input, *sample.args), sample.kwargs), lambda leaf: leaf)
                tensors = list({id(tensor): tensor for tensor in tensors_in((args, kwargs))}.values())
                bounds = [drawn.get(_contents(t)) if has_plain_storage(t) else None for t in tensors]
                forms.append(
                    Form(
                        args, kwargs, tensors, bounds, sample.broadcasts_input, sample.output_process_fn_grad
                    )
                )
        return forms


@cache
def entries() -> dict[str, Entry]:
    """By name. The first call takes seconds."""
    frozen = "__allow_nonbracketed_mutation_flag"
    try:
        # Importing it would freeze the flags of torch.backends, which a preload may want to set.
        with mock.patch.object(torch.backends, frozen, getattr(torch.backends, frozen, True), create=True):
            database: Any = importlib.import_module(_DATABASE)
    except ImportError as error:
        if error.name == "expecttest":
            raise BadRequest(
                "the ops suite reads PyTorch's OpInfo, which needs expecttest: "
                f"run `{sys.executable} -m pip install expecttest`, or install torch-assay[ops]"
            ) from error
        raise BadRequest(
            f"the ops suite reads PyTorch's OpInfo, which cannot be imported: {error}"
        ) from error
    # It would give every call of a random op the same numbers. The audit does its own seeding.
    database.wrapper_set_seed = lambda op, *args, **kwargs: op(*args, **kwargs)
    return {entry.name: entry for entry in map(Entry, database.op_db)}


def _overloads_of(name: str) -> list[Any]:
    packet = getattr(torch.ops.aten, name, None) if name else None
    is_op = isinstance(packet, torch._ops.OpOverloadPacket)
    return [getattr(packet, overload) for overload in packet.overloads()] if packet and is_op else []


def _contents(tensor: torch.Tensor) -> tuple[torch.dtype, int]:
    """The same for a tensor's views and clones, until one is changed."""
    memory = whole_storage(tensor.detach()).resolve_neg().cpu()
    return tensor.dtype, hash(memory.view(torch.uint8).numpy().tobytes() if memory.numel() else b"")


@contextmanager
def _draws_recorded() -> Iterator[dict[tuple[torch.dtype, int], Bounds]]:
    """OpInfo states an operand's domain only in its call to `make_tensor`."""
    drawn, plain = {}, torch.testing.make_tensor

    def make_tensor(*shape: Any, **options: Any) -> torch.Tensor:
        tensor = plain(*shape, **options)
        bounds = Bounds(options.get("low"), options.get("high"), bool(options.get("exclude_zero")))
        drawn[_contents(tensor)] = bounds
        return tensor

    with ExitStack() as stack:
        for name, module in list(sys.modules.items()):
            if name.startswith("torch.testing") and vars(module).get("make_tensor") is plain:
                stack.enter_context(mock.patch.object(module, "make_tensor", make_tensor))
        yield drawn
