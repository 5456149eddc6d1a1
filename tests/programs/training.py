"""An ordinary training script, with a little of everything that an audit might disturb."""

import hashlib
import random
import sys
import threading

import numpy as np
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

calls = []


@torch.library.custom_op("training::counted", mutates_args=())
def counted(x: torch.Tensor) -> torch.Tensor:
    calls.append("op")
    return x * 2


class Counted(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        calls.append("forward")
        return x + 1

    @staticmethod
    def backward(ctx, gradient):
        calls.append("backward")
        return gradient


class Noise(torch.utils.data.Dataset):
    def __len__(self):
        return 48

    def __getitem__(self, index):
        return torch.randn(16).erf(), index % 4


torch.manual_seed(0), random.seed(0), np.random.seed(0)
model = nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.Dropout(), nn.LayerNorm(32), nn.Linear(32, 4))
optimizer, scaler = torch.optim.AdamW(model.parameters()), torch.amp.GradScaler("cpu", growth_interval=2)
for x, label in torch.utils.data.DataLoader(Noise(), 4, shuffle=True, num_workers=1):
    with torch.autocast("cpu"):
        logits = checkpoint(model, counted(x), use_reentrant=False)
        loss = nn.functional.cross_entropy(Counted.apply(logits), label)
    optimizer.zero_grad()
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    scaler.step(optimizer)
    scaler.update()
thread = threading.Thread(target=lambda: print(torch.arange(5).div(3).sinh().tolist()))
thread.start()
thread.join()
weights = b"".join(p.detach().numpy().tobytes() for p in model.parameters())
print(sys.argv[1:], input(), len(calls), loss.item(), hashlib.sha256(weights).hexdigest())
print(torch.rand(1).item(), random.random(), np.random.rand())
