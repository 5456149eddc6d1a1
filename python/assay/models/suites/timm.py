"""Any timm model, with the input size of its data config."""

from collections.abc import Callable
from typing import Any

import torch

from assay.models import downloads, random_weights
from assay.models.draws import Draws
from assay.models.losses import mean_of_first
from assay.models.recipe import Inputs, Recipe, Request, library, spelling


def names(torchbench_dir: str) -> list[str]:
    timm = library("timm")
    return [*timm.list_models(), *timm.list_models(include_tags=True), *timm.models.get_deprecated_models()]


def recipe(request: Request) -> Recipe:
    timm = library("timm")
    name = spelling(request.model, names(""), "timm model")
    name = timm.models.get_deprecated_models().get(name) or name
    config = timm.models.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    size = config.input_size if request.training else config.test_input_size or config.input_size

    def create(**options: Any) -> torch.nn.Module:
        module: torch.nn.Module = timm.create_model(name, **options)
        return module

    def pretrained() -> torch.nn.Module:
        if config.hf_hub_id:
            files = filter(None, ["model.safetensors", "pytorch_model.bin", config.hf_hub_filename])
            downloads.require_hub_file(config.hf_hub_id, *files)
        else:
            downloads.require_url(config.url if isinstance(config.url, str) else config.url[0])
        return random_weights.build(lambda: create(drop_rate=0.0, pretrained=True), wake=False)

    return Recipe(
        build=lambda: create(drop_rate=0.0),
        pretrained=pretrained if config.has_weights else None,
        inputs=_pixels(size),
        calibration_inputs=_pixels(config.input_size),
        loss=mean_of_first,
        batch_size=8,
    )


def _pixels(size: tuple[int, ...]) -> Callable[[Draws, int], Inputs]:
    return lambda draws, batch: ((draws.pixels((batch, *size)),), {})
