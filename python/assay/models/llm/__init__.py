"""Causal language models of the transformers library: their configs, sizes, weights and steps."""
