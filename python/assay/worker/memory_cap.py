"""Linux promises more memory than it has, and kills a process once that shows."""

import mmap
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def growing_by_at_most(free_bytes: int) -> Iterator[None]:
    """An allocation beyond that raises instead."""
    if sys.platform != "linux":
        yield
        return
    import resource

    held = int(Path("/proc/self/statm").read_text().split()[5]) * mmap.PAGESIZE
    limits = resource.getrlimit(resource.RLIMIT_DATA)
    cap = min([held + free_bytes, *(limit for limit in limits if limit != resource.RLIM_INFINITY)])
    resource.setrlimit(resource.RLIMIT_DATA, (cap, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, limits)
