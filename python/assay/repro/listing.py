"""The Python of a reproducer. The search runs these same lines, so it judges what gets written."""

import linecache
import zlib
from dataclasses import dataclass
from typing import Any

import torch

from assay.repro.program import Program
from assay.repro.source import definitions_of, statements_of

SEED = "(torch.arange(y.numel()) % 13 - 3).view(y.shape).to(y) / 64"
_DIFFERENTIATING = [
    "roots, leaves = ([t for t in group if t.requires_grad] for group in (results, inputs))",
    f"seeds = [{SEED} for y in roots]",
    "results += [*inputs, *torch.autograd.grad(roots, leaves, seeds, materialize_grads=True)]",
]


def seed_for(y: torch.Tensor) -> torch.Tensor:
    """As `SEED` makes it."""
    return (torch.arange(y.numel()) % 13 - 3).view(y.shape).to(y) / 64


@dataclass
class Listing:
    """As `Listing` in app/repro/draft.h."""

    statements: list[str]
    program: list[str]
    step: list[str]  # `results` are the outputs, the inputs as they are left, and the gradients
    device: str
    calls_model: bool
    shipping: list[str]  # `def shipped(...)`, where the weights are built into the compiled program

    def functions(self) -> dict[str, Any]:
        """A namespace with `program`, `step(function, inputs)` and perhaps `shipped`."""
        step = ["def step(function, inputs):", *(f"    {line}" for line in (*self.step, "return results"))]
        namespace: dict[str, Any] = {"__name__": "__main__"}
        text = "\n".join(["import math, operator, torch", *self.program, *self.shipping, *step])
        file = f"repro_{zlib.crc32(text.encode()):x}.py"
        linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file  # Triton reads source
        exec(compile(text, file, "exec"), namespace)
        return namespace


def _shipping(program: Program, parameters: list[str], compiled: str) -> list[str]:
    """The program as a module that holds its weights, which is compiled when it is first called."""
    ids = program.fragment.inputs
    weights = [name for id, name in zip(ids, parameters, strict=True) if id in program.weights]
    given = [name for name in parameters if name not in weights]
    operands = (f"self.{name}" if name in weights else name for name in parameters)
    return [
        "",
        "class Holder(torch.nn.Module):",
        f"    def forward({', '.join(['self', *given])}):",
        f"        return program({', '.join(operands)})",
        "",
        "@torch.no_grad()",
        f"def shipped({', '.join([*parameters, 'built=[]'])}):",
        f"    holder, given = Holder(), ({', '.join(given)}{',' * (len(given) == 1)})",
        "    if not built:",
        *(f"        holder.{name} = torch.nn.Parameter({name}, requires_grad=False)" for name in weights),
        *["        holder.module = module"] * bool(program.build_model),
        f"        built.append({compiled})",
        "    return built[0](*given)",
    ]


def listing_of(program: Program, *, differentiates: bool, compiled: str = "") -> Listing:
    """`compiled` is from `shipping_text`, for a form that builds the weights in."""
    parameters, statements, returned = statements_of(program)
    calls_model = bool(program.build_model)
    if program.returns_tree:
        returned = f"[y for y in torch.utils._pytree.tree_leaves({returned}) if torch.is_tensor(y)]"
    body = [f"    {line}" for line in (*statements, f"return {returned}")]
    step, contexts = ["torch.manual_seed(0)"] * program.draws, []
    if calls_model:
        step.append("inputs = [*inputs, *module.parameters(), *module.buffers()]")
        contexts += [] if differentiates else ["torch.no_grad()"]
    if program.autocast:
        contexts.append(f"torch.autocast({program.device!r}, {program.autocast})")
    arguments = f"inputs[:{len(parameters)}]" if calls_model else "inputs"
    call = f"results = [*function(*{arguments}){'' if differentiates else ', *inputs'}]"
    step += [f"with {', '.join(contexts)}:", f"    {call}"] if contexts else [call]
    step += _DIFFERENTIATING * differentiates
    step = program.symptom.step(step) if program.symptom else step
    definition = [*definitions_of(program), f"def program({', '.join(parameters)}):", *body]
    shipping = _shipping(program, parameters, compiled) if compiled else []
    return Listing(statements, definition, step, program.device, calls_model, shipping)
