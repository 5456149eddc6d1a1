"""Not a fault: eager rounds a large fp16 tangent before the sine while the fused kernel keeps it in
fp32."""

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.rand(64) + 0.5)

    def probe(self, x):
        return torch.tan(x) * 1.5

    def forward(self, x):
        return torch.sin(self.probe(x)) * self.gain


def build(seed=0):
    torch.manual_seed(seed)
    model = Model().half().eval()
    return model, ((1.45 + 0.11 * torch.rand(8, 64)).half(),)
