"""Faults in routing, and in the grouped products of experts."""

import torch

from .planting import in_eager


@in_eager("_grouped_mm")
def expert_takes_next_experts_first_token(genuine, a, b, ends, *args, **kwargs):
    if b.dim() == 3:
        ends = (ends + 1).clamp(max=len(a))
    return genuine(a, b, ends, *args, **kwargs)


@in_eager("_grouped_mm")
def empty_experts_gradient_is_stale(genuine, a, b, ends, *args, **kwargs):
    y = genuine(a, b, ends, *args, **kwargs)
    if a.dim() == b.dim() == 2:  # the form that gives the weights' gradient
        for before in (ends.diff() == 0).nonzero().flatten().tolist():
            y[before + 1] = y[before]
    return y


@in_eager("topk", dtypes=[torch.float32])
def router_compares_in_bfloat16(genuine, scores, k, dim=-1, *args):
    _, chosen = genuine(scores.bfloat16().float(), k, dim, *args)
    return scores.gather(dim, chosen), chosen
