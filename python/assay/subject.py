"""The program under test, as the audit sees it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch


class Instance(NamedTuple):
    """A module and its inputs: on the device, cast, in its train or eval state, with no gradients."""

    module: torch.nn.Module
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @property
    def dtype(self) -> torch.dtype:
        tensors = (t for t in (*self.module.parameters(), *self.args) if isinstance(t, torch.Tensor))
        return next((tensor.dtype for tensor in tensors if tensor.is_floating_point()), torch.float32)


class Calling(torch.nn.Module):
    """A function as a module with no state."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.forward = function


# What a step does with the module's forward, which comes as written or compiled. It returns the output.
Drive = Callable[[Callable[..., Any], Instance], Any]


def call_once(forward: Callable[..., Any], instance: Instance) -> Any:
    return forward(*instance.args, **instance.kwargs)


@dataclass
class Subject:
    # Called before every execution, with the seed. Equal seeds give equal values, whatever earlier
    # executions did to parameters, buffers or inputs. It may hand out the same module each time.
    instance: Callable[[int], Instance]
    # Upstream's scalar loss for this suite, from the module's output.
    loss: Callable[[Any], torch.Tensor]
    weights: str = ""
    batch_size: int = 0
    notes: list[str] = field(default_factory=list)
    drive: Drive = call_once
    is_large: bool = False  # too large for the checks that hold a whole program in fp64
    # From its values on the host, makes the gradient of an output in another layout than the contiguous one.
    arrange_gradient: Callable[[torch.Tensor, torch.Tensor], torch.Tensor] | None = None


class Sample(NamedTuple):
    """One of the many small programs of a case."""

    subject: Subject
    description: str
    refusals: int = 0  # variations that were tried before this one, and were outside the op's domain


class Unimplemented(Exception):
    """The device lacks what the program needs. That is a gap in a backend, and no fault."""


class NoSuchSample(Exception):
    """No program has that number. The message says why."""


# From a seed and a number, which alone decide the sample. Raises one of those two, or `CaseFailure`.
Samples = Callable[[int, int], Sample]
