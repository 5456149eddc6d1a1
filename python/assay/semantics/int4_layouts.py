"""Where PyTorch's packers put each 4-bit weight. Unpacked weights are uint8, as outputs by terms."""

import platform
import sys

import torch


def halves(packed: torch.Tensor, *, high_first: bool = False) -> torch.Tensor:
    """Splits each byte along the last axis."""
    octets = packed.contiguous().view(torch.uint8)
    low, high = octets & 15, octets >> 4
    return torch.stack([high, low] if high_first else [low, high], -1).flatten(-2)


def _joined(weights: torch.Tensor) -> torch.Tensor:
    return (weights[..., ::2] | weights[..., 1::2] << 4).contiguous()


# CUDA's tiles. Each is 8 outputs by `inner` times 16 terms, and one int32 holds 8 of one output's 32 terms:
# the same pair from each run of 8, with the even terms in its low half.


def pack_tiled(weights: torch.Tensor, inner: int) -> torch.Tensor:
    padded = torch.nn.functional.pad(weights, (0, -weights.shape[1] % (16 * inner), 0, -len(weights) % 8))
    tiles, stretches = len(padded) // 8, padded.shape[1] // (16 * inner)
    # tile, output, stretch, word, run, pair, parity
    axes = padded.reshape(tiles, 8, stretches, inner // 2, 4, 4, 2)
    ordered = axes.permute(0, 2, 1, 5, 3, 6, 4).reshape(tiles, stretches, 32, 4 * inner)
    return _joined(ordered).view(torch.int32)


def unpack_tiled(packed: torch.Tensor) -> torch.Tensor:
    tiles, stretches, _, words = packed.shape
    # tile, stretch, output, pair, word, parity, run
    axes = halves(packed).reshape(tiles, stretches, 8, 4, words, 2, 4)
    return axes.permute(0, 2, 1, 4, 6, 3, 5).reshape(8 * tiles, 32 * stretches * words)


# The CPU's blocks. Each is as many outputs as four vectors hold, stored term by term.


def _cpu_block() -> tuple[int, bool]:
    """Its outputs, and whether a byte holds two that are half a block apart, rather than neighbours."""
    capability = torch.backends.cpu.get_cpu_capability()
    if capability in ("AVX512", "AVX2"):
        return 64 if capability == "AVX512" else 32, sys.platform != "win32"
    is_neon = platform.machine().lower() in ("aarch64", "arm64") and capability != "SVE256"
    return 16 if is_neon else 32, False


def pack_blocked(weights: torch.Tensor) -> torch.Tensor:
    (outputs, terms), (block, is_split) = weights.shape, _cpu_block()
    whole = outputs - outputs % block
    blocks = weights[:whole].reshape(whole // block, block, terms).mT
    if is_split:
        blocks = blocks.unflatten(-1, (2, block // 2)).mT
    # A last, shorter block always pairs neighbours.
    return _joined(torch.cat([blocks.flatten(), weights[whole:].mT.flatten()])).view(outputs, terms // 2)


def unpack_blocked(packed: torch.Tensor) -> torch.Tensor:
    weights, (block, is_split) = halves(packed), _cpu_block()
    outputs, terms = weights.shape
    whole = outputs - outputs % block
    blocks = weights[:whole].reshape(whole // block, terms, block)
    if is_split:
        blocks = blocks.unflatten(-1, (block // 2, 2)).mT.flatten(-2)
    return torch.cat([blocks.mT.reshape(whole, terms), weights[whole:].reshape(terms, outputs - whole).mT])
