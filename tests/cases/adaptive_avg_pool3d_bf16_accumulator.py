"""The CPU adaptive 3-D average pool sums in bf16, so the running sum stalls and large windows come out
far too small."""

import torch
import torch.nn.functional as F
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.post = nn.Linear(8, 4, bias=False)

    def forward(self, x):
        h = F.adaptive_avg_pool3d(torch.sigmoid(x), 2)
        return self.post(h.flatten(2))


def build(seed=0):
    torch.manual_seed(seed)
    model = Model().bfloat16().eval()
    return model, (torch.randn(1, 2, 20, 20, 20).bfloat16(),)
