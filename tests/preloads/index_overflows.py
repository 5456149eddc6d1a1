"""CPU kernels whose indices overflow, in a world where an index has 17 bits and not 32."""

import torch

from assay import _native

SIGNED, UNSIGNED = 2**16, 2**17
_native.index_limits = lambda: [SIGNED, UNSIGNED]
_native.HOST_SLAB_ELEMENTS = 2**12
_library = torch.library.Library("aten", "IMPL")


def planted(op):
    genuine = torch.library.get_kernel(f"aten::{op}", "CPU")

    def plant(fault):
        def kernel(keys, *args, **kwargs):  # in float64 too, as a real overflow is
            return fault(lambda *given: genuine.call_boxed(keys, *given, **kwargs), *args)

        _library.impl(op, kernel, "CPU", with_keyset=True, allow_override=True)

    return plant


def wrapped(x, limit):
    if x.numel() <= limit:
        return x
    return x.flatten()[torch.arange(x.numel()) % limit].view(x.shape)


def cut_short(result, limit):
    result = result.contiguous()
    result.view(-1)[limit:] = 0
    return result


@planted("sin")
def stops_at_the_signed_limit(kernel, x):
    return cut_short(kernel(x), SIGNED)


@planted("_softmax")
def reads_wrap_round_at_the_unsigned_limit(kernel, x, *rest):
    return kernel(wrapped(x, UNSIGNED), *rest)


@planted("cumsum")
def reads_wrap_round_in_a_scan(kernel, x, *rest):
    return kernel(wrapped(x, SIGNED), *rest)


@planted("sum.dim_IntList")
def leaves_out_the_last_terms(kernel, x, *rest):
    return kernel(cut_short(x.clone(), SIGNED), *rest)


@planted("amax")
def misses_the_last_elements(kernel, x, *rest):
    return kernel(wrapped(x, UNSIGNED), *rest)


@planted("bmm")
def the_batch_offset_wraps(kernel, left, right):
    return kernel(wrapped(left, SIGNED), wrapped(right, SIGNED))


@planted("cat")
def stops_copying(kernel, *args):
    return cut_short(kernel(*args), UNSIGNED)


@planted("index_select")
def the_source_offset_wraps(kernel, x, *rest):
    return kernel(wrapped(x, SIGNED), *rest)


@planted("tanh_backward")
def leaves_the_last_gradients_out(kernel, *args):
    return cut_short(kernel(*args), SIGNED)
