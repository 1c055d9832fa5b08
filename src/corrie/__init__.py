"""A large, changing dataset in the memory of every process that needs it."""
