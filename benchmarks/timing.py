"""The clock that the kernel benchmarks share."""

import time
from collections.abc import Callable

import torch


def best_seconds(work: Callable[[], object], device: str = "cpu", repeats: int = 7, calls: int = 1) -> float:
    """The shortest time for one call, since other load only ever adds time."""

    def now() -> float:
        if device == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()

    work()
    times = []
    for _ in range(repeats):
        start = now()
        for _ in range(calls):
            work()
        times.append((now() - start) / calls)
    return min(times)
