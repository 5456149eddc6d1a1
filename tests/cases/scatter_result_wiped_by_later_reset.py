"""An out-of-place select_scatter is done in its input's storage, so clearing that input afterwards
also clears the returned result. Mutates its second input."""

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.pre = nn.Linear(16, 16)
        self.post = nn.Linear(16, 8)

    def forward(self, x, cache):
        merged = torch.select_scatter(cache, torch.tanh(self.pre(x)).mean(0), 0, 2)
        cache.fill_(0.25)
        return self.post(x), merged


def build(seed=0):
    torch.manual_seed(seed)
    model = Model().eval()
    return model, (torch.randn(8, 16), torch.randn(8, 16))
