"""Reduces a finding to a small program. `assay repro` starts this package, then writes and verifies the script."""
