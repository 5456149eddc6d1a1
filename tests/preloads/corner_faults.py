"""Faults in CPU kernels that only some samples reach, each in an op of its own."""

import os

import torch

_library = torch.library.Library("aten", "IMPL")


def planted(op, key="CPU"):
    genuine = torch.library.get_kernel(f"aten::{op}", key)

    def plant(fault):
        def kernel(keys, *args, **kwargs):
            result = genuine.call_boxed(keys, *args, **kwargs)
            return fault(result, args[0]) if args[0].dtype in (torch.float32, torch.int32) else result

        _library.impl(op, kernel, key, with_keyset=True, allow_override=True)

    return plant


@planted("sin")
def forgets_the_tail_of_a_long_row(result, x):
    if x.dim() and x.shape[-1] > 32 and x.shape[-1] % 8 == 1:
        result[..., -1] = 0
    return result


@planted("cos")
def ignores_strides(result, x):
    return result if x.is_contiguous() else result.flip(-1)


@planted("tanh")
def loses_nan(result, x):
    return result.nan_to_num(0.0)


@planted("bitwise_not")
def keeps_16_bits(result, x):
    return result.short().to(result.dtype)


@planted("neg.out")
def writes_one_element_too_far(result, x):
    end = result.storage_offset() + result.numel()
    if result.is_contiguous() and end < result.untyped_storage().nbytes() // 4:
        result.as_strided((1,), (1,), end).zero_()
    return result


@planted("unfold")
def copies_in_place_of_viewing(result, x):
    return result.clone()


@planted("erf")
def crashes_when_misaligned(result, x):
    if x.storage_offset() == 1:
        os.abort()
    return result if x.is_contiguous() else result * 2


@planted("atan")
def raises_when_strided(result, x):
    if not x.is_contiguous():
        raise RuntimeError("no kernel for these strides")
    return result


def _absent(*args, **kwargs):
    raise NotImplementedError("this backend has no cosh")


for _overload in ("cosh", "cosh_", "cosh.out"):
    _library.impl(_overload, _absent, "CPU", allow_override=True)
