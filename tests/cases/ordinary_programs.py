"""Sound programs that trip naive checkers: ties, random numbers, data-dependent branches, exact constants.

Each name below is a builder, given on the command line as ordinary_programs.py:NAME.
"""

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

bf = torch.bfloat16


class Program(nn.Module):
    def __init__(self, body, **parts):
        super().__init__()
        self.body, self.a, self.b = body, nn.Linear(16, 16), nn.Linear(16, 16)
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.body(self, x)


def mk(body, shape=(32, 16), dt=torch.float32, x=None, **parts):
    def build(seed=0):
        torch.manual_seed(seed)
        model = Program(body, **{name: make() for name, make in parts.items()}).to(dt)
        return model, ((x() if x else torch.randn(shape)).to(dt),)

    return build


def amp(body):
    def under_autocast(s, x):
        with torch.autocast("cpu", bf):
            return body(s, x)

    return under_autocast


def branch(s, x):
    h = s.a(x)
    return s.b(h) * h.abs().max().item() if h.sum() > 0 else h.tanh()


topk_bf16 = mk(lambda s, x: (lambda v, i: v + s.b(x).gather(1, i))(*s.a(x).topk(4)), (256, 16), bf)
sort_ties = mk(lambda s, x: s.b(x).gather(1, s.a(x).relu().sort(-1)[1]))
maxpool_bf16 = mk(lambda s, x: F.max_pool2d(s.a(x).relu(), 3, 2, 1), (2, 4, 16, 16), bf)
finfo_mask = mk(
    lambda s, x: s.a(x).masked_fill(x > 0, torch.finfo(x.dtype).min).softmax(-1), dt=torch.float16
)
nearest = mk(lambda s, x: F.interpolate(s.a(x), size=(23, 24)), (2, 3, 14, 16))
recur = torch.compiler.disable(lambda s, h: s.r(h)[0])  # Dynamo compiles no function that holds an LSTM
lstm = mk(lambda s, x: s.b(recur(s, s.a(x))), (5, 3, 16), r=lambda: nn.LSTM(16, 16))
encoder = mk(
    lambda s, x: s.t(x), (4, 8, 16), t=lambda: nn.TransformerEncoderLayer(16, 2, 32, 0.1, batch_first=True)
)
ckpt_dropout = mk(
    lambda s, x: checkpoint(lambda h: s.b(F.dropout(s.a(h), 0.3).tanh()), x, use_reentrant=False)
)
item_branch = mk(branch, dt=bf)
bitcast = mk(lambda s, x: s.b((s.a(x).view(torch.int32) & -65536).view(torch.float32)))
cumsum_bf16 = mk(lambda s, x: s.a(x).sigmoid().cumsum(0), (512, 16), bf)
groupnorm_offset = mk(lambda s, x: F.group_norm(s.a(x) + 30, 2), (4, 4, 8, 16))
const_fold_amp = mk(
    amp(lambda s, x: s.a(x) * (torch.full((16,), 0.3, dtype=bf) * 1.1) + torch.tensor(0.7, dtype=bf))
)
bicubic = mk(lambda s, x: F.interpolate(s.a(x), size=(13, 21), mode="bicubic"), (2, 3, 10, 16))
