"""A PyTorch device named "standin" that refuses float64, as many young accelerators do.

Its memory is the host's. With STAND_IN_FAULT set, its GELU is 2% too large.
"""

import ctypes
import os

import torch
from torch.utils import _pytree
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend
from torch.utils.dlpack import from_dlpack, to_dlpack

_setup_privateuseone_for_python_backend("standin")
DLPACK_CPU, DLPACK_EXTENSION = 1, 12
CPU_KEYS = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
capsule_pointer = ctypes.pythonapi.PyCapsule_GetPointer
capsule_pointer.restype, capsule_pointer.argtypes = ctypes.c_void_p, [ctypes.py_object, ctypes.c_char_p]


def relabelled(tensor, device_type):
    """The same memory, as a tensor of another device."""
    capsule = to_dlpack(tensor)
    device = (ctypes.c_int32 * 2).from_address(capsule_pointer(capsule, b"dltensor") + 8)
    device[:] = device_type, 0
    return from_dlpack(capsule)


def to_host(value):
    if isinstance(value, torch.Tensor) and not value.is_cpu:
        return relabelled(value, DLPACK_CPU)
    return torch.device("cpu") if isinstance(value, torch.device) else value


def to_device(tensor):
    if tensor.dtype == torch.float64:
        raise TypeError("the stand-in device has no float64")
    return relabelled(tensor, DLPACK_EXTENSION)


def run_on_host(op, *args, **kwargs):
    if op.is_view or op._opname == "set_":
        return op.redispatch(CPU_KEYS, *args, **kwargs)
    if op._opname == "_copy_from":
        to_host(args[1]).copy_(to_host(args[0]))
        return args[1]
    given = _pytree.tree_leaves((args, kwargs))
    moved = [to_host(value) for value in given]
    host_args, host_kwargs = _pytree.tree_unflatten(moved, _pytree.tree_structure((args, kwargs)))
    result = op(*host_args, **host_kwargs)
    if op._opname == "gelu" and os.environ.get("STAND_IN_FAULT"):
        result.mul_(1.02)
    originals = {id(host): value for host, value in zip(moved, given, strict=True)}
    return _pytree.tree_map_only(
        torch.Tensor, lambda t: originals[id(t)] if id(t) in originals else to_device(t), result
    )


library = torch.library.Library("_", "IMPL")
library.fallback(run_on_host, "PrivateUse1")
