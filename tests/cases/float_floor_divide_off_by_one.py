"""Floating-point floor division is compiled as the floor of the rounded quotient, so quotients just
below an integer land one bucket too high."""

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(64, 16)
        self.post = nn.Linear(16, 8)
        self.register_buffer("width", torch.tensor([0.1]))

    def forward(self, x):
        bucket = torch.div(x, self.width, rounding_mode="floor").long()
        return self.post(torch.tanh(self.table(bucket)))


def build(seed=0):
    torch.manual_seed(seed)
    model = Model().eval()
    return model, (torch.arange(1, 17) * 0.25,)
