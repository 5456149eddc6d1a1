"""Plants a code-generation fault: Inductor's mean divides by 48 where it should divide by 49, a 2% gain.
Importing this file installs it. Compile caches must not serve code built without it."""

import torch
from torch._inductor import lowering

_genuine = lowering.lowerings[torch.ops.aten.mean.dim]
lowering.lowerings[torch.ops.aten.mean.dim] = lambda *a, **k: lowering.mul(_genuine(*a, **k), 49 / 48)
