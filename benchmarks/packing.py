"""Samples a CPU second in the compiled ops sweep, beside one plain torch.compile for each sample.

Assay compiles each sample and runs all four checks on it. The plain side only compiles and calls it. Each
side has a process and an empty kernel cache of its own, and is warmed up on another op first.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable

OPS = (
    "atan2,cumsum,flip,index_select,lerp,log_softmax,nn.functional.avg_pool2d,nn.functional.layer_norm,"
    "nn.functional.pad.reflect,sigmoid,var,where"
)


def cpu_seconds() -> float:
    """With the compilers that this process has run."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def request_for(op: str, effort: int, options: argparse.Namespace) -> dict[str, object]:
    key = {"suite": "ops", "model": op, "dtype": "float32", "mode": options.mode, "device": options.device}
    return {"key": key, "settings": {"effort": effort}}


def with_assay(op: str, effort: int, options: argparse.Namespace) -> int:
    from assay.worker.case import run_case

    result = run_case(request_for(op, effort, options), lambda phase: None)
    print(f"{op}: {result['status']}", file=sys.stderr)
    return int(result.get("counters", {}).get("samples", 0))


def plainly(op: str, effort: int, options: argparse.Namespace) -> int:
    import torch

    from assay._native import CaseRequest
    from assay.audit.step import Step
    from assay.models.ops.samples import OpSamples

    request = CaseRequest.from_json(json.dumps(request_for(op, effort, options)))
    samples = OpSamples(request.key)
    for number in range(effort):
        step = Step.of(samples(0, number).subject, request)
        torch.compiler.reset()
        step.run(step.prepare(), lambda function, instance: torch.compile(function))
    return effort


SIDES: dict[str, Callable[[str, int, argparse.Namespace], int]] = {"plain": plainly, "assay": with_assay}


def measure(options: argparse.Namespace) -> None:
    side = SIDES[options.side]
    side("exp", 2, options)
    for op in options.ops.split(","):
        before = cpu_seconds()
        samples = side(op, options.effort, options)
        print(json.dumps([op, samples, cpu_seconds() - before]), flush=True)


def in_own_process(side: str) -> list[tuple[str, int, float]]:
    with tempfile.TemporaryDirectory() as cache:
        variables = {"TORCHINDUCTOR_CACHE_DIR": cache, "TRITON_CACHE_DIR": cache}
        variables |= {"TORCHINDUCTOR_COMPILE_THREADS": "1", "OMP_NUM_THREADS": "1"}
        variables |= {"SYMPY_CACHE_SIZE": "none"} if side == "assay" else {}  # as in every worker
        command = [sys.executable, *sys.argv, "--side", side]
        printed = subprocess.check_output(command, env=os.environ | variables, text=True)
    return [tuple(json.loads(line)) for line in printed.splitlines() if line.startswith("[")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-d", "--device", default="cpu")
    parser.add_argument("--ops", default=OPS, help="OpInfo's names, with commas")
    parser.add_argument("--effort", type=int, default=64, help="samples of each op")
    parser.add_argument("--mode", choices=["inference", "training"], default="inference")
    parser.add_argument("--side", choices=SIDES, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.side:
        return measure(options)
    plain, assay = map(in_own_process, SIDES)
    for rows in (plain, assay):
        rows.append(("all", sum(row[1] for row in rows), sum(row[2] for row in rows)))
    print(f"{'samples a CPU second':<28}{'plain':>7}{'assay':>7}{'ratio':>7}")
    for (op, count, seconds), (_, audited, spent) in zip(plain, assay, strict=True):
        rates = count / seconds, audited / spent
        print(f"{op:<28}{rates[0]:>7.2f}{rates[1]:>7.2f}{rates[1] / rates[0]:>7.1f}")


if __name__ == "__main__":
    main()
