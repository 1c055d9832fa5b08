"""JSON text to Python values and back, with every number as it was spelt.

A decimal field keeps the digits of `1.10`, and a text field those of `1E3`. So a number that is no
integer stays a `Numeral` until its field is known.
"""

from __future__ import annotations

import json
import re
from collections import Counter
from functools import cache
from typing import Any, TypeAlias

from corrie.errors import DataError
from corrie.sources.files.values import parsing

Numeral: TypeAlias = bytes
"""Nothing else in JSON decodes to bytes, and a class of our own would halve the decoder's speed."""

NOT_FINITE = frozenset(["NaN", "Infinity", "-Infinity"])
"""Among numbers, these texts are numbers too. `corrie dump` writes them."""

_MINUS_ZERO = re.compile(r"-0\s*(?:[,\]}]|\Z)")


class MinusZero(int):
    """The one integer whose spelling `int` forgets."""

    def __repr__(self) -> str:
        return "-0"


def decoder_for(text: str, *, checks_keys: bool = True) -> json.JSONDecoder:
    """With `checks_keys`, which is slower, a key that an object has twice is a `DataError`."""
    return _decoder(checks_keys, bool(_MINUS_ZERO.search(text)))


def decoded(text: str) -> Any:
    return decoder_for(text).decode(text)


def spelt(value: Any) -> str:
    """The JSON of a decoded value, without spaces."""
    if isinstance(value, dict):
        return f"{{{','.join([f'{_quoted(name)}:{spelt(it)}' for name, it in value.items()])}}}"
    if isinstance(value, list):
        return f"[{','.join(map(spelt, value))}]"
    if isinstance(value, Numeral):
        return value.decode()
    if isinstance(value, str):
        return _quoted(value)
    return _CONSTANTS[value] if value is None or isinstance(value, bool) else repr(value)


def free_form(value: Any, path: str) -> str:
    """The JSON of a value whose numbers will be read as ints and floats."""
    try:
        return _encode(value)
    except _NoFloat as error:
        (numeral,) = error.args
    if numeral.decode() not in NOT_FINITE:
        raise LostDigits(numeral, path)
    raise DataError(
        f"{path} is read as JSON, which has no number {spelt(numeral)}; write null in its place, "
        "or give --text"
    )


class LostDigits(DataError):
    def __init__(self, number: object, path: str) -> None:
        self.number = spelt(number)
        super().__init__(
            f"{path} holds {self.number:.80}, which would lose digits as a float; "
            "write that field as text, in quotes, or give --text"
        )


class _NoFloat(Exception):
    pass


def _float(numeral: Numeral) -> float:
    if (text := numeral.decode()) in NOT_FINITE or parsing.loses_digits(text):
        raise _NoFloat(numeral)
    return float(numeral)


_CONSTANTS = {None: "null", True: "true", False: "false"}
_quoted = json.encoder.encode_basestring
_encode = json.JSONEncoder(
    ensure_ascii=False, check_circular=False, separators=(",", ":"), default=_float
).encode


@cache
def _decoder(checks_keys: bool, has_minus_zero: bool) -> json.JSONDecoder:
    return json.JSONDecoder(
        parse_float=str.encode,
        parse_constant=str.encode,
        parse_int=_integer if has_minus_zero else None,
        object_pairs_hook=_object if checks_keys else None,
    )


def _integer(digits: str) -> int:
    return MinusZero() if digits == "-0" else int(digits)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        ((name, _),) = Counter(name for name, _ in pairs).most_common(1)
        raise DataError(f"an object has the key {name!r:.60} twice")
    return members
