"""Builds a suite's model once, and resets it before each execution."""

from functools import lru_cache

import torch

from assay.errors import BadRequest
from assay.ir.copying import Mover, map_tensors
from assay.models import calibration, quantization, random_weights
from assay.models.draws import Draws
from assay.models.placement import named_tensors, place_inputs, place_module
from assay.models.recipe import Inputs, Recipe, Request
from assay.subject import Instance, Subject

_CALIBRATION_BATCH = 2


def load(recipe: Recipe, request: Request) -> Subject:
    notes = list(recipe.notes)
    module, weights = _build(recipe, request, notes)
    if not recipe.placed_weights:
        place_module(module, request)
    if request.quantize:
        notes.append(quantization.quantize(module, request))
    pristine = _Snapshot(module, parameters=request.trains_in_place)
    batch_size = recipe.batch_size if recipe.fixed_batch else request.batch_size or recipe.batch_size
    if request.batch_size not in (0, batch_size):
        notes.append(f"The batch size was ignored: this model runs only at {batch_size}.")
    trains = request.train_mode or not recipe.trains_in_eval_mode
    train_state = request.training and trains and not request.eval_mode

    drawn = lru_cache(1)(lambda seed: inputs(recipe, request, seed, batch_size))

    def instance(seed: int) -> Instance:
        pristine.restore()
        module.zero_grad()
        module.train()  # drops what layers cache in eval mode, such as LeViT's attention biases
        module.train(train_state)
        return Instance(module, *map_tensors(Mover(always_copy=True), drawn(seed)))

    return Subject(instance, recipe.loss, weights, batch_size, notes, recipe.drive)


def inputs(recipe: Recipe, request: Request, seed: int, batch_size: int) -> Inputs:
    drawn = recipe.inputs(Draws(f"inputs {seed}"), batch_size)
    return place_inputs(drawn, request, always_copy=recipe.own_weights)


def _build(recipe: Recipe, request: Request, notes: list[str]) -> tuple[torch.nn.Module, str]:
    if recipe.own_weights or recipe.placed_weights:
        return recipe.build(), recipe.placed_weights
    if recipe.pretrained and request.weights == "pretrained":
        try:
            return recipe.pretrained(), "pretrained"
        except (BadRequest, MemoryError):
            raise
        except Exception as error:
            # Not the message, which may quote a proxy's address and password.
            notes.append(f"Pretrained weights are unavailable ({type(error).__name__}): using random ones.")
    module = random_weights.build(recipe.build, wake=True)
    draw = recipe.calibration_inputs or recipe.inputs
    calibration.calibrate(module, lambda: draw(Draws("calibration"), _CALIBRATION_BATCH))
    return module, "random"


class _Snapshot:
    """A module's state. Parameters are kept on the host, to spare device memory."""

    def __init__(self, module: torch.nn.Module, parameters: bool) -> None:
        self._buffers = [
            (part, name, buffer)
            for part in module.modules()
            for name, buffer in part.named_buffers(recurse=False)
        ]
        self._attributes = [(part, dict(vars(part))) for part in module.modules()]
        kept = (t for _, t in named_tensors(module) if not isinstance(t, torch.nn.Parameter))
        self._values = [(tensor, tensor.detach().clone()) for tensor in kept]
        if parameters:
            self._values += [(p, p.detach().to("cpu", copy=True)) for p in module.parameters()]

    def restore(self) -> None:
        for part, attributes in self._attributes:
            vars(part).clear()
            vars(part).update(attributes)
        for part, name, buffer in self._buffers:
            if getattr(part, name) is not buffer:
                setattr(part, name, buffer)
        # Unconditionally: batch norm updates its statistics without bumping their versions.
        with torch.no_grad():
            for tensor, values in self._values:
                if tensor.shape != values.shape:  # quantisation observers size themselves on first use
                    tensor.resize_(values.shape)
                tensor.copy_(values)
