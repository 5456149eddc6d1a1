"""Adding a zero tensor is folded away, so -0.0 is not turned into +0.0 and a later atan2 lands on -pi
instead of pi."""

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.pre = nn.Linear(16, 16)
        self.post = nn.Linear(16, 8)

    def forward(self, x):
        h = torch.ceil(torch.tanh(self.pre(x)))
        h = h + torch.zeros_like(h)
        return self.post(torch.atan2(h, -torch.ones_like(h)))


def build(seed=0):
    torch.manual_seed(seed)
    model = Model().eval()
    return model, (torch.randn(8, 16),)
