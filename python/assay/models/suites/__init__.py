"""One module for each suite. Each offers `names` and `recipe`."""
