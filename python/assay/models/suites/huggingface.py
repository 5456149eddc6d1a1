"""The HuggingFace suite: a transformers class with its default config, an alias, or a pretrained entry."""

import functools
from typing import Any

import torch

from assay.models import downloads
from assay.models.draws import Draws
from assay.models.losses import models_own
from assay.models.recipe import Inputs, Recipe, Request, library, spelling
from assay.models.suites import text_models
from assay.models.suites.hub_models import PRETRAINED
from assay.models.suites.text_models import Architecture

_ALIASES = {
    "AllenaiLongformerBase": text_models.LONGFORMER_BASE,
    "BigBird": text_models.BIG_BIRD,
    "CamemBert": Architecture(
        "CamembertForMaskedLM", {**text_models.XLM_ROBERTA_BASE.changes, "vocab_size": 32005}
    ),
    "DistillGPT2": Architecture("GPT2LMHeadModel", {"n_layer": 6}),
    "GoogleFnet": Architecture("FNetForMaskedLM"),
    "Reformer": text_models.REFORMER,
    "T5Small": text_models.T5_SMALL,
    "YituTechConvBert": Architecture("ConvBertForMaskedLM"),
    # transformers 5 dropped this class. TrOCR's decoder has the same layers.
    "Speech2Text2ForCausalLM": Architecture(
        "TrOCRForCausalLM",
        {
            "vocab_size": 10000,
            "d_model": 256,
            "decoder_layers": 6,
            "decoder_attention_heads": 4,
            "decoder_ffn_dim": 2048,
            "activation_function": "relu",
            "scale_embedding": True,
            "use_learned_position_embeddings": False,
            "layernorm_embedding": False,
        },
    ),
}
_TASKS = (
    *("ForCausalLM", "ForMaskedLM", "LMHeadModel", "ForConditionalGeneration"),
    *("ForQuestionAnswering", "ForSequenceClassification", "ForTokenClassification"),
)
# By the start of the name.
_SEQUENCE_LENGTHS = {
    4096: "Reformer",
    2048: "OPT",
    1024: "GPT2 Bart MBart PLBart T5 AllenaiLongformer BigBird",
    512: "Albert Bert Camem Deberta DistillGPT2 Electra GoogleFnet Layout MegatronBert Roberta XLNet Yitu",
    256: "TrOCR",
}
_PROMPT_LENGTH = 1000


def names(torchbench_dir: str) -> list[str]:
    classes = [n for n in dir(library("transformers")) if n.endswith(_TASKS) and not n.startswith("Auto")]
    return [*classes, *_ALIASES, *PRETRAINED]


def recipe(request: Request) -> Recipe:
    name = spelling(request.model, names(""), "HuggingFace model")
    if name in PRETRAINED:
        return _pretrained_recipe(name, request)
    needs_padding = name.startswith(("Roberta", "Marian")) or (name.startswith("GPT") and "Sequence" in name)
    architecture = _ALIASES.get(name) or Architecture(name, {"pad_token_id": 0} if needs_padding else {})
    inputs = functools.partial(_labelled_tokens, name, architecture)
    return Recipe(lambda: _with_late_dropout_off(architecture.build()), inputs, models_own, batch_size=1)


def _with_late_dropout_off(module: torch.nn.Module) -> torch.nn.Module:
    """As upstream does: only layers that read their rate from the config at run time lose dropout."""
    for key, value in list(vars(module.config).items()):
        if "drop" in key and isinstance(value, float):
            setattr(module.config, key, 1e-30)
    return module


def _labelled_tokens(name: str, architecture: Architecture, draws: Draws, batch: int) -> Inputs:
    config, task = architecture.config().get_text_config(), architecture.class_name
    length = next(
        (n for n, starts in _SEQUENCE_LENGTHS.items() if name.startswith(tuple(starts.split()))), 128
    )
    tokens = draws.integers((batch, length), 1 if name.startswith("Roberta") else config.vocab_size)
    if "Bart" in name:
        tokens[:, -1] = config.eos_token_id
    inputs = {"input_ids": tokens}
    if name.startswith(("T5", "MT5", "M2M100", "Blenderbot", "Pegasus")) and task.endswith("Generation"):
        inputs["decoder_input_ids"] = tokens
    if task.endswith("QuestionAnswering"):
        inputs["start_positions"] = draws.integers((batch,), length)
        inputs["end_positions"] = draws.integers((batch,), length)
    elif task.endswith("Classification"):
        shape = (batch, length) if "Token" in task else (batch,)
        inputs["labels"] = draws.integers(shape, max(1, config.num_labels - 1))
    else:
        inputs["labels"] = draws.integers((batch, length), config.vocab_size - task.endswith("Generation"))
    return (), inputs


def _pretrained_recipe(name: str, request: Request) -> Recipe:
    architecture = PRETRAINED[name]
    config = architecture.config()
    hears = hasattr(config, "num_mel_bins")

    def pretrained() -> torch.nn.Module:
        downloads.require_hub_file(name, "model.safetensors", "model.safetensors.index.json")
        loader = architecture.model_class() if hears else library("transformers").AutoModelForCausalLM
        module: Any = loader.from_pretrained(name, dtype=torch.float32)
        module.config.use_cache = module.config.get_text_config().use_cache = False
        return _with_late_dropout_off(module)

    def speech(draws: Draws, batch: int) -> Inputs:
        start = torch.full((batch, 1), config.decoder_start_token_id)
        return (), {"input_features": text_models.spectrogram(draws, batch), "decoder_input_ids": start}

    def prompt(draws: Draws, batch: int) -> Inputs:
        tokens = draws.integers((batch, _PROMPT_LENGTH), config.vocab_size)
        return (), {"input_ids": tokens, **({"labels": tokens} if request.training else {})}

    return Recipe(architecture.build, speech if hears else prompt, models_own, 1, pretrained)
