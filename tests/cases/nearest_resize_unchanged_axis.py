"""Nearest-neighbour resizing resamples an axis whose length does not change, while eager copies it, so
compiled code picks other source rows."""

import torch
import torch.nn.functional as F
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.pre = nn.Conv2d(2, 4, 1)
        self.post = nn.Conv2d(4, 2, 1)

    def forward(self, x):
        h = F.interpolate(torch.tanh(self.pre(x)), scale_factor=(1.2, 2.0), mode="nearest")
        return self.post(h)


def build(seed=0):
    torch.manual_seed(seed)
    model = Model().eval()
    return model, (torch.randn(2, 2, 4, 5),)
