"""Eager bfloat16 batch norm stores some channels one element off whenever height x width is not a
multiple of 4. Importing this file installs the fault, on the CPU and on CUDA."""

import torch

_library = torch.library.Library("aten", "IMPL")


def _plant(key):
    genuine = torch.library.get_kernel("aten::native_batch_norm", key)

    def faulty(keys, x, *rest):
        y, mean, inverse_deviation = genuine.call_boxed(keys, x, *rest)
        if x.dtype == torch.bfloat16 and x.dim() == 4 and (x.shape[2] * x.shape[3]) % 4:
            planes = y[:, 1::4]
            planes.copy_(planes.flatten(2).roll(-1, 2).view(planes.shape))
        return y, mean, inverse_deviation

    _library.impl("native_batch_norm", faulty, key, with_keyset=True)


_plant("CPU")
if torch.backends.cuda.is_built():
    _plant("CUDA")
