"""Dynamo turns a torch.Size passed to the Tensor constructor into a plain tuple, so the new tensor has
another shape and a count derived from it is wrong."""

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.pre = nn.Linear(16, 16)
        self.post = nn.Linear(16, 8)

    def forward(self, x):
        h = self.pre(x)
        ones = torch.Tensor(h.size()).fill_(1.0)
        return self.post(h / ones.sum())


def build(seed=0):
    torch.manual_seed(seed)
    model = Model().eval()
    return model, (torch.randn(8, 16),)
