"""Not a fault: deep in the negative tail GELU is zero to within rounding, and sign magnifies whether
it came out as zero or as -1e-7."""

import torch
import torch.nn.functional as F
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.pre = nn.Linear(16, 16)
        self.post = nn.Linear(16, 8)

    def probe(self, x):
        return F.gelu(x)

    def forward(self, x):
        return self.post(torch.sign(self.probe(x)))


def build(seed=0):
    torch.manual_seed(seed)
    model = Model().eval()
    x = torch.randn(256, 16)
    x[:, ::2] = torch.linspace(-5.6, -5.4, 2048).reshape(256, 8)
    return model, (x,)
