"""The global settings under which a case runs. All are restored afterwards."""

import random
import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any
from unittest import mock

import numpy as np
import torch

from assay._native import Settings


def _set(owner: Any, name: str, value: Any) -> None:
    # PyTorch's own test suite freezes these flags.
    with torch.backends.__allow_nonbracketed_mutation():
        setattr(owner, name, value)


def seed_libraries(seed: int) -> None:
    """Seeds the generators that other people's code draws from."""
    # For each kind of device that is not in use, PyTorch would keep the text of the whole stack.
    with mock.patch.object(traceback, "format_stack", list):
        torch.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed % 2**32)


def forked_generators(device: torch.device) -> AbstractContextManager[Any]:
    """Restores the host's generator afterwards, and the device's if it has one."""
    has_generator = device.type != "cpu" and generator_state(device, None) is not None
    return (
        torch.random.fork_rng([device], device_type=device.type)
        if has_generator
        else torch.random.fork_rng([])
    )


def generator_state(device: torch.device, generator: torch.Generator | None) -> bytes | None:
    """None where the device does not tell."""
    read = (
        torch.get_rng_state
        if device.type == "cpu"
        else getattr(getattr(torch, device.type), "get_rng_state", None)
    )
    read = generator.get_state if generator else read
    return bytes(read().numpy()) if read else None


def allows_tf32() -> bool:
    cudnn: Any = torch.backends.cudnn
    return "tf32" in (torch.backends.cuda.matmul.fp32_precision, cudnn.conv.fp32_precision)


@contextmanager
def numerics_for(device: torch.device, settings: Settings) -> Iterator[None]:
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    flags = [(matmul, "allow_tf32", settings.tf32), (cudnn, "allow_tf32", settings.tf32)]
    flags += [(cudnn, "benchmark", False), (cudnn, "deterministic", True)]
    with ExitStack() as stack:
        for owner, name, value in flags if device.type == "cuda" else ():
            if getattr(owner, name) != value:
                stack.callback(_set, owner, name, getattr(owner, name))
                _set(owner, name, value)
        if settings.loss == "upstream" and not torch.are_deterministic_algorithms_enabled():
            stack.callback(torch.use_deterministic_algorithms, False)
            torch.use_deterministic_algorithms(True, warn_only=True)
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        stack.enter_context(
            torch.random.fork_rng(range(torch.cuda.device_count()) if torch.cuda.is_initialized() else [])
        )
        # A backward on a thread of its own would escape the compiler's settings, which are local to a thread.
        stack.enter_context(torch.autograd.set_multithreading_enabled(False))
        yield
