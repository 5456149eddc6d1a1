"""The vectorised erf has only absolute accuracy, so for arguments near 1e-6 the compiled result keeps
one or two digits."""

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.pre = nn.Linear(16, 16)
        self.post = nn.Linear(16, 8)

    def forward(self, x):
        h = torch.tanh(self.pre(x)) * 1e-6
        return self.post(torch.erf(h) * 1e6)


def build(seed=0):
    torch.manual_seed(seed)
    model = Model().eval()
    return model, (torch.randn(8, 16),)
