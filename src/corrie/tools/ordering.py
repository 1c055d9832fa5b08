"""The order in which keys are shown."""

from __future__ import annotations

from datetime import UTC, datetime
from enum import Enum
from typing import Any


def rank(key: Any) -> Any:
    """A sort key. Nulls come first and NaNs last, and naive times count as UTC."""
    if isinstance(key, tuple):
        return tuple(map(rank, key))
    if isinstance(key, datetime) and key.tzinfo is None:
        key = key.replace(tzinfo=UTC)
    if isinstance(key, Enum):
        key = key.name
    return (0,) if key is None else (1, key) if key == key else (2,)
