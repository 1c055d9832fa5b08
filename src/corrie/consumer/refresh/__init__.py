"""Keeping a consumer current, and telling its user about that."""
