"""Finds out quickly that weights cannot be had. The libraries' own downloads retry for minutes."""

import urllib.request
from pathlib import Path

import torch

from assay.models.recipe import library

_TIMEOUT_SECONDS = 5


def require_hub_file(repository: str, *alternatives: str) -> None:
    """Raises unless one of the files is in the Hugging Face cache, or the hub offers the repository."""
    hub = library("huggingface_hub")
    if not any(isinstance(hub.try_to_load_from_cache(repository, name), str) for name in alternatives):
        hub.get_hf_file_metadata(hub.hf_hub_url(repository, "config.json"), timeout=_TIMEOUT_SECONDS)


def require_url(url: str) -> None:
    """Raises unless the file is in PyTorch's cache, or its server offers it."""
    if not Path(torch.hub.get_dir(), "checkpoints", url.rpartition("/")[2]).exists():
        urllib.request.urlopen(urllib.request.Request(url, method="HEAD"), timeout=_TIMEOUT_SECONDS).close()
