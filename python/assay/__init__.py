"""Assay judges eager ops, compiled kernels and graph rewrites against fp64."""
