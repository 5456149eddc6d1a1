"""Faults of single ops in stock PyTorch, shown with PyTorch alone. docs/ops.md describes them.

    python examples/op_faults.py [DEVICE]

Each is a call on awkward operands, beside the same call on contiguous float64 copies on the CPU.
"""

import sys

import torch
import torch.nn.functional as F

DEVICE = sys.argv[1] if len(sys.argv) > 1 else "cpu"
HALF, BFLOAT = torch.float16, torch.bfloat16


def noise(*shape, dtype=torch.float32, scale=1.0, mean=0.0):
    return (torch.randn(shape) * scale + mean).to(DEVICE, dtype)


def full(value, *shape, dtype=torch.float32):
    return torch.full(shape, value, dtype=dtype, device=DEVICE)


def gapped(x):
    return torch.stack([x, torch.full_like(x, -85)], -1)[..., 0]


def transposed(x):
    return x.transpose(0, -1).contiguous().transpose(0, -1)


def channels_last(x):
    return x.contiguous(memory_format=torch.channels_last)


def gradient(function):
    def of_first(x, *others):
        x = x.detach().requires_grad_()
        y = function(x, *others)
        return torch.autograd.grad(y, x, torch.ones_like(y))[0]

    return of_first


def batch_norm_into(x, out):
    return torch.native_batch_norm(
        x, None, None, None, None, True, 0.1, 1e-5, out=(out, x.new_empty(0), x.new_empty(0))
    )[0]


def lu_into(x, out):
    return torch.linalg.lu(x, out=(x.new_empty(0), out, x.new_empty(0)))[1]


def eigenvectors_residual(x):
    values, vectors = torch.linalg.eig(x)
    return 1 + (x.to(vectors.dtype) @ vectors - vectors * values).abs()


def renormalised(weight, indices):
    return F.embedding(indices, weight, max_norm=1.0)


def split_into(x, *outs):
    torch.split_with_sizes_copy(x, [2, 3], out=outs)
    return outs[1]


def drawn_into(chances, out):
    return torch.multinomial(chances, 4, replacement=True, out=out)


def calls():
    zeros = torch.zeros(4096, dtype=torch.int64, device=DEVICE)
    classes = transposed(torch.randint(3, (2, 4, 4), device=DEVICE))
    return {
        # Layouts.
        "narrow_copy, gapped out": (
            lambda x, out: torch.narrow_copy(x, 1, 2, 2, out=out),
            noise(5, 5, 5),
            gapped(noise(5, 2, 5)),
        ),
        "avg_pool3d, gapped out": (
            lambda x, out: F.avg_pool3d(x, 2, out=out),
            noise(4, 3, 4, 4, 4),
            gapped(noise(4, 3, 2, 2, 2)),
        ),
        "linalg.lu, channels-last out": (lu_into, noise(4, 3, 5, 5), channels_last(noise(4, 3, 5, 5))),
        "native_batch_norm, channels-last out": (
            batch_norm_into,
            noise(8, 2, 3, 4),
            channels_last(noise(8, 2, 3, 4)),
        ),
        "native_group_norm, gapped weight": (
            lambda x, w: torch.native_group_norm(x, w, None, 5, 5, 5, 1, 0.5)[0],
            noise(5, 5, 5),
            gapped(noise(5)),
        ),
        "median, expanded": (lambda x: x.median(-1)[0], noise(3, 1).expand(3, 40)),
        "nll_loss of images, gapped weight": (
            lambda x, y, w: F.nll_loss(x, y, w, reduction="none"),
            noise(2, 3, 4, 4),
            classes,
            gapped(noise(3)),
        ),
        "avg_pool2d's gradient, channels-last": (
            gradient(lambda x: F.avg_pool2d(x, 3, 1, 1)),
            channels_last(noise(2, 8, 8, 8)),
        ),
        "avg_pool2d, channels-last out": (
            lambda x, out: F.avg_pool2d(x, 2, out=out),
            noise(4, 3, 4, 4),
            channels_last(noise(4, 3, 2, 2)),
        ),
        "avg_pool3d, permuted out": (
            lambda x, out: F.avg_pool3d(x, 2, out=out),
            noise(2, 3, 4, 4, 4).contiguous(memory_format=torch.channels_last_3d),
            transposed(noise(2, 3, 2, 2, 2)),
        ),
        "mode, permuted out": (
            lambda x, *outs: torch.mode(x, 1, True, out=outs)[0],
            noise(9, 5, 7).round(),
            transposed(noise(9, 1, 7)),
            transposed(zeros[:63].view(9, 1, 7)),
        ),
        "multinomial, permuted out": (
            drawn_into,
            torch.eye(3, device=DEVICE),
            transposed(zeros[:12].view(3, 4)),
        ),
        "split_with_sizes_copy, permuted": (
            split_into,
            transposed(noise(5, 6, 5)),
            transposed(noise(2, 6, 5)),
            transposed(noise(3, 6, 5)),
        ),
        "embedding with max_norm, gapped weight": (
            renormalised,
            gapped(noise(5, 5, scale=5)),
            torch.arange(5, device=DEVICE),
        ),
        "linalg.eig, transposed": (eigenvectors_residual, transposed(noise(5, 5))),
        # Values.
        "hfft2 of a long last axis": (
            lambda x: torch.fft.hfft2(x, dim=(0, 1, 2)),
            noise(5, 6, 4097, scale=0.3, mean=8),
        ),
        "stft, misaligned": (
            lambda x: torch.stft(x, 16, 4, window=x.new_ones(16), center=False, return_complex=True)[
                :, 1:
            ].abs(),
            noise(10251, scale=5, mean=1000)[1:].view(10, 1025),
        ),
        "nearest interpolation's gradient": (
            gradient(lambda x: F.interpolate(x, scale_factor=0.6)),
            noise(1, 1, 4, 513, 4),
        ),
        "special.zeta of 100": (torch.special.zeta, full(100.0, 4), full(3.0, 4)),
        "triplet_margin_loss of a far anchor": (
            F.triplet_margin_loss,
            full(1e15, 1, 1),
            full(-4.0, 1, 1),
            full(4.0, 1, 1),
        ),
        "remainder by 2^-126": (torch.remainder, full(8.0, 64), full(2.0**-126, 64)),
        "sinh of 89.2": (torch.sinh, full(89.2, 64)),
        "special.i1 of 90": (torch.special.i1, full(90.0, 64)),
        "special.ndtr of -7.5": (torch.special.ndtr, full(-7.5, 64)),
        "erf of 1e-9": (torch.erf, full(1e-9, 64, dtype=BFLOAT)),
        "vector_norm, order 6": (lambda x: torch.linalg.vector_norm(x, 6), noise(64, scale=1e15)),
        "prod's gradient": (
            gradient(torch.prod),
            torch.tensor([1e-4, 1.3e-4, 1.0], dtype=HALF, device=DEVICE),
        ),
        # A 16-bit intermediate overflows.
        "cov": (torch.cov, noise(2, 4096, dtype=HALF, scale=5)),
        "cross": (torch.linalg.cross, noise(8, 3, dtype=HALF, mean=300), noise(8, 3, dtype=HALF, mean=300)),
        "nanmean": (torch.nanmean, full(1000.0, 128, dtype=HALF)),
        "cross_entropy of probabilities": (
            F.cross_entropy,
            noise(4096, 16, dtype=HALF),
            full(1.0, 4096, 16, dtype=HALF),
        ),
        "cosine_similarity of zeros": (
            F.cosine_similarity,
            full(0.0, 2, 4, dtype=HALF),
            noise(2, 4, dtype=HALF),
        ),
        "cosine_embedding_loss": (
            F.cosine_embedding_loss,
            *[noise(2, 4, dtype=HALF, scale=1e-3)] * 2,
            full(-1.0, 2, dtype=HALF),
        ),
        "soft_margin_loss": (F.soft_margin_loss, full(4.0, 8, dtype=HALF), full(-4.0, 8, dtype=HALF)),
        "triplet_margin_loss": (
            F.triplet_margin_loss,
            *(noise(2, 4096, dtype=HALF, scale=2000) for _ in range(3)),
        ),
        "round to decimals": (lambda x: x.round(decimals=3), full(1762.0, 4, dtype=HALF)),
        "addbmm": (
            torch.addbmm,
            full(0.0, 1, 1, dtype=HALF),
            full(300.0, 2, 1, 1, dtype=HALF),
            torch.tensor([300, -299], dtype=HALF, device=DEVICE).view(2, 1, 1),
        ),
        "matrix_exp": (torch.matrix_exp, noise(5, 5, dtype=HALF)),
        # A 16-bit accumulator.
        "cumsum": (lambda x: x.cumsum(0), full(1.0, 1000, 16, dtype=BFLOAT)),
        "logcumsumexp": (lambda x: x.logcumsumexp(0), full(0.0, 4096, 16, dtype=BFLOAT)),
        "nansum": (lambda x: x.nansum((0, 2)), full(1000.0, 255, 8, 2, dtype=BFLOAT)),
        "index_add": (
            lambda x, i, y: x.index_add(1, i, y),
            full(0.0, 2, 2, dtype=BFLOAT),
            zeros,
            full(1.0, 2, 4096, dtype=BFLOAT),
        ),
        "scatter_add": (
            lambda x, i, y: x.scatter_add(0, i, y),
            full(0.0, 2, dtype=BFLOAT),
            zeros,
            full(1.0, 4096, dtype=BFLOAT),
        ),
        "grid_sample's gradient": (
            gradient(lambda x, grid: F.grid_sample(x, grid, align_corners=True)),
            noise(1, 1, 3, 3, dtype=BFLOAT),
            full(0.0, 1, 64, 64, 2, dtype=BFLOAT),
        ),
        "adaptive_avg_pool3d": (
            lambda x: F.adaptive_avg_pool3d(x, 2),
            full(1000.0, 1, 16, 16, 16, dtype=HALF),
        ),
        "bilinear's gradient": (
            gradient(F.bilinear),
            *[full(1.0, 1, 2, dtype=BFLOAT)] * 2,
            full(1.0, 1000, 2, 2, dtype=BFLOAT),
        ),
        "conv_transpose1d": (F.conv_transpose1d, *[full(1.0, 1, 1, 1000, dtype=BFLOAT)] * 2),
        # Other 16-bit arithmetic.
        "huber_loss's gradient": (
            gradient(lambda x, y: F.huber_loss(x, y, delta=8.0)),
            full(9.0, 5_000_000, dtype=HALF),
            full(0.0, 5_000_000, dtype=HALF),
        ),
        "polygamma": (lambda x: torch.polygamma(5, x), noise(64, dtype=HALF, scale=0.3, mean=8.4)),
        "special.i0e": (torch.special.i0e, gapped(noise(4096, dtype=BFLOAT, scale=0.5, mean=7.0))),
        "fractional_max_pool2d": (
            lambda x, at: F.fractional_max_pool2d(x, 2, output_ratio=(0.5, 0.5), _random_samples=at),
            noise(1, 1, 4, 1001, dtype=BFLOAT),
            full(0.3, 1, 1, 2, dtype=BFLOAT),
        ),
    }


def plain(x):
    return x.to("cpu", torch.float64 if x.is_floating_point() else x.dtype, copy=True).contiguous()


if __name__ == "__main__":
    torch.manual_seed(0)
    for name, (function, *operands) in calls().items():
        try:
            expected = function(*map(plain, operands)).flatten()
            observed = function(*operands).cpu().double().flatten()
        except RuntimeError as error:
            print(f"{name}: raises {str(error)[:80]}")
            continue
        worst = (observed - expected).abs().nan_to_num(torch.inf).argmax()
        print(f"{name}: {observed[worst]:.5g} for {expected[worst]:.5g}")
