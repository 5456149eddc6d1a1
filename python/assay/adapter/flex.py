"""PyTorch's dense form of flex attention's backward, called from a graph that autograd has left."""

from typing import Any

import torch

from assay.ir.fragment import Fragment

BACKWARD = "higher_order.flex_attention_backward"
_JOINT, _CAPTURED = 8, 12  # among its arguments
_SCORE_AND_INDICES = 5  # the joint graph's first gradients are for these


def asking_for_gradients(args: tuple[Any, ...]) -> tuple[Any, ...]:
    """It gives a gradient only to a captured tensor that requires one, and a saved one does not."""
    joint = getattr(getattr(args[_JOINT], "func", None), "__self__", None)
    if not isinstance(joint, Fragment) or len(args) <= _CAPTURED:
        return args
    captured = tuple(
        x.detach().requires_grad_(gradient is not None) if isinstance(x, torch.Tensor) else x
        for x, gradient in zip(args[_CAPTURED], joint.outputs[_SCORE_AND_INDICES:], strict=True)
    )
    return (*args[:_CAPTURED], captured, *args[_CAPTURED + 1 :])
