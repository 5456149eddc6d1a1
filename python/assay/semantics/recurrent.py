"""oneDNN's and cuDNN's recurrent layers, through PyTorch's own fp64 cells."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from assay.semantics.context import Context, Named, Reference

Tensors = Sequence[torch.Tensor]
_CUDNN_MODES: list[Callable[..., Tensors]] = [torch.rnn_relu, torch.rnn_tanh, torch.lstm, torch.gru]


def _onednn(tensors: Tensors, named: Named) -> Tensors:
    x, *weights, h, c = tensors
    state = [part.reshape(1, x.shape[1], -1) for part in (h, c)]
    order = [0] if named["reverse"] else []
    weights = weights if named["has_biases"] else weights[:2]
    y, last_h, last_c = torch.lstm(
        x.flip(order), state, weights, named["has_biases"], 1, 0, False, False, False
    )
    return y.flip(order), last_h.view_as(h), last_c.view_as(c)


def _cudnn(tensors: Tensors, named: Named) -> Tensors:
    x, h, c, *weights = tensors
    cell: Callable[..., Tensors] = _CUDNN_MODES[named["mode"]]
    rest = (
        [h, c] if cell is torch.lstm else h,
        weights,
        named["weight_stride0"] >= 4,
        named["num_layers"],
        0,
        False,
    )
    with torch.backends.cudnn.flags(enabled=False):
        if named["batch_sizes"]:
            return cell(x, torch.tensor(named["batch_sizes"]), *rest, named["bidirectional"])
        return cell(x, *rest, named["bidirectional"], named["batch_first"])


def _cudnn_operands(named: Named, context: Context) -> Tensors:
    if named["dropout"] and named["train"]:
        raise context.no_reference("cuDNN keeps the dropout mask between layers to itself")
    return [
        named["input"],
        named["hx"],
        named["hx"] if named["cx"] is None else named["cx"],
        *named["weight"],
    ]


def _gradients(layer: Callable[..., Tensors], operands: Tensors, named: Named, context: Context) -> Tensors:
    with context.with_autograd(), torch.enable_grad():
        leaves = [tensor.detach().requires_grad_() for tensor in operands]
        cotangents = (named["grad_output"], named["grad_hy"], named["grad_cy"])
        pairs = [
            (y, dy.view_as(y))
            for y, dy in zip(layer(leaves, named), cotangents, strict=False)
            if dy is not None
        ]
        results, given = zip(*pairs, strict=True)
        return torch.autograd.grad(results, leaves, given, allow_unused=True)


def _cudnn_backward(named: Named, context: Context) -> Any:
    x, h, c, *weights = _gradients(_cudnn, _cudnn_operands(named, context), named, context)
    return x, h, c, weights


REFERENCES: dict[str, Reference] = {
    "onednn_rnn": lambda named, _: (*_onednn(list(named.values())[:7], named), None),
    "onednn_rnn_backward": lambda named, context: _gradients(
        _onednn, list(named.values())[:7], named, context
    ),
    "cudnn_rnn": lambda named, context: (*_cudnn(_cudnn_operands(named, context), named), None, None, None)[
        :5
    ],
    "cudnn_rnn_backward": _cudnn_backward,
}
