"""A column of a field's default, for Arrow input that lacks the field.

The column is input like any other, so it is checked by the same code.
"""

from __future__ import annotations

from datetime import datetime, time
from decimal import Decimal
from enum import Enum
from functools import partial
from typing import Any
from uuid import UUID

import pyarrow as pa

from corrie.errors import DataError
from corrie.schema.shapes import (
    ListOf,
    LogicalKind,
    MapOf,
    Member,
    Scalar,
    SetOf,
    Shape,
    Struct,
    is_kind,
)
from corrie.schema.unions import only_option


def default_column(member: Member, rows: int, where: str) -> pa.Array:
    default = member.default
    assert default is not None
    try:
        first, second = (_as_input(default(), member.shape) for _ in range(2))
        if repr(first) == repr(second):
            return pa.array([first]).take(pa.repeat(0, rows))
        # A factory such as uuid4 means each row to have its own.
        rest = [_as_input(default(), member.shape) for _ in range(rows - 2)]
        return pa.array([first, second, *rest][:rows])
    except (pa.ArrowException, AttributeError, OverflowError, TypeError) as error:
        raise DataError(
            f"the input has no column for {where}, and its default cannot be stored: {error}"
        ) from error


def _as_input(value: Any, shape: Shape) -> object:
    """`value` in types from which Arrow infers a column that loses nothing."""
    if value is None:
        return None
    match shape := only_option(shape):
        case Struct():
            stored = (member for member in shape.members if member.stored and member.declared)
            get = value.get if isinstance(value, dict) else partial(getattr, value)
            return {m.name: _as_input(get(m.attribute), m.shape) for m in stored}
        case ListOf() | SetOf():
            return [_as_input(element, shape.element) for element in value]
        case MapOf():
            return [
                {"key": _as_input(key, shape.key), "value": _as_input(item, shape.value)}
                for key, item in value.items()
            ]
        case Scalar(vector=vector) if vector and not isinstance(value, bytes):
            return list(value)
    if isinstance(value, Enum) and getattr(shape, "enum", None):
        return value.name or ""  # The empty Flag has no name.
    if isinstance(value, datetime | time):
        return value.isoformat()
    is_text = isinstance(value, Decimal | UUID) or is_kind(shape, LogicalKind.TEXT)
    return str(value) if is_text else value
