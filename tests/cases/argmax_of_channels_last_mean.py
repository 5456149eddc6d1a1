"""A flat argmax fused with a mean over a channels-last tensor reports the position in memory rather
than the logical index."""

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(96, 16)
        self.post = nn.Linear(16, 8)

    def forward(self, x):
        best = torch.tanh(x).mean(-1).argmax()
        return self.post(self.table(best.reshape(1)))


def build(seed=0):
    torch.manual_seed(seed)
    model = Model().eval()
    return model, (torch.randn(3, 4, 8, 6).contiguous(memory_format=torch.channels_last),)
