"""Encodes an event as a line of JSON, so that a collector reads it as a pipeline would."""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any

from corrie.runtime import env
from corrie.stream.kernels.kinds import plain_value

_NO_EVENTS = (str, bytes, int, float, list, type(None))
_MARK = env.random_bytes(16).hex()
"""`json` writes no more digits than a float has, so a longer decimal goes through it as text."""
_MARKED = re.compile(f'"{_MARK}([^"]*)"')


def json_line(event: object, fields: Sequence[str] | None) -> bytes:
    if isinstance(event, _NO_EVENTS) or type(event) is tuple:
        # It is sent as text, so that the collector rejects it with the usual reason.
        event = repr(event)[:1000]
    elif fields is not None and isinstance(event, Mapping):
        event = {name: event.get(name) for name in fields}
    elif fields is not None:
        event = {name: getattr(event, name, None) for name in fields}
    elif isinstance(event, tuple):
        event = _attributes(event)
    line = f"{_encode(event)}\n"
    return (_MARKED.sub(r"\1", line) if _MARK in line else line).encode()


def _plain(value: Any) -> object:
    """Converts a value that `json` cannot encode."""
    if isinstance(value, Decimal) and value.is_finite() and Decimal(repr(float(value))) != value:
        return f"{_MARK}{value:e}"
    plain = value if type(value) is datetime else plain_value(value)
    if type(plain) is datetime:
        return plain.isoformat()
    if plain is not value:
        return plain
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Sequence) and not isinstance(value, bytes | bytearray | memoryview):
        return list(value)
    return _attributes(value)


def _attributes(holder: Any) -> dict[str, object]:
    names = (*_declared(holder.__class__), *getattr(holder, "__dict__", ()))
    return {name: getattr(holder, name, None) for name in names if not name.startswith("_")}


@functools.lru_cache(maxsize=256)
def _declared(kind: type) -> tuple[str, ...]:
    """The fields that are not in `__dict__`: slots, and those of a named tuple."""
    names: list[str] = []
    for base in kind.__mro__:
        for listing in ("__slots__", "_fields"):
            listed = vars(base).get(listing, ())
            names += [listed] if isinstance(listed, str) else listed
    return tuple(name for name in names if isinstance(name, str))


_encode = json.JSONEncoder(separators=(",", ":"), default=_plain, skipkeys=True).encode
