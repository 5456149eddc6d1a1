"""ndtr is computed from 1 + erf, which cancels in the lower tail, so fp32 probabilities near 1e-7 keep
about one digit, in eager and compiled alike."""

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.pre = nn.Linear(16, 16)
        self.post = nn.Linear(16, 8)

    def forward(self, x):
        z = torch.tanh(self.pre(x)) * 0.2 - 5.0
        return self.post(torch.log(torch.special.ndtr(z)) + 15.0)


def build(seed=0):
    torch.manual_seed(seed)
    model = Model().eval()
    return model, (torch.randn(8, 16),)
