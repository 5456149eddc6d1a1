"""Fused attention, forward and backward, which has no fp64 kernel on an accelerator."""

import math
from typing import Any

import torch

from assay.audit.references.context import Context, NoReference, Reference

# The results that hold each kernel's random state, which are also the last tensors that its backward takes.
DRAWN_RESULTS = {
    "_scaled_dot_product_efficient_attention": (2, 3),
    "_scaled_dot_product_flash_attention": (6, 7),
    "_scaled_dot_product_cudnn_attention": (6, 7),
}
_FORWARDS = (
    *DRAWN_RESULTS,
    "_scaled_dot_product_flash_attention_for_cpu",
    "_scaled_dot_product_fused_attention_overrideable",
)


def _per_query_head(tensor: torch.Tensor, query: torch.Tensor) -> torch.Tensor:
    repeats = query.shape[-3] // tensor.shape[-3]
    return tensor if repeats == 1 else tensor.repeat_interleave(repeats, -3)


def _per_key_head(gradient: torch.Tensor, key: torch.Tensor) -> torch.Tensor:
    return gradient if gradient.shape == key.shape else gradient.unflatten(-3, (key.shape[-3], -1)).sum(-3)


def _scale(named: dict[str, Any]) -> float:
    scale: float | None = named["scale"]
    return 1 / math.sqrt(named["query"].shape[-1]) if scale is None else scale


def _probabilities(named: dict[str, Any]) -> torch.Tensor:
    query = named["query"]
    scores: torch.Tensor = (query @ _per_query_head(named["key"], query).mT).mul_(_scale(named))
    bias = named.get("attn_bias", named.get("attn_mask"))
    if bias is not None:
        scores = scores.masked_fill_(~bias, -math.inf) if bias.dtype == torch.bool else scores.add_(bias)
    if named["is_causal"]:
        scores.masked_fill_(scores.new_ones(scores.shape[-2:], dtype=torch.bool).triu_(1), -math.inf)
    # A query that may attend to nothing gives zeros.
    hidden = scores.amax(-1, keepdim=True) == -math.inf
    return scores.softmax(-1).masked_fill_(hidden, 0)


def _kept(named: dict[str, Any], context: Context, state: list[torch.Tensor]) -> torch.Tensor | None:
    """Dropout's factor for each probability.

    The kernels never store their mask, but their backward redraws it from the saved state. With equal
    probabilities and a block of the identity as the gradient, the value's gradient is a block of that mask.
    """
    rate = named["dropout_p"]
    if not rate:
        return None
    name = context.node.op.name.removesuffix("_backward")
    if name not in DRAWN_RESULTS or len(state) != 2 or not torch.cuda.is_available():
        raise NoReference(f"the dropout mask of {name} cannot be recovered")
    query, key, value = (
        torch.zeros(named[part].shape, dtype=context.dtype, device="cuda")
        for part in ("query", "key", "value")
    )
    if key.shape[-3] != query.shape[-3]:
        raise NoReference("the dropout mask of grouped-query attention cannot be recovered")
    forward, backward = (getattr(torch.ops.aten, name + suffix).default for suffix in ("", "_backward"))
    needs = {"attn_bias": None, "compute_log_sumexp": True} if "flash" not in name else {}
    with torch.random.fork_rng([torch.cuda.current_device()]):
        results = list(forward(query, key, value, **needs, dropout_p=rate))
    for index, drawn in zip(DRAWN_RESULTS[name], state, strict=True):
        results[index] = drawn.to(results[index].device)
    blocks = []
    for first in range(0, query.shape[-2], value.shape[-1]):
        gradient = torch.zeros_like(results[0])
        gradient[..., first:, :].diagonal(0, -2, -1).fill_(1)
        if "efficient" in name:
            rest = (None, *results[:4], rate, [True, True, True, False])
        elif "flash" in name:
            rest = (*results[:6], rate, False, *results[6:8])
        else:
            rest = (*results[:2], *results[6:8], None, *results[2:6], rate, False)
        blocks.append(backward(gradient, query, key, value, *rest)[2].mT != 0)
    mask = torch.cat(blocks, -2)[..., : query.shape[-2], :]
    return mask.to(named["query"].device, torch.float64).div_(1 - rate)


def _forward(named: dict[str, Any], context: Context) -> Any:
    weights, kept = _probabilities(named), _kept(named, context, context.draws)
    result = (weights if kept is None else weights.mul_(kept)) @ _per_query_head(
        named["value"], named["query"]
    )
    # The log-sum-exp is laid out differently by each kernel; an error in it shows in the backward.
    return (result, *[None] * (len(context.node.dtypes) - 1))


def _backward(named: dict[str, Any], context: Context) -> Any:
    gradient, query = next(iter(named.values())), named["query"]
    key, value = (_per_query_head(named[part], query) for part in ("key", "value"))
    state = [named[part] for part in ("philox_seed", "philox_offset") if part in named]
    weights, kept = _probabilities(named), _kept(named, context, state)
    of_value = (weights if kept is None else weights * kept).mT @ gradient
    of_weights = gradient @ value.mT
    if kept is not None:
        of_weights.mul_(kept)
    # Like the kernels, this takes the forward's stored result rather than recomputing it.
    of_scores = of_weights.sub_((gradient * named["out"]).sum(-1, keepdim=True)).mul_(weights)
    of_query, of_key = (of_scores @ key).mul_(_scale(named)), (of_scores.mT @ query).mul_(_scale(named))
    results = (of_query, _per_key_head(of_key, named["key"]), _per_key_head(of_value, named["value"]))
    if "grad_input_mask" not in named:
        return results
    return (
        *results,
        of_scores.sum_to_size(named["attn_bias"].shape) if named["grad_input_mask"][3] else None,
    )


REFERENCES: dict[str, Reference] = {
    **dict.fromkeys(_FORWARDS, _forward),
    **{f"{name}_backward": _backward for name in _FORWARDS},
}
