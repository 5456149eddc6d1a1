"""The global settings under which a case runs. All are restored afterwards."""

import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch


@contextmanager
def numerics_for(settings: dict[str, Any]) -> Iterator[None]:
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    is_upstream = settings["loss"] == "upstream"
    with ExitStack() as stack:
        flags = [(matmul, "allow_tf32", settings["tf32"]), (cudnn, "allow_tf32", settings["tf32"]), (cudnn, "benchmark", False)]
        for owner, name, value in [*flags, (cudnn, "deterministic", True)]:
            if getattr(owner, name) != value:
                stack.callback(setattr, owner, name, getattr(owner, name))
                setattr(owner, name, value)
        if is_upstream and not torch.are_deterministic_algorithms_enabled():
            stack.callback(torch.use_deterministic_algorithms, False)
            torch.use_deterministic_algorithms(True, warn_only=True)
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        stack.enter_context(torch.random.fork_rng(range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []))
        # A backward on a thread of its own would escape the compiler's settings, which are local to a thread.
        stack.enter_context(torch.autograd.set_multithreading_enabled(False))
        yield
