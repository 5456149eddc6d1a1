"""Real text architectures at two layers, small enough to audit in seconds. Each function is a builder."""

import torch
import transformers

WORDS, BATCH, LENGTH = 1003, 4, 48
# The usual range of 0.02 would leave attention almost uniform at this width.
SHARED = {"vocab_size": WORDS, "initializer_range": 0.1, "use_cache": False}
SIZES = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}


def _labelled(model, **inputs):
    tokens, labels = torch.randint(WORDS, (2, BATCH, LENGTH))
    return model.eval(), {"input_ids": tokens.clone(), "labels": labels.clone(), **inputs}


def bert():
    config = transformers.BertConfig(**SHARED, **SIZES, intermediate_size=128)
    is_word = torch.arange(LENGTH) < LENGTH - 8 * torch.arange(BATCH)[:, None]
    return _labelled(transformers.BertForMaskedLM(config), attention_mask=is_word.long())


def gpt2():
    config = transformers.GPT2Config(**SHARED, **SIZES, bos_token_id=0, eos_token_id=0)
    return _labelled(transformers.GPT2LMHeadModel(config))


def llama():
    config = transformers.LlamaConfig(**SHARED, **SIZES, intermediate_size=128, num_key_value_heads=2)
    return _labelled(transformers.LlamaForCausalLM(config))


def t5():
    sizes = {"d_model": 64, "d_kv": 16, "d_ff": 128, "num_layers": 2, "num_heads": 4}
    config = transformers.T5Config(**SHARED, **sizes, decoder_start_token_id=0)
    return _labelled(transformers.T5ForConditionalGeneration(config))
