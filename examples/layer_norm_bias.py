"""A real fault in PyTorch 2.13: on the CPU, eager sums a bfloat16 LayerNorm's bias gradient in bfloat16.

Each thread's sum stops growing at about 256 times the typical term, and there are enough rows here for
that to happen with hundreds of threads. Compiled code sums in float32 and is right.

    assay run examples/layer_norm_bias.py --mode training -d cpu

Run as a script, this file shows the fault with PyTorch alone.
"""

import torch
from torch import nn

BATCH, TOKENS, WIDTH = 32, 4096, 16


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.project = nn.Linear(WIDTH, WIDTH)
        self.norm = nn.LayerNorm(WIDTH)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.norm(self.project(x))


def build() -> tuple[nn.Module, tuple[torch.Tensor]]:
    return Block().bfloat16(), (torch.randn(BATCH, TOKENS, WIDTH).bfloat16(),)


if __name__ == "__main__":
    model, inputs = build()
    model(*inputs).sum().backward()
    gradient = model.get_parameter("norm.bias").grad
    assert gradient is not None
    print(f"The bias gradient should be {BATCH * TOKENS}. Eager gives {gradient[0]:.0f}.")
