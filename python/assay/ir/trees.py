"""Nested lists, tuples and dicts. Far quicker than a pytree, which matters once per op."""

from collections.abc import Callable, Iterator
from typing import Any

import torch


def flatten(tree: Any) -> Iterator[Any]:
    if isinstance(tree, list | tuple):
        for branch in tree:
            yield from flatten(branch)
    elif isinstance(tree, dict):
        yield from flatten(list(tree.values()))
    else:
        yield tree


def tensors_in(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in flatten(tree) if isinstance(leaf, torch.Tensor)]


def dtypes_in(tree: Any) -> tuple[torch.dtype | None, ...]:
    return tuple(leaf.dtype if isinstance(leaf, torch.Tensor) else None for leaf in flatten(tree))


def substitute(tree: Any, change: Callable[[Any], Any]) -> Any:
    """`tree` with `change` applied to each leaf."""
    if isinstance(tree, list):
        return [substitute(branch, change) for branch in tree]
    if isinstance(tree, tuple):
        return tuple([substitute(branch, change) for branch in tree])
    if isinstance(tree, dict):
        return {key: substitute(branch, change) for key, branch in tree.items()}
    return change(tree)


def with_tensors(tree: Any, change: Callable[[torch.Tensor], Any]) -> Any:
    return substitute(tree, lambda leaf: change(leaf) if isinstance(leaf, torch.Tensor) else leaf)
