"""Finding and loading the versions of a chain."""
