"""What the first compilation in a process would import or compute, and is the same for every case."""

import contextlib
import importlib

_FOR_EVERY_DEVICE = [
    "torch._dynamo.backends.inductor",
    "torch._functorch.aot_autograd",
    "torch._inductor.compile_fx",
    "torch._inductor.lowering",
    "torch._inductor.scheduler",
    "torch._inductor.fx_passes.joint_graph",
    "torch._inductor.fx_passes.post_grad",
    "torch._inductor.fx_passes.pre_grad",
    "torch._inductor.codegen.cpp",
    "torch._inductor.codegen.cpp_wrapper_cpu",
    "torch._inductor.codegen.cpp_wrapper_cpu_array_ref",
    "torch._inductor.codegen.cpp_wrapper_gpu",
    "torch._inductor.codegen.cuda_combined_scheduling",
    "torch._inductor.codegen.halide",
    "torch._inductor.codegen.triton",
    "torch._inductor.codegen.wrapper_fxir",
]
_FOR_ACCELERATORS = ["triton.compiler", "torch._inductor.runtime.triton_heuristics"]


def warm_compiler(devices: list[str]) -> None:
    """Touches no device. A step that this PyTorch lacks costs only time, so it is passed over."""
    if not devices:
        return
    has_accelerator = devices != ["cpu"]
    for module in _FOR_EVERY_DEVICE + (_FOR_ACCELERATORS if has_accelerator else []):
        with contextlib.suppress(ImportError):
            importlib.import_module(module)
    # Each hashes a whole library, for the cache keys.
    _call("torch._inductor.codecache", "torch_key")
    _call("torch._inductor.runtime.triton_compat", "triton_key")


def _call(module: str, function: str) -> None:
    with contextlib.suppress(Exception):
        getattr(importlib.import_module(module), function)()
