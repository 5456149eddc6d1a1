"""Not a fault: the fused kernel skips a round trip through fp16, so it differs from eager by one fp16
rounding in an fp32 output."""

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.pre = nn.Linear(16, 16)
        self.post = nn.Linear(16, 8)

    def probe(self, x):
        h = self.pre(x)
        return torch.where(h > 0, h, -0.3).half()

    def forward(self, x):
        h = self.pre(x)
        return self.post(torch.where(h > 0, h, -0.3).half() + x)


def build(seed=0):
    torch.manual_seed(seed)
    model = Model().eval()
    return model, (torch.randn(8, 16),)
