"""What a database back end provides for a query: its columns, and its rows in batches."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import pyarrow as pa

from corrie.schema.shapes import Struct


class Column(NamedTuple):
    field: pa.Field
    to_arrow: Callable[[Sequence[Any], pa.DataType], pa.Array] = pa.array


class Cursor(Protocol):
    is_typed: bool
    """Whether numbers come in the widths that their columns declare."""

    def columns(self, stored: Struct | None) -> list[Column]: ...
    def fetch(self, count: int) -> Sequence[Sequence[Any]]: ...
