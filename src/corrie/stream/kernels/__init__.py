"""The compiled loops of rollups. Nothing here does I/O, takes a lock or decides a policy."""
