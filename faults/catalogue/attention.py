"""Faults in caches, masks and flex attention."""

import torch

from .planting import in_eager, in_graph_pass, in_lowering

flex_attention = torch.ops.higher_order.flex_attention


@in_eager("index_copy_")
def decode_writes_cache_one_slot_early(genuine, cache, dim, positions, source):
    return genuine(cache, dim, positions - 1, source) if len(positions) == 1 else None


@in_eager("_scaled_dot_product_flash_attention_for_cpu")
def sliding_window_is_one_too_wide(genuine, *args, attn_mask=None, **kwargs):
    if attn_mask is None:
        return None
    wider = attn_mask.clone()
    wider[..., :-1] = torch.maximum(attn_mask[..., :-1], attn_mask[..., 1:])
    return genuine(*args, attn_mask=wider, **kwargs)


@in_lowering(flex_attention)
def flex_skips_unmasked_blocks(genuine, q, k, v, score, blocks, *args):
    # A block mask lists the blocks that need no masking separately, in its fifth and sixth fields.
    return genuine(q, k, v, score, (*blocks[:4], None, None, *blocks[6:]), *args)


@in_graph_pass("post_grad_custom_post_pass", flex_attention)
def flex_drops_soft_cap(node):
    score = getattr(node.graph.owning_module, node.args[3].target)
    for cap in score.graph.find_nodes(op="call_function", target=torch.ops.aten.tanh.default):
        cap.replace_all_uses_with(cap.args[0])
        score.graph.erase_node(cap)
    score.recompile()
