"""The vectorised sinh overflows for arguments just under 89.4, where the true value still fits in
fp32. Eager uses that routine on all but the shortest tensors."""

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.pre = nn.Linear(16, 16)
        self.post = nn.Linear(16, 8)

    def forward(self, x):
        h = 89.0 + 0.2 * torch.tanh(self.pre(x))
        return self.post(torch.log(torch.sinh(h)))


def build(seed=0):
    torch.manual_seed(seed)
    model = Model().eval()
    return model, (torch.randn(8, 16),)
