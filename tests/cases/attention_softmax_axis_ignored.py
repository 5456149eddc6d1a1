"""The attention rewrite fires although softmax runs over the query axis, so the compiled model
normalises over keys instead."""

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(16, 48)
        self.post = nn.Linear(16, 8)

    def forward(self, x):
        q, k, v = (t.reshape(2, 6, 2, 8).transpose(1, 2) for t in self.qkv(x).chunk(3, -1))
        weights = (q @ k.transpose(-2, -1) / 2.0).softmax(dim=2)
        mixed = weights @ v
        return self.post(torch.tanh(mixed).transpose(1, 2).reshape(2, 6, 16))


def build(seed=0):
    torch.manual_seed(seed)
    model = Model().eval()
    return model, (2 * torch.randn(2, 6, 16),)
