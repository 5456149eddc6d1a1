"""Compiled code hands channels-last indices to a backward kernel that reads them as contiguous, so
gradients go to the wrong voxels; the forward is right."""

import torch
import torch.nn.functional as F
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.rand(4, 1, 1, 1) + 0.5)
        self.post = nn.Linear(3, 2)

    def forward(self, x):
        h = F.adaptive_max_pool3d(torch.tanh(x * self.gain), (2, 2, 3))
        return self.post(h)


def build(seed=0):
    torch.manual_seed(seed)
    model = Model().train()
    return model, (torch.randn(2, 4, 4, 4, 6).contiguous(memory_format=torch.channels_last_3d),)
