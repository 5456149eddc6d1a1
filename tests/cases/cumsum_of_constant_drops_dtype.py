"""The rewrite of cumsum over a constant tensor ignores the requested integer dtype, so the compiled
positions keep a fraction that eager truncates."""

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.pre = nn.Linear(16, 16)
        self.post = nn.Linear(16, 8)

    def forward(self, x):
        steps = torch.full((8, 16), 1.75, dtype=x.dtype).cumsum(1, dtype=torch.int64)
        return self.post(torch.tanh(self.pre(x)) * steps)


def build(seed=0):
    torch.manual_seed(seed)
    model = Model().eval()
    return model, (torch.randn(8, 16),)
