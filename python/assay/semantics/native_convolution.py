"""aten.convolution and its backward in float64 on the CPU, through Assay's own kernel.

Both functions take aten's arguments, and return None for a call that PyTorch should run.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack

from assay import _native

Sizes = Sequence[int]


def is_faster(args: Sequence[Any]) -> bool:
    """Whether the native kernel beats PyTorch's, given the arguments of either op."""
    backward = len(args) == 11
    input, weight = args[1:3] if backward else args[:2]
    stride, groups = (args[4], args[9]) if backward else (args[3], args[8])
    # PyTorch runs one matrix product for each group, which is slow when the matrices are small.
    if groups > 1 and weight.shape[0] // groups * weight.shape[1] <= 16 * 16:
        return True
    # It also copies each pixel once for every window that holds it. The native kernel copies each weight
    # instead, which pays only if the image is not tiny.
    windows_overlap = max(weight.shape[2:]) > max(stride)
    return bool(input.shape[2:].numel() >= 7 * 7 and (windows_overlap or groups > 1))


def convolution(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    transposed: bool,
    output_padding: Sizes,
    groups: int,
) -> Tensor | None:
    if not _supported(input, weight, bias, transposed):
        return None
    stride, padding, dilation = _pairs(input, stride, padding, dilation)
    images, kernel = _as_2d(input), _as_2d(weight)
    extents = [
        (images.shape[2 + i] + 2 * padding[i] - dilation[i] * (kernel.shape[2 + i] - 1) - 1) // stride[i] + 1
        for i in range(2)
    ]
    if min(extents) < 1:
        return None
    output = _empty([input.shape[0], weight.shape[0], *extents[: input.dim() - 2]], input, weight)
    _native.Convolution(stride, padding, dilation, groups).forward(
        to_dlpack(images),
        to_dlpack(kernel),
        None if bias is None else to_dlpack(bias),
        to_dlpack(_as_2d(output)),
        torch.get_num_threads(),
    )
    return output


def convolution_backward(
    grad_output: Tensor,
    input: Tensor,
    weight: Tensor,
    bias_sizes: Sizes | None,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    transposed: bool,
    output_padding: Sizes,
    groups: int,
    output_mask: Sequence[bool],
) -> tuple[Tensor | None, Tensor | None, Tensor | None] | None:
    # The kernel can spread an infinite or NaN weight to gradients that PyTorch leaves finite.
    if not _supported(input, weight, grad_output, transposed) or not weight.sum().isfinite():
        return None
    how = _native.Convolution(*_pairs(input, stride, padding, dilation), groups)

    def gradient(kernel: Any, of: Tensor, other: Tensor) -> Tensor:
        result = _empty(of.shape, input, weight)
        kernel(*(to_dlpack(_as_2d(t)) for t in (grad_output, other, result)), torch.get_num_threads())
        return result

    grad_input = gradient(how.input_gradient, input, weight) if output_mask[0] else None
    grad_weight = gradient(how.weight_gradient, weight, input) if output_mask[1] else None
    grad_bias = grad_output.sum([0, *range(2, input.dim())]) if output_mask[2] else None
    return grad_input, grad_weight, grad_bias


def _supported(input: Tensor, weight: Tensor, other: Tensor | None, transposed: bool) -> bool:
    return (
        not transposed
        and input.dim() == weight.dim() in (3, 4)
        and all(
            t.dtype == torch.float64
            and t.is_cpu
            and t.layout == torch.strided
            and t.numel()
            and not t.is_neg()
            for t in (input, weight, other)
            if t is not None
        )
    )


def _pairs(input: Tensor, stride: Sizes, padding: Sizes, dilation: Sizes) -> tuple[Sizes, Sizes, Sizes]:
    """One value serves both axes of an image, and a 1-D convolution has a width of one."""
    if input.dim() == 3:
        return (stride[0], 1), (padding[0], 0), (dilation[0], 1)
    return (stride[0], stride[-1]), (padding[0], padding[-1]), (dilation[0], dilation[-1])


def _as_2d(tensor: Tensor) -> Tensor:
    return tensor if tensor.dim() == 4 else tensor.unsqueeze(3)


def _empty(shape: Sizes, input: Tensor, weight: Tensor) -> Tensor:
    """A result is channels-last if an operand is, as in PyTorch."""
    channels_last = input.dim() == 4 and any(t.stride(1) < t.stride(3) for t in (input, weight))
    layout = torch.channels_last if channels_last else torch.contiguous_format
    return torch.empty(shape, dtype=torch.float64, device="cpu", memory_format=layout)
