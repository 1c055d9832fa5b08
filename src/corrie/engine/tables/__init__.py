"""Tables: the records of one type by key, and their indexes."""
