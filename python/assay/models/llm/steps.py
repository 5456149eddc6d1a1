"""What a language model is made to do. The loops stay in Python, around a forward that may be compiled."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from assay.models.draws import Draws
from assay.models.recipe import Inputs, library
from assay.subject import Instance

_DECODE_STEPS = (5, 1)  # after each prompt
_CACHE_ARGUMENTS = ("cache", "past_key_values", "cache_params")


class Lengths(NamedTuple):
    """The first prompt fills a sliding window while it is decoded. The second is longer than the window."""

    window: int

    @property
    def prompts(self) -> tuple[int, int]:
        return self.window - 3, self.window * 3 // 2 - 1


def text(words: int, lengths: Lengths, draws: Draws, batch: int) -> Inputs:
    return (draws.integers((batch, lengths.prompts[-1]), words),), {}


def conversations(words: int, lengths: Lengths, draws: Draws, batch: int) -> Inputs:
    """Each is a prompt and the tokens that follow. Were those sampled, a near tie could change the inputs."""
    return tuple(
        [draws.integers((batch, length), words) for length in (prompt, *[1] * steps)]
        for prompt, steps in zip(lengths.prompts, _DECODE_STEPS, strict=True)
    ), {}


def take_loss(forward: Callable[..., Any], instance: Instance) -> Any:
    (tokens,) = instance.args
    output = forward(input_ids=tokens, labels=tokens, use_cache=False)
    return {"loss": output.loss, "logits": output.logits.detach()}  # the gradients are the loss's alone


def score(forward: Callable[..., Any], instance: Instance) -> Any:
    return forward(input_ids=instance.args[0], use_cache=False).logits


def cache_argument(module: torch.nn.Module) -> str:
    """The name under which the model takes a transformers cache. Empty if it has its own kind of state."""
    takes_one = getattr(module, "_supports_default_dynamic_cache", lambda: True)()
    parameters = inspect.signature(module.forward).parameters
    return next((name for name in _CACHE_ARGUMENTS if takes_one and name in parameters), "")


def decode(forward: Callable[..., Any], instance: Instance, *, for_cudagraphs: bool = False) -> Any:
    """A CUDA graph reuses its outputs' memory, so there the prefill, which makes the cache, stays eager."""
    module, argument = instance.module, cache_argument(instance.module)
    # Caches of one size share the graph of a decode step.
    longest = max(sum(tokens.shape[1] for tokens in conversation) for conversation in instance.args)
    results = []
    for conversation in instance.args:
        with conversation[0].device:  # for its counters
            cache = library("transformers").StaticCache(config=module.config, max_cache_len=longest + 2)
        logits = []
        for tokens in conversation:
            call = module if for_cudagraphs and not logits else forward
            scores = call(input_ids=tokens, use_cache=True, **{argument: cache}).logits
            logits.append(scores.clone() if for_cudagraphs else scores)
        results.append({"logits": logits, "cache": cache})
    return results
