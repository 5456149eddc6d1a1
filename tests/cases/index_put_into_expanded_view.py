"""An out-of-place accumulating index_put on a broadcast tensor is done in place, so all rows share and
pile up the updates."""

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.pre = nn.Linear(16, 16)
        self.post = nn.Linear(16, 8)

    def forward(self, x, columns):
        base = torch.zeros(16, dtype=x.dtype).expand(8, 16)
        h = torch.tanh(self.pre(x))[:, :3]
        return self.post(base.index_put((torch.arange(8)[:, None], columns), h, accumulate=True))


def build(seed=0):
    torch.manual_seed(seed)
    model = Model().eval()
    return model, (torch.randn(8, 16), torch.tensor([[1, 5, 9]]))
