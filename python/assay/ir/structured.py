"""Sparse and nested tensors: a fixed structure around one strided tensor of values."""

from functools import partial

import torch
from torch import Tensor

from assay.ir.gap import CannotJudge, Reason

MOST_DENSE_ELEMENTS = 2**28
_ROWS_FIRST = (torch.sparse_csr, torch.sparse_bsr)
_COMPRESSED = (*_ROWS_FIRST, torch.sparse_csc, torch.sparse_bsc)


def is_structured(tensor: Tensor) -> bool:
    """A jagged tensor is not: it is a subclass, which wraps plain tensors."""
    is_nested = tensor.is_nested and tensor.layout == torch.strided
    return (is_nested or tensor.is_sparse or tensor.layout in _COMPRESSED) and not tensor.is_meta


def values_of(tensor: Tensor) -> Tensor:
    """A view. A plain tensor is its own values."""
    if not is_structured(tensor):
        return tensor
    return tensor.detach()._values() if tensor.is_sparse else tensor.detach().values()


def with_values(like: Tensor, values: Tensor) -> Tensor:
    """The same structure around other values, on their device."""
    return constructor_of(like, values)() if is_structured(like) else values


def constructor_of(like: Tensor, values: Tensor) -> partial[Tensor]:
    """A call on plain tensors that makes it."""
    if like.is_nested:
        layout = (
            like._nested_tensor_size(),
            like._nested_tensor_strides(),
            like._nested_tensor_storage_offsets(),
        )
        return partial(torch._nested_view_from_buffer, values, *layout)
    if like.is_sparse:
        indices = like._indices().to(values.device)
        return partial(
            torch.sparse_coo_tensor,
            indices,
            values,
            like.shape,
            is_coalesced=like.is_coalesced(),
            check_invariants=False,
        )
    if like.layout in _ROWS_FIRST:
        starts, indices = like.crow_indices(), like.col_indices()
    else:
        starts, indices = like.ccol_indices(), like.row_indices()
    starts, indices = starts.to(values.device), indices.to(values.device)
    return partial(
        torch.sparse_compressed_tensor,
        starts,
        indices,
        values,
        like.shape,
        layout=like.layout,
        check_invariants=False,
    )


def _places(tensor: Tensor) -> tuple[torch.Size, Tensor]:
    """The dense shape, and for each value its flat position there. Unused values come after the end."""
    values = values_of(tensor)
    if tensor.is_nested:
        parts = with_values(tensor, torch.arange(len(values), device=values.device)).unbind()
        shape = torch.Size([len(parts), *map(max, zip(*(part.shape for part in parts), strict=True))])
    else:
        shape = tensor.shape
    if shape.numel() > MOST_DENSE_ELEMENTS:
        raise CannotJudge(
            Reason.NOT_STRIDED, "a huge sparse or nested tensor", f"its dense shape is {[*shape]}"
        )
    grid = torch.arange(shape.numel(), device=values.device).view(shape)
    if tensor.is_nested:
        places = torch.full_like(values, shape.numel(), dtype=torch.int64)
        for part, padded in zip(parts, grid, strict=True):
            places[part] = padded[tuple(map(slice, part.shape))]
        return shape, places
    if tensor.is_sparse:
        return shape, grid[tuple(tensor._indices())].expand(values.shape)
    return shape, _compressed_places(tensor, grid).view(values.shape)


def _compressed_places(tensor: Tensor, grid: Tensor) -> Tensor:
    is_by_rows = tensor.layout in _ROWS_FIRST
    starts = tensor.crow_indices() if is_by_rows else tensor.ccol_indices()
    minor = (tensor.col_indices() if is_by_rows else tensor.row_indices()).long()
    batches, count = starts.shape[:-1], minor.shape[-1]
    numbers = torch.arange(count, device=grid.device).expand(*batches, count).contiguous()
    major = torch.searchsorted(starts.long().contiguous(), numbers, right=True) - 1
    is_blocked = tensor.layout in (torch.sparse_bsr, torch.sparse_bsc)
    height, width = tensor.values().shape[len(batches) + 1 :][:2] if is_blocked else (1, 1)
    rows, columns, *rest = grid.shape[len(batches) :]
    blocks = grid.view(batches.numel(), rows // height, height, columns // width, width, *rest).transpose(
        2, 3
    )
    major, minor = (part.reshape(batches.numel(), count) for part in (major, minor))
    batch = torch.arange(batches.numel(), device=grid.device)[:, None]
    return (blocks[batch, major, minor] if is_by_rows else blocks[batch, minor, major]).contiguous()


def dense(tensor: Tensor) -> Tensor:
    """Padded with zeros. It uses none of PyTorch's own conversions, which may be under test."""
    if not is_structured(tensor):
        return tensor
    (shape, places), values = _places(tensor), values_of(tensor)
    flat = values.new_zeros(shape.numel() + 1).index_put_(
        (places.flatten(),), values.flatten(), accumulate=True
    )
    return flat[:-1].view(shape)


def values_in(like: Tensor, whole: Tensor) -> Tensor:
    """The values that give this dense tensor in the structure of `like`. Of duplicates, one takes all."""
    if not is_structured(like):
        return whole
    places = _places(like)[1].to(whole.device)
    values = torch.cat([whole.flatten(), whole.new_zeros(1)])[places]
    if like.is_sparse and not like.is_coalesced():
        numbers = torch.arange(places.numel(), device=places.device).view(places.shape)
        owners = numbers.new_zeros(whole.numel()).scatter_reduce_(
            0, places.flatten(), numbers.flatten(), "amax"
        )
        values.masked_fill_(owners[places] != numbers, 0)
    return values
