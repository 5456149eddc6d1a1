"""Factorisations and eigenproblems. Many answers are right, so each is judged by identities."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from assay.semantics.context import Named

_POWERS = 4
_TRIED_EIGENVALUES = 8


class Identity(NamedTuple):
    """Both sides are scaled so that a stable algorithm leaves them a few roundings apart."""

    says: str
    left: Tensor
    right: Tensor


Identities = Iterator[Identity]


def _norm(matrix: Tensor) -> Tensor:
    """Of each matrix, ready to divide it by."""
    if not matrix.numel():
        return matrix.new_ones((*matrix.shape[:-2], 1, 1))
    norm: Tensor = torch.linalg.matrix_norm(matrix.nan_to_num(0, 0, 0), 2, keepdim=True)
    return norm.masked_fill(norm == 0, 1)


def _relative(says: str, left: Tensor, right: Tensor, norm: Tensor) -> Identity:
    return Identity(says, left / norm, right / norm)


def _orthonormal(name: str, columns: Tensor) -> Identity:
    products = columns.mH @ columns
    identity = torch.eye(columns.shape[-1], dtype=columns.dtype, device=columns.device)
    return Identity(f"{name} are orthonormal", products, identity.expand_as(products))


def _eigh(named: Named, a: Tensor, values: Tensor, vectors: Tensor) -> Identities:
    strict = a.triu(1) if named["UPLO"].upper() == "U" else a.tril(-1)
    a = strict + strict.mH + a.diagonal(0, -2, -1).real.diag_embed()
    right = torch.linalg.eigvalsh(a)
    yield _relative("the eigenvalues are right", values[..., None], right[..., None], _norm(a))
    if named["compute_v"]:
        yield _relative("A V = V diag(w)", vectors * values[..., None, :], a @ vectors, _norm(a))
        yield _orthonormal("the eigenvectors", vectors)


def _svd(named: Named, a: Tensor, u: Tensor, s: Tensor, vh: Tensor) -> Identities:
    right, rank = torch.linalg.svdvals(a), s.shape[-1]
    yield _relative("the singular values are right", s[..., None], right[..., None], _norm(a))
    if named["compute_uv"]:
        yield _relative("U diag(S) Vh = A", u[..., :rank] * s[..., None, :] @ vh[..., :rank, :], a, _norm(a))
        yield _orthonormal("the columns of U", u)
        yield _orthonormal("the rows of Vh", vh.mH)


def _eig(named: Named, a: Tensor, values: Tensor, vectors: Tensor | None = None) -> Identities:
    norm, order = _norm(a), a.shape[-1]
    a, values = a.to(values.dtype) / norm, values / norm[..., 0]
    # One right eigenvalue given twice would satisfy the other identities.
    powers = range(1, _POWERS + 1)
    sums = torch.stack([values.pow(k).sum(-1) / (k * order**0.5) for k in powers])
    traces = torch.stack([a.matrix_power(k).diagonal(0, -2, -1).sum(-1) / (k * order**0.5) for k in powers])
    yield Identity("the eigenvalues' powers add up to the traces of A's", sums, traces)
    if vectors is not None:
        lengths = vectors.norm(dim=-2)
        yield Identity("A V = V diag(w)", vectors * values[..., None, :], a @ vectors)
        yield Identity("the eigenvectors have length one", lengths, torch.ones_like(lengths))
    elif order:
        tried = values[..., :: max(1, order // _TRIED_EIGENVALUES), None, None].nan_to_num(0, 0, 0)
        least = torch.linalg.svdvals(a[..., None, :, :] - tried * torch.eye(order, device=a.device))[..., -1]
        yield Identity("A - w I is singular", least, torch.zeros_like(least))


def _qr(named: Named, a: Tensor, q: Tensor, r: Tensor) -> Identities:
    norm = _norm(a)
    yield _relative("R is upper triangular", r, r.triu(), norm)
    if named.get("mode") == "r":
        yield _relative("Rh R = Ah A", r.mH @ r, a.mH @ a, 2 * norm.square())
    else:
        yield _relative("Q R = A", q @ r, a, norm)
        yield _orthonormal("the columns of Q", q)


def _packed_qr(named: Named, a: Tensor, packed: Tensor, tau: Tensor) -> Identities:
    rank = tau.shape[-1]
    q = torch.linalg.householder_product(packed[..., :rank], tau)
    return _qr(named, a, q, packed[..., :rank, :].triu())


def _lu(named: Named, a: Tensor, p: Tensor, lower: Tensor, upper: Tensor) -> Identities:
    identity = torch.eye(*lower.shape[-2:], device=a.device)
    yield Identity("L is unit lower triangular", lower, lower.tril(-1) + identity)
    yield _relative("U is upper triangular", upper, upper.triu(), _norm(a))
    if named["pivot"]:
        sizes = lower.abs() / (2**0.5 if a.is_complex() else 1)  # LAPACK pivots by |re| + |im|
        yield Identity("each pivot is the largest of its column", sizes, sizes.clamp(max=1))
        yield Identity("P holds only zeros and ones", p, (p != 0).to(p.dtype))
        yield _orthonormal("the columns of P", p)
    product = p @ lower @ upper if named["pivot"] else torch.where(_needs_pivots(a, upper), a, lower @ upper)
    yield _relative("P L U = A", product, a, _norm(lower.abs() @ upper.abs()).sqrt() * _norm(a).sqrt())


def _needs_pivots(a: Tensor, upper: Tensor) -> Tensor:
    """For each matrix, whether the block up to U's first zero pivot is singular, so that no L and U exist."""
    pivots = upper.diagonal(0, -2, -1).nan_to_num(0, 0, 0)
    leading = (pivots == 0).cumsum(-1) - (pivots == 0).long() == 0
    order = pivots.shape[-1]
    block = a[..., :order, :order] * (leading[..., None] & leading[..., None, :])
    rank: Tensor = torch.linalg.matrix_rank(block)
    return (rank < leading.sum(-1))[..., None, None]


def _packed_lu(named: Named, a: Tensor, packed: Tensor, pivots: Tensor, info: Tensor) -> Identities:
    inside = pivots.clamp(1, max(1, a.shape[-2]))
    yield Identity("the pivots are rows of A", pivots, inside)
    yield Identity("info tells of a zero pivot", info != 0, (packed.diagonal(0, -2, -1) == 0).any(-1))
    yield from _lu(named, a, *torch.lu_unpack(packed, inside))


def _packed_ldl(named: Named, a: Tensor, packed: Tensor, pivots: Tensor, info: Tensor) -> Identities:
    a = a.tril() + (a.tril(-1).mH if named["hermitian"] else a.tril(-1).mT)
    a, packed, pivots = a.cpu(), packed.cpu(), pivots.cpu()
    solution = torch.linalg.ldl_solve(packed, pivots, a, hermitian=named["hermitian"])
    yield _relative("solving with L D Lt undoes A", a @ solution, a, _norm(a) * _norm(solution))


BY_SWEEPS = {"eigh", "svd"}  # on an accelerator, these may use Jacobi's method
VALIDITIES: dict[str, Callable[..., Identities]] = {
    function.__name__.lstrip("_"): function
    for function in (_eigh, _svd, _eig, _qr, _packed_qr, _lu, _packed_lu, _packed_ldl)
}
