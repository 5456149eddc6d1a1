"""How the widths of a published model differ from the defaults of its config class.

The defaults are often those of a family's largest member, one layer of which is too much to audit quickly.
Some leave a size unset, and cannot be built at all.
"""

from typing import Any


def _decoder(width: int, heads: int, groups: int, inner: int, **rest: Any) -> dict[str, Any]:
    sizes = {"num_attention_heads": heads, "num_key_value_heads": groups, "intermediate_size": inner}
    return {"hidden_size": width, **sizes, **rest}


def _rotary(theta: float, kind: str = "default", **rest: Any) -> dict[str, Any]:
    return {"rope_parameters": {"rope_type": kind, "rope_theta": theta, **rest}}


_LLAMA3_ROTARY = _rotary(
    5e5,
    "llama3",
    factor=32.0,
    low_freq_factor=1.0,
    high_freq_factor=4.0,
    original_max_position_embeddings=8192,
)

PUBLISHED: dict[str, dict[str, Any]] = {
    # Bamba-9B
    "bamba": {"attn_layer_indices": [9, 18, 27]},
    # DeepSeek-V2-Lite
    "deepseek_v2": _decoder(
        2048,
        16,
        16,
        10944,
        moe_intermediate_size=1408,
        num_experts_per_tok=6,
        q_lora_rank=None,
        first_k_dense_replace=1,
        num_hidden_layers=27,
    ),
    # Moonlight-16B-A3B
    "deepseek_v3": _decoder(
        2048,
        16,
        16,
        11264,
        moe_intermediate_size=1408,
        n_routed_experts=64,
        n_shared_experts=2,
        num_experts_per_tok=6,
        n_group=1,
        topk_group=1,
        q_lora_rank=None,
        first_k_dense_replace=1,
        num_hidden_layers=27,
    ),
    # Falcon-H1-0.5B
    "falcon_h1": _decoder(
        1024, 8, 2, 2048, head_dim=64, mamba_d_ssm=1536, mamba_n_heads=24, mamba_d_head=64, mamba_d_state=128
    ),
    # Gemma 3 1B
    "gemma3_text": _decoder(1152, 4, 1, 6912, sliding_window=512),
    # Pythia-1B
    "gpt_neox": {
        "hidden_size": 2048,
        "num_attention_heads": 8,
        "intermediate_size": 8192,
        "num_hidden_layers": 16,
    },
    # gpt-oss-20b
    "gpt_oss": {"num_hidden_layers": 24, "num_local_experts": 32},
    # LFM2-350M
    "lfm2": _decoder(1024, 16, 8, 6656, num_hidden_layers=16, full_attn_idxs=[2, 5, 8, 10, 12, 14]),
    # Llama 3.2 1B
    "llama": _decoder(
        2048,
        32,
        8,
        8192,
        num_hidden_layers=16,
        vocab_size=128256,
        max_position_embeddings=131072,
        tie_word_embeddings=True,
        **_LLAMA3_ROTARY,
    ),
    # Mamba-2 130M
    "mamba2": {"hidden_size": 768, "num_heads": 24, "n_groups": 1, "num_hidden_layers": 24},
    # Ministral-8B
    "ministral": {"head_dim": 128, "intermediate_size": 12288},
    # Minitron-8B
    "nemotron": _decoder(4096, 48, 8, 16384, head_dim=128),
    # Qwen3-0.6B
    "qwen3": _decoder(1024, 16, 8, 3072, num_hidden_layers=28, tie_word_embeddings=True, **_rotary(1e6)),
    # Qwen3-30B-A3B
    "qwen3_moe": {"head_dim": 128, "norm_topk_prob": True, "num_hidden_layers": 48, **_rotary(1e6)},
}
