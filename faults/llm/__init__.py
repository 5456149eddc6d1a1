"""The programs of `llm:TYPE` rows for benchmarks/allclose.py, which reads that name as llm.TYPE()."""

import json

import torch

from assay import models
from assay._native import CaseRequest


class _Conversation(torch.nn.Module):
    """A prompt and two decode steps on a static cache."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, tokens):
        from transformers import StaticCache

        cache = StaticCache(config=self.model.config, max_cache_len=26)
        return [self.model(input_ids=part, cache=cache).logits for part in tokens.split([13, 1, 1], 1)]


def llama():
    key = {"suite": "llm", "model": "llama", "dtype": "bfloat16", "mode": "inference", "device": "cpu"}
    request = {"key": key, "settings": {"weights": "random", "size": "small"}}
    model, _, _ = models.load(CaseRequest.from_json(json.dumps(request))).instance(0)
    return _Conversation(model), torch.randint(model.config.vocab_size, (2, 15))
