"""Matrix products that have no fp64 kernel. Quantised ones multiply their exactly dequantised operands."""

import itertools
from collections.abc import Callable
from typing import Any

import torch

from assay.ir.dtypes import is_fp8
from assay.semantics import integer_products, scales
from assay.semantics.accumulation import accumulated
from assay.semantics.context import Context, Named, Reference

Pair = tuple[torch.Tensor, torch.Tensor]


def grouped_product(
    left: torch.Tensor,
    right: torch.Tensor,
    ends: torch.Tensor | None,
    multiply: Callable[[torch.Tensor, torch.Tensor], torch.Tensor] = torch.matmul,
) -> torch.Tensor:
    """Multiplies the groups in order. What lies past the last one is never set, and is NaN here."""
    if ends is None:
        pairs = list(zip(left, right, strict=True))
        return _stacked(pairs, left, right, multiply)
    groups = [slice(*bounds) for bounds in itertools.pairwise([0, *ends.tolist()])]
    if left.dim() == right.dim() == 2:
        return _stacked([(left[:, group], right[group]) for group in groups], left, right, multiply)
    result = left.new_full((left.shape[-2], right.shape[-1]), torch.nan)
    for i, group in enumerate(groups):
        if left.dim() == 2:
            result[group] = multiply(left[group], right[i])
        else:
            result[:, group] = multiply(left[i], right[:, group])
    return result


def _stacked(
    pairs: list[Pair], left: torch.Tensor, right: torch.Tensor, multiply: Callable[..., torch.Tensor]
) -> torch.Tensor:
    result = left.new_empty(len(pairs), left.shape[-2], right.shape[-1])
    for i, pair in enumerate(pairs):
        result[i] = multiply(*pair)
    return result


def _refuse_bias(named: Named, context: Context) -> None:
    if named["bias"] is not None or named.get("scale_result") is not None:
        raise context.no_reference("PyTorch defines neither its bias nor a scale for its result")


def _grouped(named: Named, context: Context) -> Any:
    _refuse_bias(named, context)
    return grouped_product(named["self"], named["mat2"], named["offs"])


def _scaled(named: Named, context: Context) -> Any:
    left, right = scales.dequantised(named, context)
    result = accumulated(left, right, context.lane, named["use_fast_accum"])
    if named["bias"] is not None:
        result += named["bias"].flatten()
    dtype, scale = context.node.dtypes[0], named.get("scale_result")
    if scale is not None and is_fp8(dtype):
        # cuBLAS defines it as a factor, and the CPU's kernels as a divisor.
        result = result * scale.flatten() if context.device.type == "cuda" else result / scale.flatten()
    return named["out"].resize_(result.shape).copy_(result) if "out" in named else result


def _scaled_grouped(named: Named, context: Context) -> Any:
    _refuse_bias(named, context)
    left, right = scales.operands(named, context)

    def multiply(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        return accumulated(
            left.scale_next(a), right.scale_next(b.mT).mT, context.lane, named["use_fast_accum"]
        )

    return grouped_product(left.values, right.values.mT, named["offs"], multiply)


REFERENCES: dict[str, Reference] = {
    "grouped_product": _grouped,
    "scaled_product": _scaled,
    "scaled_grouped_product": _scaled_grouped,
    **integer_products.REFERENCES,
}
