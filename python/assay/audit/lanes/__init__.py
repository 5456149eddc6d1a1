"""Computing in fp64: one op, one fragment, or a whole program beside its real execution."""
