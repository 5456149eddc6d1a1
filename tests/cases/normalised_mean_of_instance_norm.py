"""Not a fault: the spatial mean of an instance-normalised map is pure rounding noise, and normalising
it to unit length blows that noise up."""

import torch
import torch.nn.functional as F
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.pre = nn.Conv2d(2, 8, 1)
        self.norm = nn.InstanceNorm2d(8)
        self.post = nn.Linear(8, 4)

    def probe(self, x):
        return self.norm(self.pre(x))

    def forward(self, x):
        return self.post(F.normalize(self.probe(x).mean((2, 3)), dim=1))


def build(seed=0):
    torch.manual_seed(seed)
    model = Model().eval()
    return model, (torch.randn(3, 2, 9, 9),)
