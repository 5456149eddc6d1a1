"""Under torch.func.grad, Dynamo inlines an autograd.Function and differentiates its forward, so a
straight-through rounding step gets zero slope."""

import torch
from torch import nn


class StraightThroughRound(torch.autograd.Function):
    @staticmethod
    def forward(value):
        return value.round()

    @staticmethod
    def setup_context(ctx, inputs, output):
        pass

    @staticmethod
    def backward(ctx, upstream):
        return upstream


def energy(h):
    return torch.sin(StraightThroughRound.apply(h)).sum()


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.pre = nn.Linear(16, 16)
        self.post = nn.Linear(16, 8)

    def forward(self, x):
        h = self.pre(x)
        slope = torch.func.grad(energy)(h)
        return self.post(h - 0.5 * slope)


def build(seed=0):
    torch.manual_seed(seed)
    model = Model().eval()
    return model, (torch.randn(8, 16),)
