"""An in-place foreach update whose operand is the mirrored target reads rows the same kernel has just
written. Mutates its second input."""

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.pre = nn.Linear(16, 16)
        self.post = nn.Linear(16, 8)

    def forward(self, x, state):
        torch._foreach_mul_([state], [state.flip(0)])
        return self.post(torch.tanh(self.pre(x)) + state)


def build(seed=0):
    torch.manual_seed(seed)
    model = Model().eval()
    return model, (torch.randn(8, 16), torch.randn(8, 16))
