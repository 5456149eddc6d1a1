"""Ten small models with their published weights, for the field test on a CPU.

assay run benchmarks/pretrained_models.py:distilgpt2 --dtype bfloat16
"""

import torch
import transformers

TEXT = [
    "A sum of many small terms stalls when its accumulator has too few bits.",
    "Rounding is no fault. But a kernel that reads its result before storing it is wrong, now and then.",
]


def _load(name, kind=transformers.AutoModel):
    model = kind.from_pretrained(name, dtype=torch.float32)
    model.config.use_cache = False
    return model


def _tokens(name):
    """Two sentences, the shorter one padded."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return dict(tokenizer(TEXT, padding=True, return_tensors="pt"))


def _text_model(name, kind=transformers.AutoModel):
    return _load(name, kind), _tokens(name)


def _noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def minilm():
    return _text_model("sentence-transformers/all-MiniLM-L6-v2")


def mpnet():
    return _text_model("sentence-transformers/all-mpnet-base-v2")


def distilbert():
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    return _text_model(name, transformers.AutoModelForSequenceClassification)


def roberta():
    return _text_model("FacebookAI/roberta-base", transformers.AutoModelForMaskedLM)


def distilgpt2():
    return _text_model("distilbert/distilgpt2", transformers.AutoModelForCausalLM)


def t5():
    model, tokens = _text_model("google-t5/t5-small", transformers.AutoModelForSeq2SeqLM)
    return model, tokens | {"decoder_input_ids": tokens["input_ids"].clone()}


def dinov2():
    return _load("facebook/dinov2-small"), (_noise(1, 3, 224, 224),)


def vit():
    model = _load("google/vit-base-patch16-224", transformers.AutoModelForImageClassification)
    return model, (_noise(1, 3, 224, 224),)


def whisper():
    model = _load("openai/whisper-tiny")
    start = torch.full((1, 4), model.config.decoder_start_token_id)
    return model, {"input_features": _noise(1, 80, 3000) / 2, "decoder_input_ids": start}


def wav2vec2():
    return _load("facebook/wav2vec2-base-960h"), (_noise(1, 16000),)
