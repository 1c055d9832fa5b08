"""Records as Arrow, a column at a time."""
