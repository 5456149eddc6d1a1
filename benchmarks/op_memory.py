"""Peak memory and time of judging one op, whole and in slabs. Each runs in a process of its own.

python benchmarks/op_memory.py --log2-elements 27 --dtype float32

Memory is in multiples of the op's first operand, which counts too. On the CPU the time is CPU time.
"""

import argparse
import multiprocessing
import resource
import time
from collections.abc import Callable

import torch

import assay.api
from assay import _native

WIDTH = 1024
OPS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "exp": torch.exp,
    "softmax": lambda x: x.softmax(-1),
    "sum": torch.sum,
    "layer_norm": lambda x: torch.nn.functional.layer_norm(x, [WIDTH]),
    "bmm": lambda x: x.view(-1, 32, 32) @ x.view(-1, 32, 32),
}


def peak_bytes(device: str) -> int:
    if device == "cuda":
        return torch.cuda.max_memory_allocated()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def measure(name: str, options: argparse.Namespace, in_slabs: bool) -> str:
    if not in_slabs:
        _native.HOST_SLAB_ELEMENTS = _native.DEVICE_SLAB_ELEMENTS = 2**60
    clock = time.perf_counter if options.device == "cuda" else time.process_time

    def audit(rows: int) -> tuple[assay.api.Verdict, int]:
        x = torch.empty(rows, WIDTH, dtype=getattr(torch, options.dtype), device=options.device).normal_()
        return assay.check(OPS[name], x, checks=options.checks.split(",")), x.nbytes

    audit(8)  # loads the libraries
    before, start = peak_bytes(options.device), clock()
    verdict, size = audit(2**options.log2_elements // WIDTH)
    return f"{(peak_bytes(options.device) - before) / size:5.1f}x {clock() - start:6.2f} s {verdict.status:6}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", default=[*OPS], help=", ".join(OPS))
    parser.add_argument("--log2-elements", type=int, default=27)
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--checks", default="ops")
    parser.add_argument("-d", "--device", choices=["cpu", "cuda"], default="cpu")
    options = parser.parse_args()
    print(f"{'':12}{'whole':25}in slabs")
    for name in options.ops:
        cells = []
        for in_slabs in (False, True):
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                cells.append(pool.apply(measure, (name, options, in_slabs)))
        print(f"{name:12}{'   '.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
