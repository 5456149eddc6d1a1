"""Times each fused kernel beside one read of as many bytes as it moves, and beside upstream's same().

python benchmarks/kernel_bandwidth.py -d cuda
"""

import argparse
from collections.abc import Callable, Iterator

import torch
from timing import best_seconds
from torch._dynamo.utils import same
from torch.utils.dlpack import to_dlpack

from assay import _native

Row = tuple[str, int, Callable[[], object]]  # a name, the bytes moved for each element, and the work


def upstream_rows(
    eager: list[torch.Tensor], fp64: list[torch.Tensor], queue: tuple[int, int]
) -> Iterator[Row]:
    """The results differ by more than the tolerance, so same() goes on to the RMSE."""
    compiled = [(2 * g - e).to(e.dtype) for e, g in zip(eager, fp64, strict=True)]
    lists = [[to_dlpack(t) for t in tensors] for tensors in (eager, compiled, fp64)]
    names = [""] * len(eager)
    size = 2 * eager[0].element_size() + 8
    rule = _native.Settings().upstream_rule
    yield "upstream's rule", size, lambda: _native.upstream_status(names, *lists, rule, True, False, *queue)
    yield "same()", size, lambda: same(eager, compiled, fp64)


def kernel_rows(exact: torch.Tensor, dtype: str, queue: tuple[int, int]) -> Iterator[Row]:
    kernels = _native.kernels
    observed = exact.to(getattr(torch, dtype))
    size = observed.element_size()
    low, high = to_dlpack(observed), to_dlpack(exact)
    channels_last = to_dlpack(observed.contiguous(memory_format=torch.channels_last))
    biased = to_dlpack((exact * 1.01).to(observed.dtype))
    lane, spread = to_dlpack(exact.clone()), to_dlpack(exact.abs() * 1e-3)
    sums = to_dlpack(exact.new_zeros(9))
    noise = kernels.Noise(dtype, ulps=1, keep_exact=True)
    envelope = kernels.Envelope(dtype, sentinel=1e4, slack=1, clip=3, outlier=6)
    yield "widen", size + 8, lambda: _native.widen(low, lane, *queue)
    yield "perturb", size + 8, lambda: kernels.perturb(low, lane, noise, *queue)
    yield "perturb in place", 16, lambda: kernels.perturb(lane, lane, noise, *queue)
    yield "widen_spread", 32, lambda: kernels.widen_spread(lane, high, 1, spread, *queue)
    yield "score", size + 16, lambda: kernels.score(low, high, spread, envelope, sums, *queue)
    yield "score, no spread", size + 8, lambda: kernels.score(low, high, None, envelope, sums, *queue)
    yield "score, biased", size + 16, lambda: kernels.score(biased, high, spread, envelope, sums, *queue)
    yield (
        "score, mixed layouts",
        size + 16,
        lambda: kernels.score(channels_last, high, spread, envelope, sums, *queue),
    )
    yield from upstream_rows([(exact + 0.01).to(observed.dtype)], [exact], queue)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-d", "--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--dtype", default="bfloat16")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    arguments = parser.parse_args()
    device = arguments.device
    torch.set_num_threads(arguments.threads)
    queue = (torch.cuda.current_stream().cuda_stream if device == "cuda" else 0, arguments.threads)

    def normal(*shape: int) -> torch.Tensor:
        return torch.randn(shape, device=device).double()

    large = normal(512 if device == "cuda" else 64, 64, 64, 64)
    tiny_rows = kernel_rows(normal(2, 4, 4, 4), arguments.dtype, queue)
    print(f"{large.numel():,} {arguments.dtype} elements on {device}; the last column is a call on 128")
    print(f"{'kernel':22}{'ms':>9}{'GB/s':>9}{'read GB/s':>11}{'share':>7}{'tiny, us':>10}")
    for (name, size, work), (_, _, tiny) in zip(
        kernel_rows(large, arguments.dtype, queue), tiny_rows, strict=True
    ):
        moved = size * large.numel()
        calls = 5 if device == "cuda" else 1
        read = best_seconds(torch.ones(moved // 4, device=device).sum, device, calls=calls)
        seconds = best_seconds(work, device, calls=calls)
        rates = f"{moved / seconds / 1e9:9.1f}{moved / read / 1e9:11.1f}{read / seconds:7.0%}"
        print(f"{name:22}{seconds * 1e3:9.2f}{rates}{best_seconds(tiny, device, calls=200) * 1e6:10.1f}")

    gradients = [normal(96, 3 ** (i % 8)) for i in range(344)]
    eager = [(g + 0.01).to(getattr(torch, arguments.dtype)) for g in gradients]
    print(f"\n{len(gradients)} tensors of mixed sizes, {sum(g.numel() for g in gradients):,} elements")
    for name, _, work in upstream_rows(eager, gradients, queue):
        print(f"{name:22}{best_seconds(work, device) * 1e3:9.2f}")


if __name__ == "__main__":
    main()
