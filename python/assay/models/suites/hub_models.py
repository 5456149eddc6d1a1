"""The HuggingFace suite's pretrained entries, and their shapes for when the weights are random."""

from typing import Any

from assay.models.suites.text_models import Architecture, sized


def _decoder(
    class_name: str, *sizes: int, groups: int, words: int, theta: float, **rest: Any
) -> Architecture:
    return sized(class_name, *sizes, num_key_value_heads=groups, vocab_size=words, rope_theta=theta, **rest)


_TIED: dict[str, Any] = {"tie_word_embeddings": True}
_GEMMA3: dict[str, Any] = {"theta": 1e6, "head_dim": 256}

PRETRAINED = {
    "meta-llama/Llama-3.2-1B": _decoder(
        "LlamaForCausalLM", 2048, 16, 32, 8192, groups=8, words=128256, theta=5e5, rms_norm_eps=1e-5, **_TIED
    ),
    "mistralai/Mistral-7B-Instruct-v0.3": _decoder(
        "MistralForCausalLM", 4096, 32, 32, 14336, groups=8, words=32768, theta=1e6, sliding_window=None
    ),
    "Qwen/Qwen2.5-0.5B-Instruct": _decoder(
        "Qwen2ForCausalLM", 896, 24, 14, 4864, groups=2, words=151936, theta=1e6, **_TIED
    ),
    "Qwen/Qwen3-0.6B": _decoder(
        "Qwen3ForCausalLM", 1024, 28, 16, 3072, groups=8, words=151936, theta=1e6, head_dim=128, **_TIED
    ),
    "Qwen/Qwen3.5-0.8B": _decoder(
        "Qwen3_5ForCausalLM",
        1024,
        24,
        8,
        3584,
        groups=2,
        words=248320,
        theta=1e7,
        linear_num_value_heads=16,
        **_TIED,
    ),
    "google/gemma-2-2b": Architecture("Gemma2ForCausalLM"),
    "google/gemma-3-1b-it": _decoder(
        "Gemma3ForCausalLM", 1152, 26, 4, 6912, groups=1, words=262144, sliding_window=512, **_GEMMA3
    ),
    "google/gemma-3-4b-it": _decoder(
        "Gemma3ForCausalLM", 2560, 34, 8, 10240, groups=4, words=262208, sliding_window=1024, **_GEMMA3
    ),
    "openai/gpt-oss-20b": Architecture(
        "GptOssForCausalLM", {"num_hidden_layers": 24, "num_local_experts": 32}
    ),
    "openai/whisper-tiny": Architecture("WhisperForConditionalGeneration"),
}
