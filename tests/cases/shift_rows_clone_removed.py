"""The clone that protects an in-place shift of a history tensor is removed, so the compiled copy reads
rows it has already overwritten. Mutates its second input."""

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.pre = nn.Linear(16, 16)
        self.post = nn.Linear(16, 8)

    def forward(self, x, history):
        history[1:] = history[:-1].clone()
        return self.post(torch.tanh(self.pre(x)) + history)


def build(seed=0):
    torch.manual_seed(seed)
    model = Model().eval()
    return model, (torch.randn(8, 16), torch.randn(8, 16))
