"""Loading what a command reads, and keys from their text."""

from __future__ import annotations

import base64
from collections.abc import Callable
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from corrie.consumer import Consumer
from corrie.engine.header import Header
from corrie.engine.state import State
from corrie.engine.table import Table, type_name_in
from corrie.errors import BlobError, DataError, UsageError
from corrie.schema.paths import KeyPart
from corrie.schema.schemas import FieldType
from corrie.schema.shapes import Logical, LogicalKind, Scalar, Wrapper
from corrie.store import names
from corrie.store.announcement import read_announcement
from corrie.store.fetching import fetch_header
from corrie.store.opening import open_store

_PARSERS: dict[str, Callable[[str], Any]] = {
    FieldType.INT.name: int,
    FieldType.LONG.name: int,
    FieldType.FLOAT.name: float,
    FieldType.DOUBLE.name: float,
    FieldType.BOOLEAN.name: lambda text: {"true": True, "false": False}[text.lower()],
    FieldType.BYTES.name: lambda text: base64.b64decode(text, validate=True),
    LogicalKind.DATETIME.name: datetime.fromisoformat,
    LogicalKind.DATE.name: date.fromisoformat,
    LogicalKind.DURATION.name: lambda text: timedelta(seconds=float(text)),
    LogicalKind.DECIMAL.name: Decimal,
    LogicalKind.UUID.name: UUID,
}


def load(store: str, version: int | None, only: str | None = None) -> State:
    with Consumer(store, follow=False, version=version, include=only) as consumer:
        return consumer.state


def load_table(store: str, version: int | None, type_name: str) -> Table[Any]:
    """Leaves the other types out, if the header is there to say that this one exists."""
    header = announced_header(store) if version is None else None
    only = None if header is None else type_name_in(header.schemas, type_name)
    return load(store, version, only)[type_name]


def announced_header(store: str) -> Header | None:
    """`None` leaves it to a full load, to get by without the header or to say what is wrong."""
    with open_store(store) as opened:
        announcement = read_announcement(opened)
        if announcement is None:
            return None
        try:
            return fetch_header(opened, names.header(announcement.version))
        except BlobError:
            return None


def key_parts(table: Table[Any]) -> tuple[KeyPart, ...]:
    if not table.schema.key:
        raise UsageError(f"{table.schema.name} has no key; `corrie dump` prints all its records")
    return table.key_parts


def key_value(part: KeyPart, text: str) -> Any:
    """The stored type decides, so `00501` keeps its zeros where keys are text."""
    shape = part.shape.scalar if isinstance(part.shape, Wrapper) else part.shape
    if isinstance(shape, Scalar):
        kind = shape.type.name
    else:
        # A path that ends in "!" has the ordinal for its value.
        kind = shape.kind.name if isinstance(shape, Logical) else FieldType.INT.name
    try:
        return _PARSERS.get(kind, str)(text)
    except (ValueError, KeyError, ArithmeticError):
        raise DataError(f"{text!r} is no value of {part.name}, which is a {kind.lower()}") from None
