"""MySQL's binary form of JSON, and its partial updates, as text.

What cannot be read raises `ValueError`, or a `LookupError`.
"""

from __future__ import annotations

import base64
import json
import re
import struct
from typing import Any

from pymysqlreplication.constants import FIELD_TYPE

from corrie.replication.mysql.encodings import packed_at
from corrie.replication.mysql.images import decimal_text

_LARGE, _ARRAY = 1, 2
"""The bits of the four types of objects and arrays."""
_LITERAL, _STRING, _OPAQUE = 4, 12, 15
_LITERALS = (None, True, False)
_NUMBERS = {kind: struct.Struct(f"<{code}") for kind, code in enumerate("hHiIqQd", 5)}
_INLINE = {"H": {4, 5, 6}, "I": {4, 5, 6, 7, 8}}
"""The types that fit where an offset of either width would be."""
_REPLACE, _INSERT, _REMOVE = range(3)
_LEG = re.compile(r'\.("(?:[^"\\]|\\.)*")|\.([^.\[]+)|\[(last)?(-?\d+)?\]')
_dumps = json.JSONEncoder(ensure_ascii=False).encode


def json_text(document: bytes, changes: bytes = b"") -> bytes:
    root, at = [_document(document)], 0
    while at < len(changes):
        operation = changes[at]
        path, at = _counted(changes, at + 1)
        value, at = (b"", at) if operation == _REMOVE else _counted(changes, at)
        _change(root, path.decode(), operation, _document(value))
    return _dumps(root[0]).encode()


def _document(data: bytes) -> Any:
    return _value(data, data[0], 1) if data else None


def _value(data: bytes, kind: int, at: int) -> Any:
    if kind < _LITERAL:
        return _container(data, kind, at)
    if kind == _LITERAL:
        return _LITERALS[data[at]]
    if kind == _STRING:
        return _run(data, at).decode()
    if kind == _OPAQUE:
        return _opaque(data[at], _run(data, at + 1))
    return _NUMBERS[kind].unpack_from(data, at)[0]


def _container(data: bytes, kind: int, start: int) -> Any:
    """A count, a size, and an entry for each key and each value. Offsets are from `start`."""
    code, width = ("I", 4) if kind & _LARGE else ("H", 2)
    (count,), at = struct.unpack_from(f"<{code}", data, start), start + 2 * width
    keys = []
    for _ in range(0 if kind & _ARRAY else count):
        offset, size_bytes = struct.unpack_from(f"<{code}H", data, at)
        keys.append(data[start + offset : start + offset + size_bytes].decode())
        at += width + 2
    values = []
    for inner, offset in struct.iter_unpack(f"<B{code}", data[at : at + count * (1 + width)]):
        values.append(_value(data, inner, at + 1 if inner in _INLINE[code] else start + offset))
        at += 1 + width
    return values if kind & _ARRAY else dict(zip(keys, values, strict=True))


def _run(data: bytes, at: int) -> bytes:
    """Its length comes first, seven bits to a byte."""
    size_bytes = shift = 0
    while True:
        size_bytes |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return data[at : at + size_bytes]


def _opaque(sql_type: int, data: bytes) -> Any:
    """A value of an SQL type, as the server prints it."""
    if sql_type == FIELD_TYPE.NEWDECIMAL:
        return json.loads(decimal_text(data[2:], data[0], data[1]))
    if sql_type not in (
        FIELD_TYPE.DATE,
        FIELD_TYPE.TIME,
        FIELD_TYPE.DATETIME,
        FIELD_TYPE.TIMESTAMP,
    ):
        return f"base64:type{sql_type}:{base64.encodebytes(data).decode().rstrip()}"
    number = int.from_bytes(data, "little", signed=True)
    whole, micros = divmod(abs(number), 1 << 24)
    rest = f"{whole >> 6 & 63:02}:{whole & 63:02}.{micros:06}"
    if sql_type == FIELD_TYPE.TIME:
        return f"{'-' * (number < 0)}{whole >> 12:02}:{rest}"
    year, month = divmod(whole >> 22, 13)
    day = f"{year:04}-{month:02}-{whole >> 17 & 31:02}"
    return day if sql_type == FIELD_TYPE.DATE else f"{day} {whole >> 12 & 31:02}:{rest}"


def _counted(data: bytes, at: int) -> tuple[bytes, int]:
    size_bytes, at = packed_at(data, at)
    return data[at : at + size_bytes], at + size_bytes


def _change(root: list[Any], path: str, operation: int, value: Any) -> None:
    holder: Any = root
    key: Any = 0
    for in_quotes, name, last, index in _LEG.findall(path):
        holder = holder[key]
        if not isinstance(holder, dict if in_quotes or name else list):
            raise ValueError("a partial update of JSON takes a value for an array")
        if in_quotes or name:
            key = name or json.loads(in_quotes)
        else:
            key = max(0, int(index or 0) + (len(holder) - 1 if last else 0))
    if operation == _REMOVE:
        del holder[key]
    elif operation == _REPLACE:
        holder[key] = value
    elif isinstance(holder, list):
        holder.insert(key, value)
    else:
        holder[key] = value
        for name in sorted(holder, key=lambda it: (len(it.encode()), it.encode())):
            holder[name] = holder.pop(name)  # The server's order.
