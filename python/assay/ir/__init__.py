"""Ops, fragments, dtypes and tensors as plain data. This layer imports no other."""
