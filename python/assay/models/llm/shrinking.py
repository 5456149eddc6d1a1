"""Makes any config smaller, by the names that config classes have in common."""

import copy
import re
from collections.abc import Callable, Iterator
from typing import Any

from assay.errors import BadRequest

Values = dict[str, Any]

_LAYERS = r"num_hidden_layers|n_layers?|num_layers"
_LAYER_INDICES = r".*(_idxs|_indices|layer_ids|only_layers|moe_layers|index_layers)"
_EXPERTS = r"(moe_)?num_(local_)?experts|n_routed_experts"
_CHOSEN_EXPERTS = r"num_experts_per_tok(en)?|moe_k|moe_topk|top_k_experts"
_WINDOWS = r"sliding_window(_size)?|attention_chunk_size|(attention_)?window_size"
_SCAN_CHUNKS = r"(mamba_)?chunk_size"
_MOST_LAYERS = 4
_MOST_PARAMETERS = 300_000_000

# The first match holds. Heads times their size give the width, and twice that in a state-space layer.
_SMALL = {
    r"hidden_size|n_embd|d_model|word_embed_proj_dim|embedding_dim|lru_width": 128,
    r"mamba_d_ssm|attention_hidden_size": 256,
    r"(moe|shared|expert).*(intermediate|ffn_hidden)_size": 64,
    r".*intermediate_size.*|n_inner|dff|ffn_dim|ffn_hidden_size": 256,
    r"qk_[nr]ope_head_dim|v_head_dim|rotary_dim|.*state_size|mamba_d_state|time_step_rank|mamba_dt_rank": 16,
    r".*head_?dim|mamba_d_head|kv_channels|query_pre_attn_scalar|.*lora_rank|hidden_size_per_layer_input": 32,
    r"mamba_(n|num)_heads|n_mamba_heads": 8,
    r"linear_num_key_heads|(mamba_)?n_groups": 2,
    r".*attention_heads|.*n_heads?|.*num_(value_|key_value_|kv_)?heads": 4,
}


def with_window(config: Any, window: int) -> Any:
    """The same object, unless it has an attention window longer than that."""
    return _edited(config, lambda values: _cap(values, _WINDOWS, window))


def shrunk(config: Any, size: str, window: int, count: Callable[[Any], int]) -> Any:
    """With windows and scan chunks short enough for a step to cross. `count` gives a config's parameters."""

    def attempt(layers: int, experts: int, words: int) -> Any:
        def edit(values: Values) -> None:
            _cap(values, _WINDOWS, window)
            _cap(values, _SCAN_CHUNKS, window // 2)
            _keep_layers(values, layers)
            _keep_experts(values, experts)
            _keep_words(values, words)
            if size == "small":
                for part in (values, *(values.get("per_layer_config") or {}).values()):
                    _narrow(part)

        return _edited(config, edit)

    if size == "small":
        return attempt(2, 8, 512)
    for limits in ((2, 16, 16384), (2, 8, 8192), (2, 4, 4096), (1, 4, 4096)):
        if count(smaller := attempt(*limits)) <= _MOST_PARAMETERS:
            break
    return smaller


def _edited(config: Any, edit: Callable[[Values], None]) -> Any:
    before = config.to_dict()
    values = copy.deepcopy(before)
    for part in (values, *(values[name] for name in config.sub_configs if values.get(name))):
        edit(part)
    try:
        return config if values == before else type(config)(**values)
    except Exception as error:
        why = " ".join(str(error).split())
        raise BadRequest(f"this {config.model_type} cannot be shrunk, so give --size full: {why}") from error


def _keys(values: Values, pattern: str, kind: type = int) -> Iterator[str]:
    return (key for key, value in list(values.items()) if type(value) is kind and re.fullmatch(pattern, key))


def _cap(values: Values, pattern: str, most: int) -> None:
    for key in _keys(values, pattern):
        values[key] = min(values[key], most)


def _keep_layers(values: Values, fewest: int) -> None:
    """The first layer of each kind, and then the earliest others."""
    counts = list(_keys(values, _LAYERS))
    total = values[counts[0]] if counts else len(values.get("layers_block_type") or ())
    indices = list(_keys(values, _LAYER_INDICES, list))
    lists = [key for key in _keys(values, ".*", list) if len(values[key]) == total and key not in indices]
    dense = list(_keys(values, "first_k_dense_replace|num_dense_layers|moe_layer_start_index"))
    own = {int(layer): changes for layer, changes in (values.get("per_layer_config") or {}).items()}
    fewest = max(fewest, len(values.get("block_types") or ()))  # a pattern that repeats
    first_of_kind: dict[str, int] = {}
    for layer in range(total):
        kind = [values[key][layer] for key in lists] + [layer in values[key] for key in indices]
        first_of_kind.setdefault(repr([kind, [layer < values[key] for key in dense], own.get(layer)]), layer)
    kinds = list(first_of_kind.values())[:_MOST_LAYERS]
    kept = sorted([*kinds, *(n for n in range(total) if n not in kinds)][: max(fewest, len(kinds))])
    values |= dict.fromkeys(counts, len(kept))
    values |= {key: [values[key][layer] for layer in kept] for key in lists}
    values |= {key: [kept.index(layer) for layer in values[key] if layer in kept] for key in indices}
    values |= {key: sum(layer < values[key] for layer in kept) for key in dense}
    if own:
        values["per_layer_config"] = {n: own[layer] for n, layer in enumerate(kept) if layer in own}
    _cap(values, r".*_layer_period", len(kept))
    _cap(values, r".*_layer_offset|moe_layer_end_index", len(kept) - 1)
    _cap(values, r"num_kv_shared_layers", 0)


def _keep_experts(values: Values, most: int) -> None:
    """A token still chooses, among the experts and among their groups."""
    if any(values[key] > most for key in _keys(values, _EXPERTS)):
        _cap(values, _EXPERTS, most)
        _cap(values, _CHOSEN_EXPERTS, max(2, most // 4))
        _cap(values, "n_group|num_expert_group", 2)
        _cap(values, "topk_group", 1)


def _keep_words(values: Values, about: int) -> None:
    for key in _keys(values, "vocab_size.*"):
        values[key] = min(values[key], about + values[key] % 128)  # an odd size stays odd
    if words := values.get("vocab_size"):
        _cap(values, ".*_token_id", words - 1)
        for key in _keys(values, ".*_token_id", list):
            values[key] = [min(token, words - 1) for token in values[key]]


def _narrow(values: Values) -> None:
    before = dict(values)
    for key in _keys(values, ".*"):
        small = next((size for pattern, size in _SMALL.items() if re.fullmatch(pattern, key)), 0)
        if small and values[key] > 1:
            values[key] = small
    for key in _keys(values, "num_key_value_heads|num_kv_heads"):
        if 1 < before[key] < before.get("num_attention_heads", 0):
            values[key] = 2
    if before.get("qk_rope_head_dim") and before["qk_rope_head_dim"] == before.get("head_dim"):
        values["head_dim"] = values["qk_rope_head_dim"]  # latent attention rotates only that part of a head
    if "expand" in values and "num_heads" in values:  # they are those of a state-space layer
        values["num_heads"] = values["expand"] * values["hidden_size"] // values["head_dim"]
