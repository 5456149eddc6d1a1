"""Fused attention, forward and backward, which has no fp64 kernel on an accelerator."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch

from assay.semantics.context import Context, Named, Reference
from assay.semantics.draws import dropout_rate

aten = torch.ops.aten


class Kernel(NamedTuple):
    """How to call one pair of kernels that can redraw their dropout mask."""

    forward: Callable[..., Any]
    backward: Callable[..., Any]
    state: slice  # of the forward's results
    # From those results and the rate: the backward's arguments after the gradient, query, key and value.
    rest: Callable[[list[Any], float], tuple[Any, ...]]


_SAVING = {"attn_bias": None, "compute_log_sumexp": True}
KERNELS = {
    "efficient_attention": Kernel(
        partial(aten._scaled_dot_product_efficient_attention.default, **_SAVING),
        aten._scaled_dot_product_efficient_attention_backward.default,
        slice(2, 4),
        lambda results, rate: (None, *results[:4], rate, [True, True, True, False]),
    ),
    "flash_attention": Kernel(
        aten._scaled_dot_product_flash_attention.default,
        aten._scaled_dot_product_flash_attention_backward.default,
        slice(6, 8),
        lambda results, rate: (*results[:6], rate, False, *results[6:8]),
    ),
    "cudnn_attention": Kernel(
        partial(aten._scaled_dot_product_cudnn_attention.default, **_SAVING),
        aten._scaled_dot_product_cudnn_attention_backward.default,
        slice(6, 8),
        lambda results, rate: (*results[:2], *results[6:8], None, *results[2:6], rate, False),
    ),
}


def _per_query_head(tensor: torch.Tensor, query: torch.Tensor) -> torch.Tensor:
    repeats = query.shape[-3] // tensor.shape[-3]
    return tensor if repeats == 1 else tensor.repeat_interleave(repeats, -3)


def _per_key_head(gradient: torch.Tensor, key: torch.Tensor) -> torch.Tensor:
    return gradient if gradient.shape == key.shape else gradient.unflatten(-3, (key.shape[-3], -1)).sum(-3)


def _scale(named: Named) -> float:
    scale: float | None = named["scale"]
    return 1 / math.sqrt(named["query"].shape[-1]) if scale is None else scale


def _probabilities(named: Named) -> torch.Tensor:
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


def redrawn_mask(
    kernel: Kernel, named: Named, state: Sequence[torch.Tensor], dtype: torch.dtype, device: torch.device
) -> torch.Tensor:
    """Which probabilities dropout kept.

    The kernels never store their mask, but their backward redraws it from the saved state. With equal
    probabilities and a block of the identity as the gradient, the value's gradient is a block of that mask.
    """
    rate, heads = named["dropout_p"], named["query"].shape[:-2]
    # The mask goes by the query's heads, however many of them share a key.
    query, key, value = (
        torch.zeros(*heads, *named[part].shape[-2:], dtype=dtype, device=device)
        for part in ("query", "key", "value")
    )
    with torch.random.fork_rng([query.device], device_type=device.type):
        results = list(kernel.forward(query, key, value, dropout_p=rate))
    results[kernel.state] = [
        drawn.to(like.device) for drawn, like in zip(state, results[kernel.state], strict=True)
    ]
    blocks = []
    for first in range(0, query.shape[-2], value.shape[-1]):
        gradient = torch.zeros_like(results[0])
        gradient[..., first:, :].diagonal(0, -2, -1).fill_(1)
        blocks.append(kernel.backward(gradient, query, key, value, *kernel.rest(results, rate))[2].mT != 0)
    return torch.cat(blocks, -2)[..., : query.shape[-2], :]


def _kept(
    kernel: Kernel | None, named: Named, context: Context, state: Sequence[torch.Tensor]
) -> torch.Tensor | None:
    """Dropout's factor for each probability."""
    rate, query = dropout_rate(named), named["query"]
    if not rate:
        return None
    if context.taken:
        mask = context.taken.value.reshape(*query.shape[:-1], -1)
    elif kernel and len(state) == 2:
        mask = redrawn_mask(kernel, named, state, context.dtype, context.device)
    else:
        raise context.no_reference("its dropout mask cannot be recovered")
    return (mask != 0).to(query.device, torch.float64).div_(1 - rate)


def _forward(kernel: Kernel | None, named: Named, context: Context) -> Any:
    weights, kept = _probabilities(named), _kept(kernel, named, context, context.drawn)
    result = (weights if kept is None else weights.mul_(kept)) @ _per_query_head(
        named["value"], named["query"]
    )
    # The log-sum-exp is laid out differently by each kernel; an error in it shows in the backward.
    return (result, *[None] * (len(context.node.dtypes) - 1))


def _backward(kernel: Kernel | None, named: Named, context: Context) -> Any:
    gradient, query = next(iter(named.values())), named["query"]
    key, value = (_per_query_head(named[part], query) for part in ("key", "value"))
    state = [named[part] for part in ("philox_seed", "philox_offset") if part in named]
    weights, kept = _probabilities(named), _kept(kernel, named, context, state)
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
    name + suffix: partial(direction, kernel)
    for name, kernel in {**KERNELS, "attention": None}.items()
    for suffix, direction in (("", _forward), ("_backward", _backward))
}
