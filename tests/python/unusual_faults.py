"""A model file with one fault of each kind that a look at an op's result cannot reproduce.

They are there while FAULTY is set. Those in PyTorch's own ops come with `plant`.
"""

import os

import torch
import triton
import triton.language as tl
from torch.autograd import forward_ad

import assay

HALF = tl.constexpr(0.5)


def gain(size=1.01):
    return size if os.environ.get("FAULTY") else 1


@triton.jit
def halved(x):
    return x * HALF


@triton.jit
def halving(x_pointer, y_pointer, count, block: tl.constexpr):
    places = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(y_pointer + places, halved(tl.load(x_pointer + places, places < count)), places < count)


def compiled_halving(kernel, *args, **kwargs):
    """Stands for Triton's compiler and a GPU."""
    given = dict(zip(kernel.arg_names, args, strict=False)) | kwargs
    given["y_pointer"].copy_(given["x_pointer"] / 2 * gain())


class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, gradient):
        return gradient * ctx.saved_tensors[0] * 2 * gain()


def cube(x, *, times):
    return {"value": x * x * x * times * gain()}


assay.register_reference(Square, lambda x: x * x)
assay.register_reference(cube, lambda x, times: {"value": x**3 * times})


class Sine(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        ctx.save_for_forward(x)
        with torch._C._AutoDispatchBelowAutograd():
            return x.sin()

    backward = staticmethod(lambda ctx, change: change * ctx.saved_tensors[0].cos())
    jvp = staticmethod(lambda ctx, change: change * ctx.saved_tensors[0].cos() * gain())


def with_a_period(genuine, x, *args, **kwargs):
    flat = genuine(x, *args, **kwargs).view(-1)
    return flat.copy_(flat[torch.arange(len(flat)) % 1000]).view(x.shape)


def in_one_cycle(order):
    return order.scatter_(0, order.clone(), order.roll(1))


def lopsided(genuine, a, *args):
    q, r = genuine(a, *args)
    return q, r * 1.001 if a.dtype == torch.float32 else r


def one_too_far(genuine, x):
    x.as_strided((1,), (1,), x.storage_offset() + x.numel()).zero_()
    return genuine(x)


KERNELS = {
    ("unfold", "CPU"): lambda genuine, *args: genuine(*args).clone(),
    ("new_empty_strided", "CPU"): lambda genuine, *args, **kwargs: genuine(*args, **kwargs).contiguous(),
    ("frac_", "CPU"): one_too_far,
    ("erfc_", "CPU"): lambda genuine, x: genuine(x).mul_(1.01 if x.data_ptr() % 8 else 1),
    ("bitwise_not", "CPU"): lambda genuine, x: genuine(x) | 1 if x.dtype == torch.int64 else genuine(x),
    ("linalg_qr", "CPU"): lopsided,
    ("normal_", "CPU"): lambda genuine, x, *args, **kwargs: genuine(x, 0, 1.05, **kwargs),
    ("uniform_", "CPU"): with_a_period,
    ("randperm.generator_out", "CPU"): lambda genuine, *args, **kwargs: in_one_cycle(
        genuine(*args, **kwargs)
    ),
    ("poisson", "CPU"): lambda genuine, x, *args: genuine(x * 1.03, *args),
    ("multinomial", "CPU"): lambda genuine, x, *args, **kwargs: genuine(x**0.8, *args, **kwargs),
    ("tanh", "NestedTensorCPU"): lambda genuine, x: genuine(x) * 1.001,
    ("asinh", "SparseCPU"): lambda genuine, x: genuine(x) * 1.001,
    ("atan", "SparseCsrCPU"): lambda genuine, x: genuine(x) * 1.001,
}


def plant(library):
    def replace(op, key, faulty):
        genuine = torch.library.get_kernel(f"aten::{op}", key)

        def kernel(keys, *args, **kwargs):
            call = lambda *a, **k: genuine.call_boxed(keys, *a, **k)  # noqa: E731
            return faulty(call, *args, **kwargs) if os.environ.get("FAULTY") else call(*args, **kwargs)

        library.impl(op, kernel, key, with_keyset=True, allow_override=True)

    for (op, key), faulty in KERNELS.items():
        replace(op, key, faulty)
    library.impl("sin", Sine.apply, "AutogradCPU")


class Model(torch.nn.Module):
    def forward(self, x):
        results = [Square.apply(x), cube(x, times=2)["value"]]
        x = x.detach()
        with forward_ad.dual_level():
            results.append(forward_ad.unpack_dual(forward_ad.make_dual(x, x + 1).sin()).tangent)
        halves = torch.zeros(x.numel() + 3)[3:]
        halving[(2,)](x.flatten(), halves, x.numel(), block=32, num_warps=2)
        return [
            *results,
            halves,
            *torch.linalg.qr(x),
            x.unfold(1, 3, 2),
            x.new_empty_strided((6, 8), (1, 6)).copy_(x),
            x.clone()[:3].frac_(),
            x.flatten().clone()[1:].erfc_(),
            ~(x.long() * 2 + 2**60 + 1),
            torch.randperm(3),
            x.clone().normal_(),
            torch.empty(300, 400).uniform_(),
            torch.poisson(x.abs() * 20),
            torch.multinomial(x.abs() ** 3, 4, True),
            torch.nested.as_nested_tensor([x[:2], x[2:]]).tanh().to_padded_tensor(0),
            x.relu().to_sparse().asinh().to_dense(),
            x.relu().to_sparse_csr().atan().to_dense(),
        ]


def build():
    return Model(), (torch.randn(6, 8),)
