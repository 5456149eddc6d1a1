"""Quantised operands with their plain values, and CPU stand-ins for kernels that only GPUs have."""

from contextlib import contextmanager

import torch

FP8, FP4, E8M0 = torch.float8_e4m3fn, torch.float4_e2m1fn_x2, torch.float8_e8m0fnu
TENSOR, ROW, BLOCK_16, BLOCK_32, BLOCK_128, SQUARE_128 = range(6)


def fp8(*shape, draw=torch.randn, dtype=FP8):
    x = draw(shape)
    return (x / x.abs().max() * torch.finfo(dtype).max).to(dtype)


def fp4(rows, terms):
    """Packed, and as numbers."""
    codes = torch.randint(16, (rows, terms), dtype=torch.uint8)
    exponent, fraction = (codes >> 1 & 3).double(), (codes & 1).double()
    size = torch.where(exponent == 0, fraction / 2, (1 + fraction / 2) * 2 ** (exponent - 1))
    return (codes[:, ::2] | codes[:, 1::2] << 4).view(FP4), torch.where(codes < 8, size, -size)


def swizzled(scales):
    """By cuBLAS's formula for the offset of each scale."""
    rows, blocks = scales.shape
    row, block = torch.arange(rows)[:, None], torch.arange(blocks)
    across = -(-blocks // 4)
    offsets = (row // 128 * across + block // 4) * 512 + row % 32 * 16 + row % 128 // 32 * 4 + block % 4
    flat = torch.zeros(-(-rows // 128) * across * 512, dtype=torch.uint8)
    flat[offsets] = scales.view(torch.uint8)
    return flat.view(scales.dtype)


def microscaled(form, rows, terms):
    """An operand, its swizzled scales, and its value."""
    data, values = (lambda x: (x, x.double()))(fp8(rows, terms)) if form == "mxfp8" else fp4(rows, terms)
    block = 16 if form == "nvfp4" else 32
    scales = (torch.rand(rows, terms // block) * 4 + 0.2).to(FP8 if form == "nvfp4" else E8M0)
    return data, swizzled(scales), values * scales.double().repeat_interleave(block, 1)


def hopper_sums(left, right, run):
    """Sums of e4m3 products as an H100 makes them, which this matched bit for bit up to 4,096 terms."""

    def exponent(x):
        return torch.frexp(x)[1].double().sub(1).masked_fill(x == 0, -99)

    def cut(x, top):
        return (x / torch.exp2(top - 13)).trunc() * torch.exp2(top - 13)

    a, b = left.double()[:, None], right.double().t()[None]
    a_tops, b_tops = (exponent(x).clamp(min=-6).masked_fill(x == 0, -99) for x in (a, b))
    total = held = torch.zeros(len(left), right.shape[1], dtype=torch.float64)
    for start in range(0, len(right), 32):
        group = slice(start, start + 32)
        top = (a_tops[..., group] + b_tops[..., group]).amax(-1).maximum(exponent(held))
        held = cut(a[..., group] * b[..., group], top[..., None]).sum(-1) + cut(held, top)
        held = cut(held, exponent(held))
        if (start + 32) % run == 0:
            total, held = total + held, held * 0
    return total + held


def tiles(weights, inner):
    """CUDA's packing of int4 weights, by where each one goes."""
    outputs, terms = weights.shape
    n, k = torch.meshgrid(torch.arange(outputs), torch.arange(terms), indexing="ij")
    packed = torch.zeros(outputs // 8, terms // (16 * inner), 32, inner // 2, dtype=torch.int64)
    place = n // 8, k // (16 * inner), n % 8 * 4 + k % 8 // 2, k // 32 % (inner // 2)
    return packed.index_put_(place, weights.long() << 4 * (k % 2 * 4 + k % 32 // 8), accumulate=True).int()


def int4_values(weights, scales_and_zeros):
    scales, zeros = scales_and_zeros.double().permute(2, 1, 0)
    group = weights.shape[1] // scales.shape[1]
    return (weights - 8) * scales.repeat_interleave(group, 1) + zeros.repeat_interleave(group, 1)


@contextmanager
def kernel(op, function, device="cpu"):
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl(op, function, device.upper(), allow_override=True)
        yield


@contextmanager
def given_other_arguments(op, change, device="cpu"):
    """The genuine kernel is called with `change` of its positional arguments."""
    genuine = torch.library.get_kernel(f"aten::{op}", device.upper())

    def faulty(keys, *args, **kwargs):
        return genuine.call_boxed(keys, *change(*args), **kwargs)

    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl(op, faulty, device.upper(), with_keyset=True, allow_override=True)
        yield
