"""The audit: it drives the program under test and moves tensors to the native judge."""
