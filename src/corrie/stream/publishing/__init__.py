"""From saved rows to versions of a dataset."""
