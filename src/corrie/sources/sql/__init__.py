"""A query's rows, as an Arrow stream."""
