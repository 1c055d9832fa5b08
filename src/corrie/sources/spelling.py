"""How text spells numbers, booleans and times.

A spelling takes only text that loses nothing by being read that way. So `00501` is no integer,
`NA` is no null, and `12E3`, which may be a code, is no float.
"""

from __future__ import annotations

import base64
from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

_DAY = r"\d{4}-\d\d-\d\d"
_TIME = rf"{_DAY}[T ]\d\d:\d\d(:\d\d(\.\d{{1,6}})?)?"
_FLOAT = "|".join(
    [
        r"-?(0|[1-9]\d{0,14})",  # A double holds every integer of 15 digits.
        r"-?(0|[1-9]\d{0,15})?\.\d+([eE][-+]?\d{1,3})?",
        r"-?[1-9][eE][-+]\d{1,3}",
        r"nan|NaN|-?inf|-?Infinity",
    ]
)


@dataclass(frozen=True)
class Spelling:
    description: str
    type: pa.DataType
    pattern: str
    parse: Callable[[pa.Array, pa.DataType], pa.Array] = pc.cast

    def read(self, texts: pa.Array) -> pa.Array | None:
        """The values, or None unless every text is one."""
        matches = pc.match_substring_regex(texts, f"^(?:{self.pattern})$")
        if not pc.all(matches, min_count=0).as_py():
            return None
        try:
            return self.parse(texts, self.type)
        except ValueError:
            # The right look is not enough: 30 February, or an integer beyond 64 bits.
            return None

    def first_misfit(self, texts: pa.Array) -> int:
        """The position of the first text that `read` refuses, given that there is one."""
        low, high = 0, len(texts)
        while high - low > 1:
            middle = (low + high) // 2
            if self.read(texts[low:middle]) is None:
                high = middle
            else:
                low = middle
        return low


def _parse_floats(texts: pa.Array, kind: pa.DataType) -> pa.Array:
    values = pc.cast(texts, kind)
    overflowed = pc.filter(texts, pc.is_inf(values))
    if pc.any(pc.match_substring_regex(overflowed, r"\d")).as_py():
        raise ValueError("beyond the range of a double")
    return values


def _parse_base64(texts: pa.Array, kind: pa.DataType) -> pa.Array:
    return pa.array([text and base64.b64decode(text) for text in texts.to_pylist()], kind)


BOOLEAN = Spelling("true or false", pa.bool_(), "(?i:true|false)")
INTEGER = Spelling("a 64-bit integer without leading zeros", pa.int64(), r"0|-?[1-9]\d*")
FLOAT = Spelling("a number that a double holds", pa.float64(), _FLOAT, _parse_floats)
DATE = Spelling("a date such as 2024-01-31", pa.date32(), _DAY)
LOCAL_TIME = Spelling("a time such as 2024-01-31T12:00:00", pa.timestamp("us"), _TIME)
# An Arrow column has one zone, so it could not keep other offsets.
INSTANT = Spelling(
    "a time such as 2024-01-31T12:00:00Z", pa.timestamp("us", "UTC"), rf"{_TIME}(Z|\+00:00)"
)
BYTES = Spelling("base64", pa.binary(), r"[A-Za-z0-9+/]*={0,2}", _parse_base64)

GUESSABLE = (BOOLEAN, INTEGER, FLOAT, DATE, LOCAL_TIME, INSTANT)
"""What a new column may be taken for, the narrowest first."""

BY_TYPE = {spelling.type: spelling for spelling in (*GUESSABLE, BYTES)}
