"""Where PyTorch departs from the derivative on purpose: the function whose derivative its gradient is.

Each takes the op, its arguments, and its arguments at the point where the gradient is taken.
"""

from collections.abc import Callable
from typing import Any

import torch

from assay.ir.op import Op
from assay.semantics.context import Named

aten = torch.ops.aten


def _embedding(op: Op, named: Named, at: Named) -> Any:
    indices = named["indices"].flatten()
    shares = named["weight"].new_ones(len(named["weight"]))
    if named["scale_grad_by_freq"]:
        shares /= indices.bincount(minlength=len(shares)).clamp(min=1)
    if named["padding_idx"] >= 0:
        shares[named["padding_idx"]] = 0
    return op.target(**named | {"weight": at["weight"].lerp(named["weight"], shares[:, None])})


def _every_write(op: Op, named: Named, at: Named) -> Any:
    """Of several writes to one element only one lasts, yet each gets that element's gradient."""
    x = named["self"].clone()
    source = next((name for name in ("values", "src", "source") if name in named), None)
    if source is None or named.get("accumulate") or named.get("reduce"):
        return op.target(**named | {"self": x})
    cleared = op.target(**named | {"self": x, source: torch.zeros_like(named[source])})
    if "accumulate" in named:
        return op.target(**named | {"self": cleared, "accumulate": True})
    add = aten.scatter_add if source == "src" else aten.index_add
    return add(cleared, named["dim"], named["index"], named[source])


def _every_unpooled(op: Op, named: Named, at: Named) -> Any:
    """The same, where windows overlap."""
    axes, sums = -len(named["output_size"]), torch.zeros_like(op.target(**named)).contiguous()
    sums.flatten(axes).scatter_add_(-1, named["indices"].flatten(axes), named["self"].flatten(axes))
    return sums


def _hermitian(op: Op, named: Named, at: Named) -> Any:
    """The op reads one triangle, but its gradient is that of a function of Hermitian matrices."""
    name = next(iter(named))
    move = named[name] - at[name]
    return op.target(
        **named | {name: at[name] + ((move + move.mH) / 2 if named.get("hermitian", True) else move)}
    )


def _thin_svd(op: Op, named: Named, at: Named) -> Any:
    """The columns that only complete a basis get no gradient."""
    u, s, vh = op.target(**named)
    is_kept = [torch.arange(size, device=s.device) < s.shape[-1] for size in (u.shape[-1], vh.shape[-2])]
    return u * is_kept[0], s, vh * is_kept[1][:, None]


def _ctc_loss(op: Op, named: Named, at: Named) -> Any:
    """Its gradient already holds that of the log-softmax which is expected to come before it."""
    log_probs = named["log_probs"]
    lengths = torch.as_tensor(named["input_lengths"], device=log_probs.device)
    is_read = torch.arange(len(log_probs), device=log_probs.device)[:, None] < lengths
    loss, scratch = op.target(**named)
    return loss + (log_probs.exp().sum(-1) * is_read).sum(0), scratch


def _straight_through(op: Op, named: Named, at: Named) -> Any:
    is_inside = fake_quantisation(at)[1]
    return named["self"] * is_inside, is_inside


def fake_quantisation(named: Named) -> tuple[torch.Tensor, torch.Tensor]:
    """The result, and where it was not clamped."""
    x, scale, zero = named["self"], named["scale"], named["zero_point"]
    if not named.get("fake_quant_enabled", True):
        return x.clone(), torch.ones_like(x, dtype=torch.bool)
    if "axis" in named:
        shape = [-1 if axis == named["axis"] else 1 for axis in range(x.dim())]
        scale, zero = scale.reshape(shape), zero.reshape(shape)
    is_fractional = isinstance(zero, torch.Tensor) and zero.is_floating_point()
    steps = (x / scale + zero).round() if is_fractional else (x / scale).round() + zero
    clamped = steps.clamp(named["quant_min"], named["quant_max"])
    return ((clamped - zero) * scale).reshape(x.shape), (clamped == steps).reshape(x.shape)


DEPARTURES: dict[str, Callable[[Op, Named, Named], Any]] = {
    function.__name__.lstrip("_"): function
    for function in (
        _embedding,
        _every_write,
        _every_unpooled,
        _hermitian,
        _thin_svd,
        _ctc_loss,
        _straight_through,
    )
}
