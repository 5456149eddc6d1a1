"""The Python half of a run's recorded environment."""

import importlib.metadata
import json
import platform
import re
import shutil
import subprocess
from typing import Any
from urllib.parse import urlparse
from urllib.request import url2pathname

import torch

# Compilers, operator libraries and model libraries, whether or not a case loads them.
_RECORDED = re.compile(
    r"(.*[-_])?(torch|pytorch|triton|onnx|nvidia|intel|mkl|onemkl|onednn|rocm).*"
    r"|timm|transformers|numpy|sympy|safetensors|flash[-_]attn|xformers|kernels"
)


def describe_software() -> dict[str, str]:
    facts: dict[str, object] = {}
    for distribution in reversed(list(importlib.metadata.distributions())):  # the first on the path wins
        name = _name_of(distribution)
        if _RECORDED.fullmatch(name) and name != "torch-assay":
            facts |= {name: distribution.version, f"{name}.commit": _commit_of(distribution)}
    facts |= {
        "python": f"{platform.python_implementation()} {platform.python_version()}",
        "torch": torch.__version__,
        "torch.commit": torch.version.git_version,
        "cpu.capability": torch.backends.cpu.get_cpu_capability(),
        "numerics.default_dtype": str(torch.get_default_dtype()),
        "numerics.deterministic": str(torch.are_deterministic_algorithms_enabled()),
        "numerics.onednn": str(torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled),
    }
    facts |= {f"torch.{runtime}": getattr(torch.version, runtime, "") for runtime in ("cuda", "hip", "xpu")}
    return {name: str(value) for name, value in facts.items() if value}


def describe_devices(device: str, properties: list[Any]) -> dict[str, str]:
    names = {str(getattr(each, "name", device)) for each in properties}
    facts = {f"device.{device}": ", ".join(sorted(names))} if names else {}
    if properties and (driver := getattr(properties[0], "driver_version", "")):
        facts["driver"] = str(driver)
    if device == "cuda":
        matmul = torch.backends.cuda.matmul
        facts["cudnn"] = str(torch.backends.cudnn.version())
        facts["numerics.fp16_reduced_reduction"] = str(matmul.allow_fp16_reduced_precision_reduction)
        facts["numerics.bf16_reduced_reduction"] = str(matmul.allow_bf16_reduced_precision_reduction)
    return facts


def _name_of(distribution: importlib.metadata.Distribution) -> str:
    # Parsing every package's whole description would take a second.
    metadata = distribution.read_text("METADATA") or distribution.read_text("PKG-INFO") or ""
    name = re.search(r"^Name: *(\S+)", metadata, re.MULTILINE)
    return name[1].lower().replace("_", "-") if name else ""


def _commit_of(distribution: importlib.metadata.Distribution) -> str:
    """Of a package installed from a git URL or a checkout. The URL is not recorded: it may hold a token."""
    origin = json.loads(distribution.read_text("direct_url.json") or "{}")
    if origin.get("dir_info", {}).get("editable") and shutil.which("git"):
        checkout = url2pathname(urlparse(origin["url"]).path)
        head = subprocess.run(["git", "-C", checkout, "rev-parse", "HEAD"], capture_output=True, text=True)
        return head.stdout.strip() if head.returncode == 0 else ""
    return str(origin.get("vcs_info", {}).get("commit_id", ""))
