"""Small helpers that any layer may use, and that know nothing of datasets."""
