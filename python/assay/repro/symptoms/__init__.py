"""Faults that take more to see than a look at a result: the lines for that, and how they are judged."""
