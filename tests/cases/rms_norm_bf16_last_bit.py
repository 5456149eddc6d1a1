"""Not a fault: the two sides sum the squares in different orders, so a few results round to the
neighbouring bf16 value; both are equally far from fp64."""

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.RMSNorm(2048, eps=1e-5)

    def probe(self, x):
        return self.norm(x).bfloat16()

    def forward(self, x):
        return self.probe(x)


def build(seed=0):
    torch.manual_seed(seed)
    model = Model().eval()
    return model, (torch.randn(128, 2048),)
