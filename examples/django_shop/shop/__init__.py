"""A shop whose pages read from memory, and are never stale after a save."""
