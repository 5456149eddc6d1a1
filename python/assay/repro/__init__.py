"""Reduces a finding to a small program. `assay repro` starts this, then writes and verifies the script."""
