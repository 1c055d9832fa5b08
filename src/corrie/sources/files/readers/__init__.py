"""One reader for each file format. Each gives batches of rows."""
