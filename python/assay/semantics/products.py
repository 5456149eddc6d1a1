"""Matrix products that have no fp64 kernel."""

import itertools
from typing import Any

import torch

from assay.semantics.context import Context, Named, Reference


def _integer_product(named: Named, context: Context) -> Any:
    # Sums of 8-bit products are far too small for fp64 to round.
    product = (named["self"].double() @ named["mat2"].double()).long().int()
    return named["out"].copy_(product) if "out" in named else product


def grouped_product(left: torch.Tensor, right: torch.Tensor, ends: torch.Tensor | None) -> torch.Tensor:
    """Rows or columns past the last group are never set, and are NaN here."""
    if ends is None:
        return left @ right
    groups = [slice(*bounds) for bounds in itertools.pairwise([0, *ends.tolist()])]
    if left.dim() == right.dim() == 2:
        return torch.stack([left[:, group] @ right[group] for group in groups])
    result = left.new_full((left.shape[-2], right.shape[-1]), torch.nan)
    for i, group in enumerate(groups):
        if left.dim() == 2:
            result[group] = left[group] @ right[i]
        else:
            result[:, group] = left[i] @ right[:, group]
    return result


def _grouped(named: Named, context: Context) -> Any:
    if named["bias"] is not None:
        raise context.no_reference("PyTorch does not define its bias")
    return grouped_product(named["self"], named["mat2"], named["offs"])


REFERENCES: dict[str, Reference] = {"integer_product": _integer_product, "grouped_product": _grouped}
