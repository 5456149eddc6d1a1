"""The LLM suite: any causal language model of transformers, by model type, hub id or folder."""

import os
from functools import partial

import torch

from assay.errors import BadRequest
from assay.models.llm import configs, shrinking, steps, weights
from assay.models.losses import models_own
from assay.models.recipe import Recipe, Request

# Or some layers download kernels from the hub and run them. Older releases read this as they are imported.
os.environ.setdefault("USE_HUB_KERNELS", "NO")

_BATCH = 2
_WINDOW = {"small": 16, "wide": 64, "full": 64}
_MODES_WITH_CUDAGRAPHS = ("reduce-overhead", "max-autotune")


def names(torchbench_dir: str) -> list[str]:
    return configs.model_types()


def problem_with(name: str) -> str:
    try:
        configs.config_of(name)
    except BadRequest as error:
        return str(error)
    return ""


def recipe(request: Request) -> Recipe:
    name = request.model_file or request.model
    size = request.size or ("full" if configs.is_checkpoint(name) else "wide")
    lengths, original = steps.Lengths(_WINDOW[size]), configs.config_of(name)
    config = shrinking.fitted(original, size, lengths.window, weights.count_parameters)
    notes = []
    if size == "full" and config is not original:
        notes.append(
            f"Its attention window is cut to {lengths.window} tokens, so that it slides in the step."
        )

    is_pretrained = configs.is_checkpoint(name) and size == "full" and request.weights == "pretrained"
    if is_pretrained and (why := weights.why_unavailable(name)):
        notes.append(f"Pretrained weights are unavailable ({why}): using random ones.")
        is_pretrained = False
    build = partial(weights.pretrained, name) if is_pretrained else weights.random

    inputs, drive = steps.text, steps.take_loss if request.training else steps.score
    if not request.training:
        if request.export_mode or not steps.cache_argument(weights.outline(config)):
            why = "An exported program" if request.export_mode else "This model"
            notes.append(f"{why} takes no static cache, so the step is one forward pass with no decoding.")
        else:
            for_cudagraphs = request.cudagraphs or request.compile_mode in _MODES_WITH_CUDAGRAPHS
            inputs, drive = steps.conversations, partial(steps.decode, for_cudagraphs=for_cudagraphs)
    return Recipe(
        partial(build, config, request.stored_dtype or torch.float32, request.device),
        partial(inputs, config.get_text_config(decoder=True).vocab_size, lengths),
        models_own,
        _BATCH,
        placed_weights="pretrained" if is_pretrained else "random",
        drive=drive,
        notes=tuple(notes),
    )
