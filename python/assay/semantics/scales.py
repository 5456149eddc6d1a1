"""The operands of scaled fp8 and fp4 products: which scale belongs to which element.

Both operands are handled as rows by terms, so the right one is transposed.
"""

import math
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

import torch

from assay.ir.dtypes import PACKED_FP4
from assay.semantics.context import Context, Named

_FP4_MAGNITUDES = (0, 0.5, 1, 1.5, 2, 3, 4, 6)


class Recipe(IntEnum):
    """As PyTorch's ScalingType numbers them."""

    TENSOR = 0
    ROW = 1
    BLOCK_1X16 = 2
    BLOCK_1X32 = 3
    BLOCK_1X128 = 4
    BLOCK_128X128 = 5


_TERMS_IN_BLOCK = {
    Recipe.BLOCK_1X16: 16,
    Recipe.BLOCK_1X32: 32,
    Recipe.BLOCK_1X128: 128,
    Recipe.BLOCK_128X128: 128,
}


class Scale(NamedTuple):
    values: torch.Tensor
    recipe: Recipe
    is_swizzled: bool = False

    def grid(self, rows: int, terms: int) -> tuple[int, int]:
        """How many values it has along each axis of a matrix, padding included."""
        if self.recipe not in _TERMS_IN_BLOCK:
            return rows if self.recipe is Recipe.ROW else 1, 1
        blocks = math.ceil(terms / _TERMS_IN_BLOCK[self.recipe])
        if self.is_swizzled:
            return math.ceil(rows / 128) * 128, math.ceil(blocks / 4) * 4
        return math.ceil(rows / 128) if self.recipe is Recipe.BLOCK_128X128 else rows, blocks

    def times(self, matrix: torch.Tensor) -> torch.Tensor:
        rows, terms = matrix.shape
        height, width = self.grid(rows, terms)
        if self.is_swizzled:
            # Tiles of 128 by 4 follow each other, and within one, rows 32 apart lie side by side.
            tiles = self.values.reshape(height // 128, width // 4, 32, 4, 4)
            grid = tiles.permute(0, 3, 2, 1, 4).reshape(height, width)
        else:
            grid = self.values.reshape(height, width)
        if self.recipe is Recipe.BLOCK_128X128:
            grid = grid.repeat_interleave(128, 0)
        return matrix * grid[:rows].repeat_interleave(_TERMS_IN_BLOCK.get(self.recipe, 1), 1)[:, :terms]


class Operand:
    def __init__(self, values: torch.Tensor, dtype: torch.dtype, scales: list[Scale]) -> None:
        self.values = _fp4_values(values) if dtype == PACKED_FP4 else values
        self._scales = scales
        self._used = [0] * len(scales)

    def scaled(self) -> torch.Tensor:
        matrix = self.values
        for scale in self._scales:
            matrix = scale.times(matrix)
        return matrix

    def scale_next(self, group: torch.Tensor) -> torch.Tensor:
        """Each group's scales are laid out as if it stood alone, and follow those of the one before."""
        for i, scale in enumerate(self._scales):
            start = 0 if scale.values.numel() == 1 else self._used[i]
            self._used[i] = start + math.prod(scale.grid(*group.shape))
            group = scale._replace(values=scale.values.flatten()[start : self._used[i]]).times(group)
        return group


def _fp4_values(pairs: torch.Tensor) -> torch.Tensor:
    """The low half of a byte comes first. The top bit of each half is its sign."""
    magnitudes = pairs.new_tensor(_FP4_MAGNITUDES)
    codes = pairs.int()
    return torch.cat([magnitudes, -magnitudes])[torch.stack([codes % 16, codes // 16], -1).flatten(-2)]


def _listed_scales(named: Named, side: str, matrix: torch.Tensor, context: Context) -> Iterator[Scale]:
    """The newer ops name their recipes. NVFP4 may have two: one for blocks, and one for the tensor."""
    swizzles = [*named[f"swizzle_{side}"], *[0] * len(named[f"scale_{side}"])]
    for values, number, swizzle in zip(
        named[f"scale_{side}"], named[f"recipe_{side}"], swizzles, strict=False
    ):
        recipe = Recipe(number)
        if swizzle > 1 or (recipe >= Recipe.BLOCK_1X128 and context.device.type == "xpu"):
            raise context.no_reference("the layout of its scales is not known")
        if recipe is Recipe.BLOCK_128X128:
            # These come as terms by rows, padded to four blocks of terms.
            values = values.mT[..., : math.ceil(matrix.shape[-1] / 128)]
        yield Scale(values, recipe, swizzle == 1 and recipe in (Recipe.BLOCK_1X16, Recipe.BLOCK_1X32))


def _implied_scale(named: Named, side: str, matrix: torch.Tensor, context: Context) -> Scale:
    """The older ops leave the recipe to be told from the scale's dtype and shape."""
    values = named[f"scale_{side}"]
    dtype = context.operand_dtypes[2 if side == "a" else 3]
    if dtype.itemsize == 1:
        if torch.version.hip or context.device.type == "xpu":
            raise context.no_reference("the layout of its scales is not known")
        return Scale(values, Recipe.BLOCK_1X32 if dtype == torch.float8_e8m0fnu else Recipe.BLOCK_1X16, True)
    if values.numel() == 1:
        return Scale(values, Recipe.TENSOR)
    if "offs" in named or values.dim() < 2:
        return Scale(values, Recipe.ROW)
    values = values if side == "a" else values.mT
    if len(values) != len(matrix):
        return Scale(values, Recipe.BLOCK_128X128)
    return Scale(values, Recipe.ROW if values.shape[1] == 1 else Recipe.BLOCK_1X128)


def operands(named: Named, context: Context) -> tuple[Operand, Operand]:
    if [*named.get("contraction_dim", ())] not in ([], [-1, -2], [1, 0]):
        raise context.no_reference("PyTorch's kernels do not define other axes to contract")

    def operand(side: str, matrix: torch.Tensor, dtype: torch.dtype) -> Operand:
        if f"recipe_{side}" in named:
            return Operand(matrix, dtype, list(_listed_scales(named, side, matrix, context)))
        return Operand(matrix, dtype, [_implied_scale(named, side, matrix, context)])

    left, right = context.operand_dtypes[:2]
    return operand("a", named["self"], left), operand("b", named["mat2"].mT, right)


def dequantised(named: Named, context: Context) -> tuple[torch.Tensor, torch.Tensor]:
    left, right = operands(named, context)
    return left.scaled(), right.scaled().mT
