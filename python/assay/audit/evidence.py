"""A claim's fragment and inputs on disk, as data: loading them runs nothing."""

import json
import operator
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file

from assay.adapter.ops import op_named, op_of
from assay.audit.claim import Claim
from assay.audit.lanes.evaluation import Evaluation
from assay.ir.fragment import Fragment, Node, Place, Ref, run_node
from assay.ir.op import Role
from assay.ir.tensors import WIDEST_VECTOR, lay_out, span_of
from assay.ir.trees import substitute

_MAX_INPUT_BYTES = 2**29
_FUNCTIONS = {function.__name__: function for function in (operator.getitem, lay_out)}
_NAMED_CONSTANTS = (torch.dtype, torch.layout, torch.memory_format)


Strides = Mapping[int, Sequence[int]]  # by node


@dataclass
class KernelClaim(Claim):
    """With what it takes to have the same kernel generated again."""

    strides: Strides = field(default_factory=dict)  # of the real buffers, whose copies have lost their gaps
    launch: Sequence[Evaluation] = ()  # each loop nest that was launched together with this one, and itself


@dataclass
class StoredOps:
    fragment: Fragment
    inputs: list[torch.Tensor]  # with their strides, alignment and shared storage
    output_strides: list[list[int] | None]  # where a kernel chose them
    second_opinion: bool  # only one shows the fault
    constants: list[int]  # the inputs that were built into the compiled code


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


def _concrete(evaluation: Evaluation) -> tuple[Fragment, list[torch.Tensor]]:
    """The same computation with every size and scalar written in, so that its inputs are all tensors."""
    fragment = evaluation.fragment
    given = {**dict(zip(fragment.inputs, evaluation.inputs, strict=True)), **fragment.constants}
    tensors = {id: value for id, value in given.items() if isinstance(value, torch.Tensor)}
    known = {id: value for id, value in given.items() if id not in tensors}
    nodes = []
    for node in fragment.nodes:
        is_size = node.op.role is Role.MEASURES or not (node.op.is_dispatched or any(node.dtypes))
        if is_size and all(read in known or read in tensors for read in node.reads()):
            known[node.id] = run_node(node, known | tensors)
            continue
        args, kwargs = substitute(
            (node.args, node.kwargs), lambda leaf: known.get(leaf.id, leaf) if isinstance(leaf, Ref) else leaf
        )
        nodes.append(replace(node, args=args, kwargs=kwargs))
    return Fragment(list(tensors), nodes, fragment.outputs), list(tensors.values())


def _joined(parts: Sequence[Evaluation]) -> Evaluation:
    """One evaluation that computes what each part does, and returns it all."""
    whole, inputs, defined = Fragment([], [], []), [], set()
    for part in parts:
        for id, value in zip(part.fragment.inputs, part.inputs, strict=True):
            if id not in defined:
                whole.inputs.append(id)
                inputs.append(value)
        defined.update(whole.inputs)
        whole.nodes += [node for node in part.fragment.nodes if node.id not in defined]
        defined.update(node.id for node in part.fragment.nodes)
        whole.outputs += part.fragment.outputs
        whole.constants |= part.fragment.constants
    return Evaluation(whole, inputs)


def shared_spans(tensors: Sequence[torch.Tensor]) -> list[tuple[torch.Tensor, dict[int, int]]]:
    """For each storage, a CPU copy of the stretch that these tensors view, and their offsets by position.

    The copy starts at a vector's boundary, so that each view keeps its alignment.
    """
    groups: dict[tuple[torch.UntypedStorage, torch.dtype], dict[int, torch.Tensor]] = defaultdict(dict)
    for i, x in enumerate(tensors):
        groups[x.untyped_storage(), x.dtype][i] = x.detach()
    spans = []
    for group in groups.values():
        first = min(group.values(), key=lambda x: int(x.storage_offset()))
        lead = first.data_ptr() % WIDEST_VECTOR // first.element_size()
        offsets = {i: lead + int(x.storage_offset() - first.storage_offset()) for i, x in group.items()}
        length = max(offsets[i] + span_of(x).numel() for i, x in group.items())
        span = torch.zeros(length, dtype=first.dtype, device="cpu")
        span[lead:] = first.as_strided((length - lead,), (1,))
        spans.append((span, offsets))
    return spans


def require_storable(inputs: Iterable[torch.Tensor]) -> None:
    if sum(span_of(x).nbytes for x in inputs) > _MAX_INPUT_BYTES:
        raise ValueError(f"its inputs take over {_MAX_INPUT_BYTES >> 20} MiB")


def save_claim(claim: Claim, folder: Path) -> None:
    claim = claim.kept_as or claim
    if any(node.op.reference for node in claim.evaluation.fragment.nodes):
        return  # it is a function, which data cannot name
    strides, launch = (claim.strides, claim.launch) if isinstance(claim, KernelClaim) else ({}, ())
    files = folder / "fragment.json", folder / "inputs.safetensors"
    _save_ops(claim, claim.evaluation, strides, *files)
    if len(launch) > 1:
        _save_ops(claim, _joined(launch), strides, folder / "launch.json", folder / "launch.safetensors")


def _save_ops(
    claim: Claim, evaluation: Evaluation, strides: Strides, ops_file: Path, inputs_file: Path
) -> None:
    fragment, inputs = _concrete(evaluation)
    require_storable(inputs)
    inputs = [
        lay_out(x, list(strides.get(id, x.stride()))) for id, x in zip(fragment.inputs, inputs, strict=True)
    ]
    spans: dict[str, torch.Tensor] = {}
    places: dict[int, dict[str, Any]] = {}
    for number, (span, offsets) in enumerate(shared_spans(inputs)):
        spans[str(number)] = span
        places |= {i: {"storage": str(number), "offset": offset} for i, offset in offsets.items()}
    description = {
        "inputs": [
            {"id": id, "device": x.device, "shape": list(x.shape), "strides": x.stride(), **places[i]}
            for i, (id, x) in enumerate(zip(fragment.inputs, inputs, strict=True))
        ],
        "nodes": [
            {"op": str(node.op.target) if node.op.is_dispatched else node.op.name}
            | {
                name: getattr(node, name)
                for name in ("id", "args", "kwargs", "dtypes", "origin", "place", "draws")
            }
            for node in fragment.nodes
        ],
        "outputs": fragment.outputs,
        "output_strides": [strides.get(ref.id) for ref in fragment.outputs],
        "second_opinion": claim.second_opinion,
        "differentiated": list(claim.differentiated),
        "constants": [id for id in fragment.inputs if id in evaluation.fragment.constants],
    }
    save_file(spans, inputs_file)
    ops_file.write_text(json.dumps(substitute(description, _encode)), encoding="utf-8")


def _load_inputs(entries: list[dict[str, Any]], file: Path) -> list[torch.Tensor]:
    spans = load_file(file)
    devices = {entry["storage"]: entry["device"] for entry in entries}
    storages = {name: spans[name].to(device, copy=True) for name, device in devices.items()}
    return [storages[e["storage"]].as_strided(e["shape"], e["strides"], e["offset"]) for e in entries]


def load_ops(ops_file: Path, inputs_file: Path) -> StoredOps:
    description = json.loads(ops_file.read_text(encoding="utf-8"), object_hook=_decode)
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
    inputs = _load_inputs(description["inputs"], inputs_file)
    for position in description.get("differentiated", []):
        inputs[position].requires_grad_()
    strides, constants = (description.get(key, []) for key in ("output_strides", "constants"))
    return StoredOps(fragment, inputs, strides, description["second_opinion"], constants)
