"""Hashing what a record holds, some of which reads as lists, dicts or arrays."""

from __future__ import annotations

from typing import Any


def hashable(value: Any) -> Any:
    """A form that hashes as a view of the same value does."""
    if isinstance(value, list) or type(value) is tuple:
        return tuple(map(hashable, value))
    if isinstance(value, dict):
        return frozenset((key, hashable(item)) for key, item in value.items())
    if isinstance(value, memoryview) or type(value).__name__ == "ndarray":
        return tuple(value)
    return frozenset(value) if isinstance(value, set) else value
