"""Models from the user's clone of pytorch/benchmark. They bring their own weights and inputs."""

import functools
import importlib
import sys
from pathlib import Path
from typing import Any

from assay.adapter.numerics import seed_libraries
from assay.errors import BadRequest
from assay.models.draws import Draws
from assay.models.losses import mean_of_all
from assay.models.placement import as_arguments
from assay.models.recipe import Inputs, Recipe, Request

_SEED = 1337


def packages(torchbench_dir: str) -> dict[str, str]:
    """The Python package of each model."""
    if not torchbench_dir:
        return {}
    root = Path(torchbench_dir, "torchbenchmark")
    if not (root / "models").is_dir():
        raise BadRequest(f"not a TorchBench checkout: {torchbench_dir} has no torchbenchmark/models")
    return {
        file.parent.name: f"torchbenchmark.{group}.{file.parent.name}"
        for group in ("canary_models", "models")
        for file in (root / group).glob("*/__init__.py")
    }


def recipe(name: str, request: Request, usual_batch: int) -> Recipe:
    if request.torchbench_dir not in sys.path:
        sys.path.insert(0, request.torchbench_dir)
    benchmark = importlib.import_module(packages(request.torchbench_dir)[name]).Model
    fixed = not getattr(benchmark, "ALLOW_CUSTOMIZE_BSIZE", True)
    own_batch = getattr(benchmark, "DEFAULT_TRAIN_BSIZE" if request.training else "DEFAULT_EVAL_BSIZE", None)
    batch_size = (own_batch or 1) if fixed else request.batch_size or usual_batch

    @functools.cache
    def construct(batch: int) -> Any:
        seed_libraries(_SEED)
        test = "train" if request.training else "eval"
        return benchmark(test=test, device=request.device, batch_size=None if fixed else batch).get_module()

    def inputs(draws: Draws, batch: int) -> Inputs:
        return as_arguments(construct(batch)[1])

    return Recipe(
        build=lambda: construct(batch_size)[0],
        inputs=inputs,
        loss=mean_of_all,
        batch_size=batch_size,
        trains_in_eval_mode=True,
        fixed_batch=fixed,
        own_weights=True,
        notes=("The TorchBench checkout supplies the weights, and the same inputs for every seed.",),
    )
