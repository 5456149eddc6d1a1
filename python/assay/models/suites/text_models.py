"""Models of the transformers library, for the HuggingFace and TorchBench suites.

Configs that upstream downloads are written out here as their differences from the class's defaults, so
that a model is the same with and without a network.
"""

from dataclasses import dataclass, field
from typing import Any

import torch

from assay.models.draws import Draws
from assay.models.recipe import library


@dataclass(frozen=True)
class Architecture:
    class_name: str
    changes: dict[str, Any] = field(default_factory=dict)

    def model_class(self) -> Any:
        return getattr(library("transformers"), self.class_name)

    def config(self) -> Any:
        config = self.model_class().config_class(**self.changes)
        config.use_cache = False
        return config

    def build(self) -> torch.nn.Module:
        module: torch.nn.Module = self.model_class()(self.config())
        return module


def sized(class_name: str, width: int, layers: int, heads: int, inner: int, **changes: Any) -> Architecture:
    sizes = {"num_hidden_layers": layers, "num_attention_heads": heads, "intermediate_size": inner}
    return Architecture(class_name, {"hidden_size": width, **sizes, **changes})


def encoder_decoder(class_name: str, width: int, layers: int, heads: int, **changes: Any) -> Architecture:
    sizes = {"layers": layers, "attention_heads": heads, "ffn_dim": 4 * width}
    both = {f"{half}_{key}": value for half in ("encoder", "decoder") for key, value in sizes.items()}
    return Architecture(class_name, {"d_model": width, **both, **changes})


def t5(width: int, layers: int, heads: int) -> Architecture:
    sizes = {"d_model": width, "d_ff": 4 * width, "num_layers": layers, "num_heads": heads}
    return Architecture("T5ForConditionalGeneration", {**sizes, "decoder_start_token_id": 0})


_ROBERTA_LIKE = {"type_vocab_size": 1, "layer_norm_eps": 1e-5}
LONGFORMER_BASE = Architecture(
    "LongformerForMaskedLM", {"vocab_size": 50265, "max_position_embeddings": 4098, **_ROBERTA_LIKE}
)
XLM_ROBERTA_BASE = Architecture(
    "XLMRobertaForMaskedLM", {"vocab_size": 250002, "max_position_embeddings": 514, **_ROBERTA_LIKE}
)
BIG_BIRD = Architecture("BigBirdForMaskedLM", {"attention_type": "block_sparse"})
REFORMER = Architecture("ReformerForMaskedLM", {"num_buckets": 128})
T5_SMALL = t5(512, 6, 8)


def spectrogram(draws: Draws, batch: int) -> torch.Tensor:
    """Whisper's input: thirty seconds of 80 mel bins."""
    return draws.normal((batch, 80, 3000))
