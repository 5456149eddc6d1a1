"""A program as Python source, and its inputs as tensors that safetensors can hold."""

import math
import operator
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import torch

from assay.adapter.standalone import call_text
from assay.audit.evidence import shared_spans
from assay.ir.dtypes import dtype_name
from assay.ir.fragment import Node, Ref
from assay.ir.tensors import lay_out
from assay.ir.trees import flatten
from assay.repro.program import Program

Names = dict[int, str]
_PLAIN = (bool, int, float, complex, str, torch.dtype, torch.layout, torch.memory_format)


@dataclass(eq=False)
class Spelled:
    """A callee or an argument from outside PyTorch, with the Python for it."""

    value: Any
    text: str
    definitions: list[str]  # which that text needs

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.value(*args, **kwargs)


def text_of(value: Any, names: Names) -> str:
    """Raises ValueError for anything but plain data, so that no stored text can become code."""
    if isinstance(value, Ref):
        return names[value.id] + ("" if value.item is None else f"[{int(value.item)}]")
    if isinstance(value, Spelled):
        return value.text
    if isinstance(value, list | tuple):
        items = ", ".join(text_of(item, names) for item in value)
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    if isinstance(value, dict):
        return (
            "{"
            + ", ".join(f"{text_of(key, names)}: {text_of(item, names)}" for key, item in value.items())
            + "}"
        )
    if isinstance(value, slice):
        return f"slice{text_of((value.start, value.stop, value.step), names)}"
    if isinstance(value, torch.device):
        return repr(value.type)
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    if value is None or value is Ellipsis or isinstance(value, _PLAIN):
        return repr(value)
    raise ValueError(f"an argument of type {type(value).__name__} cannot be written")


def _arguments(node: Node, names: Names) -> list[str]:
    if not all(map(str.isidentifier, node.kwargs)):
        raise ValueError("an argument's name is not an identifier")
    return [text_of(arg, names) for arg in node.args] + [
        f"{key}={text_of(arg, names)}" for key, arg in node.kwargs.items()
    ]


def _subscript(index: Any, names: Names) -> str:
    if isinstance(index, slice):
        bounds = (
            "" if bound is None else text_of(bound, names) for bound in (index.start, index.stop, index.step)
        )
        return ":".join(bounds).removesuffix(":")
    if isinstance(index, tuple) and len(index) > 1:
        return ", ".join(
            _subscript(one, names) if isinstance(one, slice) else text_of(one, names) for one in index
        )
    return text_of(index, names)


def _statement(node: Node, names: Names) -> str:
    name, arguments = names[node.id], _arguments(node, names)
    if node.op.target in (operator.getitem, operator.setitem):
        item = f"{arguments[0]}[{_subscript(node.args[1], names)}]"
        return f"{name} = {item}" if node.op.target is operator.getitem else f"{item} = {arguments[2]}"
    if node.op.target is lay_out:
        return "{0} = {1}.new_empty_strided({1}.shape, {2}).copy_({1})".format(name, *arguments)
    if isinstance(node.op.target, Spelled):
        return f"{name} = {node.op.target.text}({', '.join(arguments)})"
    return f"{name} = {call_text(node.op.target, arguments)}"


def can_be_written(node: Node) -> bool:
    try:
        return bool(_statement(node, defaultdict(lambda: "x")))
    except (ValueError, AttributeError, RuntimeError):
        return False


def statements_of(program: Program) -> tuple[list[str], list[str], str]:
    """Its parameters, one statement for each node, and what it returns."""
    fragment = program.fragment
    names = {id: f"x{i}" for i, id in enumerate(fragment.inputs)}
    parameters = list(names.values())
    names |= {node.id: f"y{i}" for i, node in enumerate(fragment.nodes)}
    if program.build_model:
        return parameters, [], f"module({', '.join(_arguments(fragment.nodes[0], names))})"
    return parameters, [_statement(node, names) for node in fragment.nodes], text_of(fragment.outputs, names)


def definitions_of(program: Program) -> list[str]:
    """What must come before it in a script."""
    leaves = flatten([(node.op.target, node.args, node.kwargs) for node in program.fragment.nodes])
    lines = [line for leaf in leaves if isinstance(leaf, Spelled) for line in leaf.definitions]
    return [*lines, *(program.symptom.definitions if program.symptom else ())]


def _whole(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().as_strided((tensor.untyped_storage().nbytes() // tensor.itemsize,), (1,), 0)


def stored_inputs(program: Program) -> tuple[dict[str, torch.Tensor], list[dict[str, Any]]]:
    """A tensor for each storage, and how each input views one, as `StoredInput` in app/repro/draft.h."""
    tensors, views = {}, {}
    reads_beyond = any(node.op.row.addresses_storage for node in program.fragment.nodes)
    wholes = [_whole(x) for x in program.inputs if reads_beyond or not program.can_be_reduced]
    for span, places in shared_spans([*program.inputs, *wholes]):
        offsets = {i: offset for i, offset in places.items() if i < len(program.inputs)}
        name, first = f"x{min(offsets)}", program.inputs[min(offsets)]
        is_plain = len(offsets) == 1 and span.numel() == first.numel() and not span.is_complex()
        is_plain = is_plain and span.view(first.shape).stride() == first.stride()
        tensors[name] = span.view(first.shape) if is_plain else span.view(span.real.dtype)
        for i, offset in offsets.items():
            x = program.inputs[i]
            views[i] = {
                "name": name,
                "facts": {"dtype": dtype_name(x.dtype), "shape": x.shape, "strides": x.stride()},
                "offset": offset,
                "is_plain": is_plain,
                "on_host": x.device.type != program.device,
                "requires_grad": x.requires_grad,
            }
    return tensors, [views[i] for i in sorted(views)]
