"""The audit of a program that runs once, as its author wrote it: `assay exec` and `assay.watch`."""
