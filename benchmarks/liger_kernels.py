"""Judges Liger-Kernel's Triton kernels on a GPU, forward and backward: by their source, and by a reference.

pip install liger-kernel && python benchmarks/liger_kernels.py
"""

import argparse
import itertools

import torch
from liger_kernel.ops.cross_entropy import LigerCrossEntropyFunction
from liger_kernel.ops.rms_norm import LigerRMSNormFunction
from liger_kernel.ops.rope import LigerRopeFunction
from liger_kernel.ops.swiglu import LigerSiLUMulFunction
from torch.nn import functional

import assay

TOKENS, WIDTH, HEAD, VOCABULARY = 150, 2048, 64, 32000


def rms_norm(x, weight, epsilon):
    return x * (x.square().mean(-1, keepdim=True) + epsilon).rsqrt() * weight


def rope(query, key, cos, sin):
    def rotate(x):
        first, second = x.chunk(2, -1)
        return x * cos[:, None] + torch.cat([-second, first], -1) * sin[:, None]

    return rotate(query), rotate(key)


def programs(dtype):
    """By name: the kernel, its reference, and the inputs of both."""
    torch.manual_seed(0)

    def normal(*shape):
        return torch.randn(shape, device="cuda").to(dtype)

    angles = (torch.arange(TOKENS)[:, None] * torch.logspace(0, -4, HEAD // 2)).repeat(1, 1, 2)
    cos, sin = angles.cos().to("cuda", dtype), angles.sin().to("cuda", dtype)
    heads = tuple(normal(2, TOKENS, count, HEAD).transpose(1, 2) for count in (8, 2))
    labels = torch.randint(VOCABULARY, (TOKENS,), device="cuda").index_fill(
        0, torch.tensor([3], device="cuda"), -100
    )
    # These kernels overwrite their operands, so each gets a copy.
    return {
        "RMSNorm": (
            lambda x, weight: LigerRMSNormFunction.apply(x * 1, weight, 1e-6),
            lambda x, weight: rms_norm(x, weight, 1e-6),
            (normal(2, TOKENS, WIDTH), 1 + normal(WIDTH) / 10),
        ),
        "RoPE": (
            lambda query, key: LigerRopeFunction.apply(query * 1, key * 1, cos, sin),
            lambda query, key: rope(query, key, cos, sin),
            heads,
        ),
        "SwiGLU": (
            lambda gate, up: LigerSiLUMulFunction.apply(gate * 1, up * 1),
            lambda gate, up: functional.silu(gate) * up,
            (normal(2, TOKENS, 5632), normal(2, TOKENS, 5632)),
        ),
        "cross-entropy": (
            lambda logits, labels: LigerCrossEntropyFunction.apply(logits * 1, labels, None)[0],
            functional.cross_entropy,
            (normal(TOKENS, VOCABULARY) * 2, labels),
        ),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", "--filter", default="", help="part of a kernel's name")
    parser.add_argument("--dtype", nargs="+", default=["bfloat16", "float32"])
    options = parser.parse_args()
    for dtype, has_reference in itertools.product(options.dtype, (False, True)):
        for name, (kernel, reference, inputs) in programs(getattr(torch, dtype)).items():
            if options.filter in name:
                verdict = assay.check(
                    kernel, inputs, mode="training", reference=reference if has_reference else None
                )
                grades = [f"{finding.ops[0]} {finding.grade}" for finding in verdict.findings if finding.ops]
                print(
                    name,
                    dtype,
                    "source and reference" if has_reference else "source",
                    verdict.status,
                    *grades,
                    sep=" | ",
                )
                if not verdict:
                    print(verdict.explanation)


if __name__ == "__main__":
    main()
