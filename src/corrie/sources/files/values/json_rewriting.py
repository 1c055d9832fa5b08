"""Rewrites JSON records so that Arrow, which gives each key a column of one type, can parse them.

A map becomes a list of keys and values, a value that is wanted as text is put in quotes, and a
column that is not wanted becomes null. Numbers are copied as they are spelt.
"""

from __future__ import annotations

import json
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from corrie.errors import DataError


class Number(str):
    """A JSON number, as it is spelt."""

    __slots__ = ()


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        ((name, _),) = Counter(name for name, _ in pairs).most_common(1)
        raise DataError(f"an object has the key {name!r:.60} twice")
    return members


_decode = json.JSONDecoder(
    parse_float=Number, parse_int=Number, parse_constant=Number, object_pairs_hook=_object
).decode
_quoted = json.JSONEncoder(ensure_ascii=False).encode


def decoded(text: bytes, line: int) -> dict[str, Any] | None:
    """None if the text is no JSON object, which the parser will report."""
    try:
        record = _decode(text.decode())
    except DataError as error:
        raise DataError(f"line {line:,}: {error}") from None
    except ValueError:
        return None
    return record if isinstance(record, dict) else None


@dataclass(eq=False)
class Rewrite:
    """What is done to the values at one path. By default they are copied."""

    is_text: bool = False
    is_dropped: bool = False
    fields: dict[str, Rewrite] = field(default_factory=dict)
    elements: Rewrite | None = None
    map_values: Rewrite | None = None

    def json_of(self, value: Any) -> str:
        if value is None or self.is_dropped:
            return "null"
        if self.is_text:
            return _quoted(value if isinstance(value, str) else COPY.json_of(value))
        if isinstance(value, list):
            return f"[{','.join(map((self.elements or COPY).json_of, value))}]"
        if not isinstance(value, dict):
            return value if isinstance(value, Number) else _quoted(value)
        if self.map_values is not None:
            entries = (
                f'{{"key":{_quoted(name)},"value":{self.map_values.json_of(it)}}}'
                for name, it in value.items()
            )
            return f"[{','.join(entries)}]"
        members = (
            f"{_quoted(name)}:{self.fields.get(name, COPY).json_of(it)}"
            for name, it in value.items()
        )
        return f"{{{','.join(members)}}}"

    def with_maps(self, kind: pa.DataType) -> pa.DataType:
        """The type that is meant by `kind`, which Arrow gave to the rewritten values."""
        if pa.types.is_struct(kind):
            return pa.struct(
                [(it.name, self.fields.get(it.name, COPY).with_maps(it.type)) for it in kind]
            )
        if not pa.types.is_list(kind):
            return kind
        if self.map_values is None:
            return pa.list_((self.elements or COPY).with_maps(kind.value_type))
        values = kind.value_type.field("value").type if kind.value_type.num_fields else pa.null()
        return pa.map_(pa.string(), self.map_values.with_maps(values))


COPY = Rewrite()
