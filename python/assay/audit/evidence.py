"""A claim's fragment and inputs on disk, as data: loading them runs nothing."""

import json
import operator
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file

from assay.adapter.fx_graphs import lay_out
from assay.adapter.ops import op_named, op_of
from assay.audit.claim import Claim
from assay.audit.fragment import Fragment, Node, Place, Ref, run_node, substitute
from assay.audit.lane import Evaluation
from assay.audit.tensors import facts_of, span_of

_MAX_INPUT_BYTES = 2**29
_FUNCTIONS = {function.__name__: function for function in (operator.getitem, lay_out)}
_NAMED_CONSTANTS = (torch.dtype, torch.layout, torch.memory_format)


def _encode(leaf: Any) -> Any:
    if isinstance(leaf, Ref):
        return {"ref": leaf.id, "item": leaf.item}
    if isinstance(leaf, _NAMED_CONSTANTS):
        return {"torch": str(leaf).removeprefix("torch.")}
    if isinstance(leaf, torch.device):
        return {"device": leaf.type}
    if isinstance(leaf, complex):
        return {"complex": [leaf.real, leaf.imag]}
    if leaf is None or isinstance(leaf, bool | int | float | str):
        return leaf
    raise ValueError(f"an argument of type {type(leaf).__name__} cannot be saved")


def _decode(entry: dict[str, Any]) -> Any:
    if entry.keys() == {"ref", "item"}:
        return Ref(entry["ref"], entry["item"])
    if entry.keys() == {"torch"} and isinstance(
        constant := vars(torch).get(entry["torch"]), _NAMED_CONSTANTS
    ):
        return constant
    if entry.keys() == {"device"} and isinstance(entry["device"], str):
        return torch.device(entry["device"])
    return complex(*entry["complex"]) if entry.keys() == {"complex"} else entry


def as_text(fragment: Fragment) -> str:
    lines = [f"graph({', '.join(f'v{id}' for id in (*fragment.inputs, *fragment.constants))}):"]
    for node in fragment.nodes:
        arguments = ", ".join(
            [*map(repr, node.args), *(f"{key}={value!r}" for key, value in node.kwargs.items())]
        )
        comment = " ".join(filter(None, (node.origin, *node.place)))
        lines.append(f"    v{node.id} = {node.op.label}({arguments})" + (f"  # {comment}" if comment else ""))
    return "\n".join([*lines, f"    return {fragment.outputs}", ""])


def concrete(evaluation: Evaluation) -> tuple[Fragment, list[torch.Tensor]]:
    """The same computation with every size and scalar written in, so that its inputs are all tensors."""
    fragment = evaluation.fragment
    given = {**dict(zip(fragment.inputs, evaluation.inputs, strict=True)), **fragment.constants}
    tensors = {id: value for id, value in given.items() if isinstance(value, torch.Tensor)}
    known = {id: value for id, value in given.items() if id not in tensors}
    nodes = []
    for node in fragment.nodes:
        is_size = node.op.name.startswith("sym_") or not (node.op.is_aten or any(node.dtypes))
        if is_size and all(read in known or read in tensors for read in node.reads()):
            known[node.id] = run_node(node, known | tensors, lambda _: None)
            continue
        args, kwargs = substitute(
            (node.args, node.kwargs), lambda leaf: known.get(leaf.id, leaf) if isinstance(leaf, Ref) else leaf
        )
        nodes.append(Node(node.id, node.op, args, kwargs, node.dtypes, node.origin, node.place, node.draws))
    return Fragment(list(tensors), nodes, fragment.outputs), list(tensors.values())


def save_claim(claim: Claim, folder: Path) -> None:
    fragment, inputs = concrete(claim.evaluation)
    spans = {str(id): span_of(tensor) for id, tensor in zip(fragment.inputs, inputs, strict=True)}
    if sum(span.nbytes for span in spans.values()) > _MAX_INPUT_BYTES:
        raise ValueError(f"its inputs take over {_MAX_INPUT_BYTES >> 20} MiB")
    description = {
        "inputs": [
            {
                "id": id,
                "device": t.device,
                "shape": list(t.shape),
                "strides": t.stride(),
                "alignment": facts_of(t)[3],
            }
            for id, t in zip(fragment.inputs, inputs, strict=True)
        ],
        "nodes": [
            {"op": str(node.op.target) if node.op.is_aten else node.op.name}
            | {
                name: getattr(node, name)
                for name in ("id", "args", "kwargs", "dtypes", "origin", "place", "draws")
            }
            for node in fragment.nodes
        ],
        "outputs": fragment.outputs,
        "second_opinion": claim.second_opinion,
    }
    (folder / "fragment.json").write_text(json.dumps(substitute(description, _encode)), encoding="utf-8")
    save_file({id: span.detach().cpu().clone() for id, span in spans.items()}, folder / "inputs.safetensors")


def load_claim(folder: Path) -> tuple[Fragment, list[torch.Tensor], bool]:
    """The fragment, its inputs as they were laid out, and whether only a second opinion shows the fault."""
    description = json.loads((folder / "fragment.json").read_text(encoding="utf-8"), object_hook=_decode)
    spans = load_file(folder / "inputs.safetensors")
    inputs = []
    for entry in description["inputs"]:
        span = spans[str(entry["id"])]
        offset = entry["alignment"] % 64 // span.element_size()
        storage = torch.cat([span.new_zeros(offset), span]).to(entry["device"])
        inputs.append(storage.as_strided(entry["shape"], entry["strides"], offset))
    nodes = [
        Node(
            entry["id"],
            op_of(_FUNCTIONS[entry["op"]]) if entry["op"] in _FUNCTIONS else op_named(entry["op"]),
            tuple(entry["args"]),
            entry["kwargs"],
            tuple(entry["dtypes"]),
            entry["origin"],
            Place(*entry["place"]),
            tuple(entry["draws"]),
        )
        for entry in description["nodes"]
    ]
    fragment = Fragment([entry["id"] for entry in description["inputs"]], nodes, description["outputs"])
    return fragment, inputs, description["second_opinion"]
