"""The process that `assay run` starts for each case. Its supervisor is in src/app/run/."""
