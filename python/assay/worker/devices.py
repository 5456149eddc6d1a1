"""Devices, through PyTorch's generic interface."""

import ctypes
import sys
from typing import Any

import torch

from assay.errors import BadRequest

_BUILT_IN = ["cpu", "cuda", "xpu", "mps"]
_CU_CTX_SCHED_BLOCKING_SYNC = 4


def default_device() -> str:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    return accelerator.type if accelerator else "cpu"


def device_types() -> list[str]:
    return list(dict.fromkeys([*_BUILT_IN, default_device()]))


def is_device_type(name: str) -> bool:
    try:
        return name != "meta" and torch.device(name).type == name
    except RuntimeError:
        return False


def examine_device(name: str) -> list[Any]:
    """Runs an op on the device, and returns the properties of each of its kind; none for the CPU."""
    if name == "cpu":
        return []
    module = getattr(torch, name, None)
    if module is None or not getattr(module, "is_available", lambda: True)():
        raise BadRequest(
            f"device '{name}' is not available to PyTorch {torch.__version__} here; "
            f"did you mean '{default_device()}'?"
        )
    torch.ones(1).to(name).cpu()
    count = module.device_count() if hasattr(module, "device_count") else 1
    describe = getattr(module, "get_device_properties", lambda index: None)
    return [describe(index) for index in range(count)]


def sleep_while_waiting(device: str) -> None:
    """By default CUDA spins until the device answers, which takes a core from the other cases."""
    if device == "cuda" and torch.version.cuda:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        driver.cuDevicePrimaryCtxSetFlags_v2(torch.cuda.current_device(), _CU_CTX_SCHED_BLOCKING_SYNC)


def select_device(index: int) -> None:
    torch.accelerator.set_device_index(index)
