"""The building blocks of the C loops: memory, bits, hash tables, values and threads."""
