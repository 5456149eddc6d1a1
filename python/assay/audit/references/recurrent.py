"""oneDNN's LSTM layer, which has no fp64 kernel."""

from typing import Any

import torch

from assay.adapter.ops import with_autograd
from assay.audit.references.context import Context, Reference


def _lstm(tensors: list[torch.Tensor], named: dict[str, Any]) -> tuple[torch.Tensor, ...]:
    x, input_weight, hidden_weight, input_bias, hidden_bias, h, c = tensors
    projected = x @ input_weight.T + (input_bias + hidden_bias if named["has_biases"] else 0)
    order = -1 if named["reverse"] else 1
    outputs = []
    for step in projected.unbind()[::order]:
        enter, forget, cell, leave = (step + h @ hidden_weight.T).chunk(4, -1)
        c = forget.sigmoid() * c + enter.sigmoid() * cell.tanh()
        h = leave.sigmoid() * c.tanh()
        outputs.append(h.reshape(step.shape[0], -1))
    return torch.stack(outputs[::order]), h, c


def _forward(named: dict[str, Any], _: Context) -> Any:
    return (*_lstm(list(named.values())[:7], named), None)


def _backward(named: dict[str, Any], _: Context) -> Any:
    with with_autograd(), torch.enable_grad():
        leaves = [tensor.detach().requires_grad_() for tensor in list(named.values())[:7]]
        cotangents = (named["grad_output"], named["grad_hy"], named["grad_cy"])
        pairs = [(y, dy.view_as(y)) for y, dy in zip(_lstm(leaves, named), cotangents, strict=True) if dy is not None]
        results, given = zip(*pairs, strict=True)
        return torch.autograd.grad(results, leaves, given, allow_unused=True)


REFERENCES: dict[str, Reference] = {"mkldnn_rnn_layer": _forward, "mkldnn_rnn_layer_backward": _backward}
