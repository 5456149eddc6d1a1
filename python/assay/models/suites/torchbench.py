"""TorchBench: the models that torchvision, timm and transformers can build, and the rest from a checkout."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import torch

from assay.errors import BadRequest
from assay.models import downloads, random_weights
from assay.models.draws import Draws
from assay.models.losses import mean_of_all
from assay.models.recipe import Inputs, Recipe, Request, library, spelling
from assay.models.suites import checkout, text_models, timm
from assay.models.suites.text_models import Architecture, encoder_decoder, sized, t5

_BATCH = 4
_TORCHVISION = [
    *("alexnet", "densenet121", "mnasnet1_0", "mobilenet_v2", "mobilenet_v3_large", "resnet18", "resnet50"),
    *("resnet152", "resnext50_32x4d", "shufflenet_v2_x1_0", "squeezenet1_1", "vgg16"),
]
# The name in timm, and whether TorchBench uses its pretrained weights.
_TIMM = {
    "timm_efficientnet": ("efficientnet_b0", True),
    "timm_nfnet": ("dm_nfnet_f0", True),
    "timm_regnet": ("regnety_120", True),
    "timm_resnest": ("resnest14d", True),
    "timm_vision_transformer": ("vit_small_patch16_224", True),
    "timm_vision_transformer_large": ("vit_giant_patch14_224", False),
    "timm_vovnet": ("vovnet39a", False),
}
# With the sequence lengths for training and inference.
_TEXT = {
    "hf_Albert": (sized("AlbertForMaskedLM", 768, 12, 12, 3072), 512, 512),
    "hf_Bart": (encoder_decoder("BartForConditionalGeneration", 768, 6, 12), 512, 512),
    "hf_Bert": (Architecture("BertForMaskedLM"), 512, 512),
    "hf_Bert_large": (sized("BertForMaskedLM", 1024, 24, 16, 3072), 512, 512),
    "hf_BigBird": (text_models.BIG_BIRD, 1024, 4096),
    "hf_DistilBert": (Architecture("DistilBertForMaskedLM"), 512, 512),
    "hf_GPT2": (Architecture("GPT2LMHeadModel"), 512, 1024),
    "hf_GPT2_large": (
        Architecture("GPT2LMHeadModel", {"n_embd": 1280, "n_layer": 36, "n_head": 20}),
        512,
        1024,
    ),
    "hf_Longformer": (text_models.LONGFORMER_BASE, 1024, 4096),
    "hf_Reformer": (text_models.REFORMER, 4096, 4096),
    "hf_Roberta_base": (text_models.XLM_ROBERTA_BASE, 512, 512),
    "hf_T5": (text_models.T5_SMALL, 1024, 2048),
    "hf_T5_base": (t5(768, 12, 12), 1024, 2048),
    "hf_T5_large": (t5(1024, 24, 16), 512, 512),
    "llama_v2_7b_16h": (Architecture("LlamaForCausalLM", {"num_hidden_layers": 16}), 128, 512),
    "moondream": (Architecture("PhiForCausalLM"), 512, 512),
}
_SPEECH = {
    "hf_Whisper": Architecture("WhisperForAudioClassification"),
    "hf_distil_whisper": encoder_decoder("WhisperForAudioClassification", 1024, 24, 16),
}
_GROUP_NORM_RESNET = "functorch_dp_cifar10"
_BUILT_IN = [*_TORCHVISION, *_TIMM, *_TEXT, *_SPEECH, _GROUP_NORM_RESNET]


def names(torchbench_dir: str) -> list[str]:
    return [*_BUILT_IN, *checkout.packages(torchbench_dir)]


def recipe(request: Request) -> Recipe:
    try:
        name = spelling(request.model, names(request.torchbench_dir), "TorchBench model")
    except BadRequest as error:
        raise error if request.torchbench_dir else BadRequest(f"{error} (no checkout was named)") from None
    if name in _TORCHVISION:
        return _torchvision(name)
    if name in _TIMM:
        return _timm(*_TIMM[name], request)
    if name in _TEXT:
        architecture, training_length, inference_length = _TEXT[name]
        length = training_length if request.training else inference_length
        return _recipe(architecture.build, functools.partial(_tokens, architecture, length, request.training))
    if name in _SPEECH:
        return _recipe(_SPEECH[name].build, lambda draws, n: ((text_models.spectrogram(draws, n),), {}))
    if name == _GROUP_NORM_RESNET:
        options = {"num_classes": 10, "norm_layer": functools.partial(torch.nn.GroupNorm, 32)}
        return _recipe(lambda: library("torchvision").models.resnet18(**options), _images(3, 32, 32))
    return checkout.recipe(name, request, _BATCH)


def _recipe(build: Callable[[], Any], inputs: Callable[[Draws, int], Inputs]) -> Recipe:
    return Recipe(build, inputs, mean_of_all, _BATCH, trains_in_eval_mode=True)


def _images(*size: int) -> Callable[[Draws, int], Inputs]:
    return lambda draws, batch: ((draws.normal((batch, *size)),), {})


def _torchvision(name: str) -> Recipe:
    models = library("torchvision").models
    weights = models.get_model_weights(name).IMAGENET1K_V1

    def pretrained() -> torch.nn.Module:
        downloads.require_url(weights.url)
        return random_weights.build(
            lambda: models.get_model(name, weights=weights, progress=False), wake=False
        )

    plain = _recipe(lambda: models.get_model(name), _images(3, 224, 224))
    return dataclasses.replace(plain, pretrained=pretrained)


def _timm(name: str, pretrained: bool, request: Request) -> Recipe:
    base = timm.recipe(dataclasses.replace(request, model=name))
    plain = _recipe(base.build, _images(*library("timm").models.get_pretrained_cfg(name).input_size))
    return dataclasses.replace(plain, pretrained=base.pretrained if pretrained else None)


def _tokens(architecture: Architecture, length: int, training: bool, draws: Draws, batch: int) -> Inputs:
    config = architecture.config()
    inputs = {"input_ids": draws.integers((batch, length), config.vocab_size)}
    if training:
        inputs["labels"] = draws.integers((batch, length), config.vocab_size)
    elif config.is_encoder_decoder:
        inputs["decoder_input_ids"] = inputs["input_ids"]
    return (), inputs
