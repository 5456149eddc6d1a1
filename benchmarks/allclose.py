"""What the usual test of a 16-bit kernel says of planted faults: allclose at 1e-2, in plain PyTorch.

    python benchmarks/allclose.py FAULT ...

Prints a line of JSON for each. The program runs with and without the fault, from the same seed, and is
compiled as its row says when the fault is the compiler's.
"""

import argparse
import csv
import importlib
import json
import shlex
import sys
import tempfile
from pathlib import Path

import torch
from torch._inductor import config
from torch.utils._pytree import tree_leaves

FOLDER = Path(__file__).resolve().parent.parent / "faults"
TOLERANCE = 1e-2


def compiled(module, inputs, flags, folder):
    """Follows the flags of `assay run` that rows use. Any other is an error."""
    parser = argparse.ArgumentParser(prog="the flags of a row")
    parser.add_argument("--freezing", action="store_true")
    parser.add_argument("--fullgraph", action="store_true")
    parser.add_argument("--export", choices=["aot_inductor"])
    parser.add_argument("-c", action="append", default=[], type=lambda option: option.split("="))
    asked = parser.parse_args(shlex.split(flags))
    options = {"freezing": asked.freezing, **{name: json.loads(value) for name, value in asked.c}}
    torch.compiler.reset()
    # The caches' keys know nothing of a planted fault.
    with config.patch(fx_graph_cache=False, **options):
        if not asked.export:
            return torch.compile(module, fullgraph=asked.fullgraph)(*inputs)
        program = torch.export.export(module, inputs)
        package = torch._inductor.aoti_compile_and_package(program, package_path=f"{folder}/model.pt2")
        return torch._inductor.aoti_load_package(package)(*inputs)


def results(row):
    """The outputs, the state and inputs after the step, and in training the gradients."""
    file, builder = row["model"].split(":")
    programs = importlib.import_module(Path(file).stem)
    torch.manual_seed(0)
    module, inputs = getattr(programs, builder)()
    inputs, training = tuple(tree_leaves(inputs)), row["mode"] == "training"
    with torch.set_grad_enabled(training), tempfile.TemporaryDirectory() as folder:
        output = module(*inputs) if row["side"] == "eager" else compiled(module, inputs, row["flags"], folder)
    outputs, gradients = tree_leaves(output), ()
    if training:
        # The gradients of a mean would be so small that the absolute tolerance hid every fault.
        torch.manual_seed(1)
        cotangents = [torch.randn_like(y) if y.dim() else torch.ones_like(y) for y in outputs]
        gradients = torch.autograd.grad(outputs, list(module.parameters()), cotangents)
    tensors = (*outputs, *module.buffers(), *inputs, *gradients)
    return torch.cat([tensor.detach().double().flatten() for tensor in tensors])


def main():
    sys.path.insert(0, str(FOLDER))
    from catalogue import FAULTS

    rows = {row["fault"]: row for row in csv.DictReader((FOLDER / "index.csv").read_text().splitlines())}
    for name in sys.argv[1:]:
        sound = results(rows[name])
        with FAULTS[name]():
            faulty = results(rows[name])
        if torch.equal(faulty, sound):
            sys.exit(f"{name} changes nothing")
        caught = not torch.allclose(faulty, sound, rtol=TOLERANCE, atol=TOLERANCE)
        largest = (faulty - sound).abs().max().item()
        print(json.dumps({"fault": name, "caught": caught, "largest_difference": largest}), flush=True)


if __name__ == "__main__":
    main()
