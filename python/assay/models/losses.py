"""Upstream's scalar losses."""

from collections.abc import Mapping
from typing import Any

import torch


def mean_of_all(output: Any) -> torch.Tensor:
    """The mean of each tensor, averaged over lists and dicts; of a language model, the logits alone."""
    loss = _mean(output)
    if loss is None:
        raise ValueError(f"the model's output ({type(output).__name__}) holds no tensor to take a loss from")
    return loss


def mean_of_first(output: Any) -> torch.Tensor:
    return mean_of_all(output[0] if isinstance(output, tuple | list) else output)


def models_own(output: Any) -> torch.Tensor:
    """The loss that a transformers model computes from its labels."""
    loss: torch.Tensor | None = output.get("loss")
    return mean_of_all(output) if loss is None else loss


def _mean(output: Any) -> torch.Tensor | None:
    if isinstance(output, torch.Tensor):
        return output.mean() if output.is_floating_point() else output.sum() / output.numel()
    if hasattr(output, "logits"):
        return _mean(output.logits)
    if isinstance(output, Mapping):
        output = list(output.values())
    if not isinstance(output, tuple | list):
        return None
    means = [mean for mean in map(_mean, output) if mean is not None]
    return sum(means[1:], means[0]) / len(means) if means else None
