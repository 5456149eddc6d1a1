"""Not a fault: the fused kernel keeps a bf16 quantisation scale in fp32, so some values round to the
neighbouring level."""

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.pre = nn.Linear(16, 16)
        self.post = nn.Linear(16, 8)

    def probe(self, x):
        h = self.pre(x)
        return h * (15.0 / h.abs().amax().clamp(min=1e-6))

    def forward(self, x):
        return torch.round(self.probe(x))


def build(seed=0):
    torch.manual_seed(seed)
    model = Model().bfloat16().eval()
    return model, (torch.randn(8, 16).bfloat16(),)
