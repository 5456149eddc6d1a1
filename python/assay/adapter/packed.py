"""What oneDNN's and MKL's ops on packed weights mean: the plain ops that freezing replaced by them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from assay.ir.fragment import Ref

aten = torch.ops.aten


class Steps(NamedTuple):
    """Where a translation goes."""

    add: Callable[..., Ref]  # takes an op and its arguments
    shape: list[Any]  # of the result


# Each changes only how its weights lie in memory.
_PACKS_FIRST = frozenset(
    {
        "mkl._mkl_reorder_linear_weight",
        "mkldnn._reorder_linear_weight",
        "mkldnn._reorder_convolution_weight",
        "mkldnn._reorder_convolution_transpose_weight",
    }
)
_PACKS_EACH = frozenset({"mkldnn._reorder_mkldnn_rnn_layer_weight"})


def _name_of(target: Any) -> str:
    is_op = isinstance(target, torch._ops.OpOverload | torch._ops.OpOverloadPacket)
    return str(target).removesuffix(".default") if is_op else ""


def packs_first(target: Any) -> bool:
    return _name_of(target) in _PACKS_FIRST


def packs_each(target: Any) -> bool:
    """Whether it gives a list, of its leading arguments packed."""
    return _name_of(target) in _PACKS_EACH


def _linear(steps: Steps, x: Ref, weight: Ref, bias: Ref | None, *_: Any) -> Ref:
    is_matrix = len(steps.shape) == 2
    rows = (
        x if is_matrix else steps.add(aten.flatten.using_ints, steps.add(aten.unsqueeze.default, x, 0), 0, -2)
    )
    operands = rows, steps.add(aten.permute.default, weight, [1, 0])
    product = (
        steps.add(aten.addmm.default, bias, *operands) if bias else steps.add(aten.mm.default, *operands)
    )
    return product if is_matrix else steps.add(aten.reshape.default, product, steps.shape)


def _mkl_linear(steps: Steps, x: Ref, packed: Ref, _: Ref, bias: Ref | None, __: Any) -> Ref:
    """The library multiplies, and a generated kernel adds the bias."""
    product = _linear(steps, x, packed, None)
    return steps.add(aten.add.Tensor, product, bias) if bias else product


def _convolution(steps: Steps, *args: Any) -> Ref:
    x, weight, bias, padding, stride, dilation, groups = args[:7]
    no_padding = [0] * len(padding)
    return steps.add(
        aten.convolution.default, x, weight, bias, stride, padding, dilation, False, no_padding, groups
    )


def _transposed_convolution(steps: Steps, *args: Any) -> Ref:
    x, weight, bias, padding, output_padding, stride, dilation, groups = args[:8]
    return steps.add(
        aten.convolution.default, x, weight, bias, stride, padding, dilation, True, output_padding, groups
    )


_MEANINGS: dict[str, Callable[..., Ref]] = {
    "mkl._mkl_linear": _mkl_linear,
    "mkldnn._linear_pointwise": _linear,
    "mkldnn._convolution_pointwise": _convolution,
    "mkldnn._convolution_transpose_pointwise": _transposed_convolution,
}


def meaning_of(target: Any, args: Any) -> Callable[..., Ref] | None:
    """It takes `Steps` and the arguments. An activation joins these ops only as they are lowered."""
    meaning = _MEANINGS.get(_name_of(target))
    has_activation = meaning and any(isinstance(arg, str) and arg not in ("none", "") for arg in args)
    return None if has_activation else meaning
