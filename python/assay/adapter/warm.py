"""What the first compilation in a process would import or compute, and is the same for every case."""

import contextlib
import importlib
import pkgutil

# By package. Importing these registers nothing that depends on a device or on Inductor's options.
_FOR_EVERY_DEVICE = {
    "sympy": "physics.units tensor.tensor",
    "torch": "_export.db.logging _subclasses.schema_check_mode export._trace export._unlift "
    "fx.experimental.validator distributed.tensor.experimental utils.cpp_extension",
    "torch._dynamo": "dce_extra_outputs repro.after_dynamo",
    "torch._inductor": "bounds choices compile_fx compiler_bisector kernel_template_choice scheduler",
    "torch._inductor.codegen": "cpp cpp_wrapper_cpu_array_ref cpp_wrapper_gpu cpp_wrapper_mps "
    "cuda_combined_scheduling halide memory_planning mps pallas triton wrapper_fxir "
    "xpu.xpu_combined_scheduling",
    "torch._inductor.fx_passes": "fuse_attention joint_graph mkldnn_fusion pad_mm post_grad pre_grad",
}
_FOR_ACCELERATORS = {
    "torch._inductor.runtime": "triton_heuristics",
    "torch._inductor.codegen": "triton_combo_kernel",
    "triton": "compiler compiler.code_generator experimental.gluon.language language.extra.libdevice",
}
_PATTERNS = "torch._inductor.fx_passes.serialized_patterns"


def warm_compiler(devices: list[str]) -> None:
    """Touches no device. A step that this PyTorch lacks costs only time, so it is passed over."""
    if not devices:
        return
    packages = [*_FOR_EVERY_DEVICE.items(), *(() if devices == ["cpu"] else _FOR_ACCELERATORS.items())]
    modules = [f"{package}.{name}" for package, names in packages for name in names.split()]
    with contextlib.suppress(ImportError):
        patterns = pkgutil.iter_modules(importlib.import_module(_PATTERNS).__path__, f"{_PATTERNS}.")
        modules += [pattern.name for pattern in patterns]
    for module in modules:
        with contextlib.suppress(ImportError):
            importlib.import_module(module)
    _call("torch.compiler", "list_backends")
    _call("torch._inductor.codecache", "torch_key")  # hashes all of PyTorch, for the cache keys


def _call(module: str, function: str) -> None:
    with contextlib.suppress(Exception):
        getattr(importlib.import_module(module), function)()
