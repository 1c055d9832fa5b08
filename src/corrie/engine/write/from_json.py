"""The values that JSON has no type for, from the text that `to_json` writes for them."""

from __future__ import annotations

import re
from base64 import b64decode
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from typing import Any
from uuid import UUID

from corrie.engine.base.refusal import Refused
from corrie.schema.retyping import value_type
from corrie.schema.shapes import Shape

_SECONDS = re.compile(r"(-?)PT(\d+)(?:\.(\d{1,6}))?S", re.ASCII)


def parser_for(shape: Shape) -> Callable[[Any], object] | None:
    """It leaves a value that is not text as it is."""
    kind = value_type(shape)
    return partial(_parse, *_PARSERS[kind]) if kind in _PARSERS else None


def _parse(parse: Callable[[str], object], wanted: str, value: object) -> object:
    if parse is Decimal and isinstance(value, float):
        value = repr(value)
    if not isinstance(value, str):
        return value
    try:
        return parse(value)
    except (ArithmeticError, LookupError, ValueError):
        raise Refused(value, f"which is not {wanted}") from None


def _duration(text: str) -> timedelta:
    found = _SECONDS.fullmatch(text)
    if found is None:
        raise ValueError(text)
    span = timedelta(seconds=int(found[2]), microseconds=int((found[3] or "").ljust(6, "0")))
    return -span if found[1] else span


def _datetime(text: str) -> datetime:
    if ":" not in text:  # Python would take a bare date for its midnight.
        raise ValueError(text)
    return datetime.fromisoformat(text)


# Numbers and bools are text where they are the keys of a map.
_PARSERS: dict[str, tuple[Callable[[str], object], str]] = {
    **dict.fromkeys(("INT", "LONG", "WIDE_INTEGER"), (int, "an integer")),
    **dict.fromkeys(("FLOAT", "DOUBLE"), (float, "a number")),
    **dict.fromkeys(("DATETIME", "JAVA_INSTANT", "JAVA_DATE"), (_datetime, "an ISO 8601 datetime")),
    "BOOLEAN": ({"true": True, "false": False}.__getitem__, "true or false"),
    "BYTES": (partial(b64decode, validate=True), "base64"),
    "DURATION": (_duration, "a duration such as PT1.5S"),
    "DECIMAL": (Decimal, "a decimal number"),
    "DATE": (date.fromisoformat, "a date such as 2024-12-31"),
    "TIME": (time.fromisoformat, "a time such as 23:59:59"),
    "UUID": (UUID, "a UUID"),
}
