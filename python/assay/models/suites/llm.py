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
_SHORT, _LONG = steps.Lengths(window=16), steps.Lengths(window=64)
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
    original = configs.config_of(name)
    text = original.get_text_config(decoder=True)
    has_few_positions = 0 < (getattr(text, "max_position_embeddings", 0) or 0) < 2 * _LONG.window
    lengths = _SHORT if size == "small" or has_few_positions else _LONG
    notes = []
    if size == "full":
        config = shrinking.with_window(original, lengths.window)
        if config is not original:
            notes.append(f"Its attention window is cut to {lengths.window} tokens, so that it slides.")
    else:
        config = shrinking.shrunk(configs.text_part(original), size, lengths.window, weights.count_parameters)

    is_pretrained = configs.is_checkpoint(name) and size == "full" and request.weights == "pretrained"
    if is_pretrained and (why := weights.why_unavailable(name)):
        notes.append(f"Pretrained weights are unavailable ({why}): using random ones.")
        is_pretrained = False
    build = partial(weights.pretrained, name) if is_pretrained else weights.random

    takes_cache = bool(steps.cache_argument(weights.outline(config)))
    if request.training:
        inputs, drive = steps.text, steps.take_loss
    elif takes_cache and not request.export_mode:
        for_cudagraphs = request.cudagraphs or request.compile_mode in _MODES_WITH_CUDAGRAPHS
        inputs, drive = steps.conversations, partial(steps.decode, for_cudagraphs=for_cudagraphs)
    else:
        inputs, drive = steps.text, steps.score
        what = "An exported program" if takes_cache else "This model"
        notes.append(f"{what} takes no static cache, so the step is one forward pass with no decoding.")
    return Recipe(
        partial(build, config, request.stored_dtype or torch.float32, request.device),
        partial(inputs, config.get_text_config(decoder=True).vocab_size, lengths),
        models_own,
        _BATCH,
        placed_weights="pretrained" if is_pretrained else "random",
        drive=drive,
        notes=tuple(notes),
    )
