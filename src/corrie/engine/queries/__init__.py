"""`table.where(...)`: conditions and orders, the choice of an index, and the loops that scan."""
