"""The user's own model: FILE.py[:BUILDER]."""

import functools
import importlib.util
import inspect
import re
import symtable
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from assay.adapter.numerics import seed_libraries
from assay.errors import BadRequest
from assay.models import quantization
from assay.models.losses import mean_of_all
from assay.models.placement import as_arguments, place_inputs, place_module
from assay.models.recipe import Inputs, Request, unknown
from assay.subject import Instance, Subject


def load(request: Request) -> Subject:
    builder = builder_of(request)
    sized = _takes(builder, "batch_size")
    subject = Subject(lambda seed: _instance(builder, request, seed, request.batch_size), mean_of_all)
    if sized:
        default = inspect.signature(builder).parameters["batch_size"].default
        subject.batch_size = request.batch_size or (default if isinstance(default, int) else 0)
    elif request.batch_size:
        subject.notes.append("The batch size was ignored: the builder takes no batch_size.")
    return subject


def inputs(request: Request, seed: int, batch_size: int) -> Inputs | None:
    builder = builder_of(request)
    return _instance(builder, request, seed, batch_size)[1:] if _takes(builder, "batch_size") else None


def is_known(argument: str) -> bool:
    """False only when the file or its builder is certainly missing."""
    path, name = split_builder(argument)
    if not path.is_file():
        return False
    try:
        source = importlib.util.decode_source(path.read_bytes())
        bound = symtable.symtable(source, str(path), "exec").get_identifiers()
    except (SyntaxError, ValueError):
        return True  # loading it reports the file and line
    return name in bound or bool({"globals", "__getattr__"} & set(bound)) or "import *" in source


def split_builder(argument: str) -> tuple[Path, str]:
    file, colon, name = argument.rpartition(":")
    return (Path(file), name) if colon and name.isidentifier() else (Path(argument), "build")


def builder_of(request: Request) -> Callable[..., Any]:
    path, name = split_builder(request.model_file or request.model)
    if not path.is_file():
        raise BadRequest(f"no such model file: {path}")
    module = _import(path.resolve())
    builder: Callable[..., Any] | None = getattr(module, name, None)
    if not callable(builder):
        raise unknown(name, [k for k, v in vars(module).items() if callable(v)], f"builder in {path.name}:")
    supplied = ["seed", "batch_size"] if request.batch_size else ["seed"]
    try:
        inspect.signature(builder).bind(**{key: 0 for key in supplied if _takes(builder, key)})
    except TypeError as error:
        raise BadRequest(f"cannot call {path.name}:{name}: {error}") from error
    return builder


def _takes(builder: Callable[..., Any], parameter: str) -> bool:
    return parameter in inspect.signature(builder).parameters


@functools.cache
def _import(path: Path) -> ModuleType:
    # Dynamo looks modules up by name, and the file's own name may be taken.
    name = re.sub(r"\W", "_", f"model_{path.stem}_{zlib.crc32(bytes(path)):x}")
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise BadRequest(f"not a Python file: {path}")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.parent))
    seed_libraries(0)
    with _no_bytecode():
        spec.loader.exec_module(module)
    return module


@contextmanager
def _no_bytecode() -> Iterator[None]:
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        yield
    finally:
        sys.dont_write_bytecode = before


def _instance(builder: Callable[..., Any], request: Request, seed: int, batch_size: int) -> Instance:
    offered = {"seed": seed, "batch_size": batch_size} if batch_size else {"seed": seed}
    seed_libraries(seed)
    with _no_bytecode():
        built = builder(**{key: value for key, value in offered.items() if _takes(builder, key)})
    if isinstance(built, torch.nn.Module) and callable(
        examples := getattr(built, "get_example_inputs", None)
    ):
        built = built.train(request.training), examples()  # upstream's form, where the mode sets the state
    if not (isinstance(built, tuple | list) and len(built) == 2 and isinstance(built[0], torch.nn.Module)):
        raise BadRequest(f"the builder of {request.model} must return (module, inputs), not {_kind(built)}")
    module, arguments = built[0], as_arguments(built[1])
    if request.eval_mode or (request.train_mode and request.training):
        module.train(not request.eval_mode)
    module.zero_grad()
    place_module(module, request)
    if request.quantize:
        quantization.quantize(module, request)
    return Instance(module, *place_inputs(arguments, request))


def _kind(value: Any) -> str:
    if isinstance(value, tuple | list):
        return f"({', '.join(type(item).__name__ for item in value)})"
    return type(value).__name__
