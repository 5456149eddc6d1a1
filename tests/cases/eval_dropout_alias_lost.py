"""Dropout in eval mode returns its input itself, but compiled code gets a copy, so an in-place update
no longer reaches the skip connection."""

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.pre = nn.Linear(16, 16)
        self.post = nn.Linear(16, 8)
        self.drop = nn.Dropout(0.2)

    def forward(self, x):
        skip = self.pre(x)
        h = self.drop(skip)
        h.relu_()
        return self.post(h + skip)


def build(seed=0):
    torch.manual_seed(seed)
    model = Model().eval()
    return model, (torch.randn(8, 16),)
