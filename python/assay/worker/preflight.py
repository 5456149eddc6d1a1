"""Checks what a run asks for and surveys the stack. The other end is src/app/run/preflight.cpp."""

import ast
import os
from collections.abc import Callable
from typing import Any

import torch

from assay import models
from assay.adapter.binaries import builder_packages
from assay.adapter.toolchain import compiler_name
from assay.models import quantization
from assay.models.files import split_builder
from assay.models.ops.names import op_names, problem_with
from assay.worker import devices, environment
from assay.worker.sources import survey_files

_MEMORY_IF_UNKNOWN = 1 << 60


def preflight(job: dict[str, Any], on_phase: Callable[[str], None]) -> dict[str, Any]:
    if job["quantizes"]:
        quantization.torchao()
    ops = {label: model for label, model in job["models"].items() if model["suite"] == "ops"}
    unknown_models = _unknown_among({label: job["models"][label] for label in job["models"].keys() - ops})
    model_files = {
        label: str(split_builder(model["name"])[0])
        for label, model in job["models"].items()
        if model["suite"] == "file"
    }
    on_phase("preload")
    reply = survey_files(job["preloads"], job["import_preloads"], torch.ops.loaded_libraries)
    on_phase("check")
    builders = builder_packages()
    reply["packages"] |= builders
    reply["packages"] |= {
        label: [model["name"]]
        for label, model in job["models"].items()
        if model["suite"] == "llm" and os.path.isabs(model["name"])  # a folder
    }
    reply |= {
        "builders": [*builders, "libraries"],
        "model_files": model_files,
        "unknown": [],
        "devices": {},
        "unknown_models": unknown_models,
        "environment": environment.describe_software(),
        "compiler": compiler_name(),
    }
    if ops:
        reply["op_names"] = op_names()
    if job["import_preloads"]:  # they may bring the device, the backend or an op
        unknown_models |= _unknown_among(ops)
        _check_devices(job["devices"], reply)
        backends = torch.compiler.list_backends(exclude_tags=())
        reply["unknown"] += [
            _unknown("backend", name, backends) for name in job["backends"] if name not in backends
        ]
    return reply


def _check_devices(names: list[str], reply: dict[str, Any]) -> None:
    for typed in names:
        name = devices.default_device() if typed == "ANY" else typed
        if not devices.is_device_type(name):
            reply["unknown"].append(_unknown("device", name, devices.device_types()))
            continue
        properties = devices.examine_device(name)
        reply["devices"][name] = [getattr(each, "total_memory", _MEMORY_IF_UNKNOWN) for each in properties]
        reply["environment"] |= environment.describe_devices(name, properties)


def _unknown_among(wanted: dict[str, dict[str, str]]) -> dict[str, dict[str, Any]]:
    return {
        label: _unknown_model(model)
        for label, model in wanted.items()
        if not models.is_known(model["suite"], model["name"], model["torchbench_dir"])
    }


def _unknown_model(model: dict[str, str]) -> dict[str, Any]:
    suite, name = model["suite"], model["name"]
    if suite == "llm":
        return {"message": models.llm_problem(name)}
    if suite == "ops":
        return {"message": problem_with(name)}
    if suite != "file":
        hint = " (without --torchbench DIR)" if suite == "torchbench" and not model["torchbench_dir"] else ""
        return _unknown(f"{suite} model{hint}", name, models.names(suite, model["torchbench_dir"]))
    file, builder = split_builder(name)
    definitions = ast.parse(file.read_bytes()).body
    valid = [node.name for node in definitions if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    return _unknown(f"builder in {file.name}:", builder, valid)


def _unknown(kind: str, typed: str, valid: list[str]) -> dict[str, Any]:
    return {"kind": kind, "typed": typed, "valid": valid}
