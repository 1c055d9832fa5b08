"""Decoded JSON values into the Arrow form of a stored field that is no record, list or map.

Bytes and durations are read as `corrie dump` spells them. A field of numbers or booleans also
reads values of another JSON kind, such as "5" and "N/A", as a table's cells are read. `coerced`
finds those, so that the field can widen instead, or the user be told.
"""

from __future__ import annotations

import base64
import re
from collections.abc import Callable
from datetime import timedelta
from decimal import Decimal
from math import floor
from types import NoneType
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from corrie.errors import DataError
from corrie.schema.schemas import FieldType
from corrie.schema.shapes import (
    ListOf,
    Logical,
    LogicalKind,
    MapOf,
    Scalar,
    SetOf,
    Shape,
    Struct,
    Wrapper,
    is_kind,
    is_mixed,
    travels_as_json,
)
from corrie.schema.unions import only_option
from corrie.sources.files.values import json_text, parsing, profiles
from corrie.sources.files.values.json_text import NOT_FINITE, MinusZero, Numeral, spelt
from corrie.sources.files.values.parsing import ANY, Kind

EXACT_IN_A_DOUBLE = 2**53
MAY_LOSE_DIGITS = 1e13
"""Below this, only a number that becomes zero is changed by a double."""
TARGETS = {pa.int64(): profiles.INTEGER, pa.float64(): profiles.FLOAT, pa.bool_(): profiles.BOOLEAN}

_SCALAR_TYPES = {
    FieldType.INT: pa.int64(),
    FieldType.LONG: pa.int64(),
    FieldType.FLOAT: pa.float64(),
    FieldType.DOUBLE: pa.float64(),
    FieldType.BOOLEAN: pa.bool_(),
    FieldType.STRING: pa.string(),
    FieldType.BYTES: pa.binary(),
}
_DOUBTFUL_NUMBER = r"\d{14}\.|\d[eE][-+]?\d{3}|\.0{200}"
_EMPTY_OBJECT = pa.struct([])
_DURATION = re.compile(r"PT(\d{1,14}(?:\.\d{1,9})?)S")


def arrow_type(shape: Shape) -> pa.DataType:
    """Dates, decimals and the like are text, which the producer reads."""
    if travels_as_json(shape):
        return pa.json_()
    match shape := only_option(shape):
        case Wrapper():
            return arrow_type(shape.scalar)
        case Scalar():
            return _SCALAR_TYPES[shape.type]
        case Logical(kind=LogicalKind.DURATION):
            return pa.duration("us")
        case Struct():
            return pa.struct([(member.name, arrow_type(member.shape)) for member in shape.members])
        case ListOf() | SetOf():
            return pa.list_(arrow_type(shape.element))
        case MapOf():
            return pa.map_(arrow_type(shape.key), arrow_type(shape.value))
    return pa.string()


def is_text(shape: Shape) -> bool:
    scalar = shape.scalar if isinstance(shape, Wrapper) else shape
    return isinstance(scalar, Scalar) and scalar.type is FieldType.STRING


def fits(kind: pa.DataType, shape: Shape) -> bool:
    """Whether the producer takes, as they are, values that Arrow has parsed as `kind`."""
    if types.is_null(kind):
        return True
    if travels_as_json(shape):
        return kind == _EMPTY_OBJECT and is_kind(shape, LogicalKind.JSON)
    if isinstance(shape, Struct) and types.is_struct(kind):
        members = {member.name: member.shape for member in shape.members}
        return all(fits(it.type, members[it.name]) for it in kind if it.name in members)
    if isinstance(shape, ListOf | SetOf) and types.is_list(kind):
        return fits(kind.value_type, only_option(shape.element))
    wanted = arrow_type(shape)
    return bool(kind == wanted or (kind, wanted) == (pa.int64(), pa.float64()))


def completed(kind: pa.DataType, stored: Shape | None, may_drop: bool) -> pa.DataType:
    """The type of parsed values, with what no value shows.

    A stored field that every object lacks is null, unless it `may_drop` out. New objects that are
    always empty are JSON, since later ones may have any keys.
    """
    if types.is_list(kind):
        element = only_option(stored.element) if isinstance(stored, ListOf | SetOf) else None
        return pa.list_(completed(kind.value_type, element, may_drop))
    if not types.is_struct(kind):
        return kind
    if kind == _EMPTY_OBJECT and not isinstance(stored, Struct | MapOf):
        return pa.json_()
    members = {it.name: it.shape for it in stored.members} if isinstance(stored, Struct) else {}
    found = {it.name: completed(it.type, members.get(it.name), may_drop) for it in kind}
    return pa.struct(found if found and may_drop else dict.fromkeys(members, pa.null()) | found)


def takes(shape: Shape, values: list[Any]) -> bool:
    """Whether a stored field takes these values as they are, whatever is inside of them."""
    kinds = set(map(type, values)) - {NoneType}
    match shape:
        case Struct():
            return kinds <= {dict}
        case ListOf() | SetOf():
            return kinds <= {list}
        case MapOf():
            lists = (it for it in values if type(it) is list)
            return kinds <= {dict, list} and all(_is_map(it, shape) for it in lists)
    if coerced(values, shape):
        return False
    try:
        converted(values, shape, "", lambda: None)
    except DataError:
        return False
    return True


def coerced(values: list[Any], shape: Shape) -> list[int]:
    """The positions of the values that are of another JSON kind than these numbers or booleans."""
    kind = arrow_type(shape)
    if kind not in TARGETS:
        return []
    own = {bool, NoneType} if kind == pa.bool_() else {int, MinusZero, Numeral, NoneType}
    if set(map(type, values)) <= own:
        return []
    words = NOT_FINITE if kind == pa.float64() else ()
    return [
        position
        for position, it in enumerate(values)
        if type(it) not in own and not (type(it) is str and it in words)
    ]


def converted(values: list[Any], shape: Shape, path: str, on_cut: Callable[[], None]) -> list[Any]:
    """The values as `pa.array` takes them. `on_cut` is called if nanoseconds are lost."""
    if travels_as_json(shape):
        return free_forms(values, path)
    kind, found = arrow_type(shape), set(map(type, values)) - {NoneType}
    if kind == pa.float64() and found <= {int, Numeral}:
        return floats(values, path)
    if kind == pa.int64() and found == {int} and _are_longs(values):
        return values
    if (kind, found) in ((pa.bool_(), {bool}), (pa.string(), {str})):
        return values
    if is_text(shape):
        for value in (it for it in values if it is not None and type(it) is not str):
            raise DataError(
                f"{path} is {shown(value)}, but the stored field takes text, in quotes; give "
                f"--alter to make the field JSON, or --text {path} to store the value as text"
            )
    if is_kind(shape, LogicalKind.DECIMAL, LogicalKind.WIDE_INTEGER):
        values = [spelt(it) if _is_number(it) else it for it in values]
    return [None if it is None else _value(it, kind, path, on_cut) for it in values]


def texts(values: list[Any]) -> list[Any]:
    """A value that is no text becomes its JSON."""
    if set(map(type, values)) <= {str, NoneType}:
        return values
    return [it if it is None or isinstance(it, str) else spelt(it) for it in values]


def free_forms(values: list[Any], path: str) -> list[str | None]:
    return [None if it is None else json_text.free_form(it, path) for it in values]


def check_digits(texts: pa.Array, path: str) -> None:
    """Refuses JSON with a number that a float would change, as a file of JSON would be."""
    plain = texts.cast(pa.large_string())
    for text in plain.filter(pc.match_substring_regex(plain, _DOUBTFUL_NUMBER)).to_pylist():
        try:
            value = json_text.decoder_for(text, checks_keys=False).decode(text)
        except (ValueError, RecursionError):
            continue  # The producer reports it.
        json_text.free_form(value, path)


def floats(values: list[Any], path: str) -> list[float | None]:
    try:
        numbers = [None if it is None else float(it) for it in values]
    except OverflowError:
        raise json_text.LostDigits(next(filter(_loses_digits, values)), path) from None
    for number, value in zip(numbers, values, strict=True):
        if number is not None and not 0 < abs(number) < MAY_LOSE_DIGITS and _loses_digits(value):
            raise json_text.LostDigits(value, path)
    return numbers


def from_cell(text: str | None, shape: Shape, path: str) -> Any:
    """A table's cell as a JSON value. In a field that may hold text, it needs no JSON quotes."""
    mixed = is_mixed(shape)
    if text is None or not (mixed or isinstance(shape, Struct | ListOf | SetOf | MapOf)):
        return text
    try:
        return json_text.decoded(text or ('""' if mixed else "null"))
    except (ValueError, RecursionError):
        if mixed and not text.startswith(("{", "[")):
            return text
        raise mismatch(text, path, "JSON") from None


def pairs(entries: Any, path: str) -> Any:
    if isinstance(entries, dict):
        return entries.items()
    found = [(it.get("key"), it.get("value")) if isinstance(it, dict) else it for it in entries]
    if not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in found):
        raise mismatch(entries, path, "an object, or a list of pairs")
    return found


def mismatch(value: Any, path: str, wanted: str) -> DataError:
    return DataError(
        f"{path} is {shown(value)}, but the stored field takes {wanted}; "
        "fix the value, or change the field with --alter"
    )


def shown(value: Any) -> str:
    return (repr(value) if isinstance(value, str) else spelt(value))[:80]


def _is_map(entries: list[Any], shape: MapOf) -> bool:
    """Whether a list is how `corrie dump` could spell this map."""
    try:
        return not is_text(shape.key) and all(key is not None for key, _ in pairs(entries, ""))
    except DataError:
        return False


def _is_number(value: object) -> bool:
    return isinstance(value, int | Numeral) and not isinstance(value, bool)


def _are_longs(values: list[int | None]) -> bool:
    integers = [0, *filter(None, values)]
    return min(integers) >= -(2**63) and max(integers) < 2**63


def _loses_digits(value: object) -> bool:
    if isinstance(value, Numeral):
        return parsing.loses_digits(value.decode())
    return isinstance(value, int) and abs(value) > EXACT_IN_A_DOUBLE


def _value(value: Any, kind: pa.DataType, path: str, on_cut: Callable[[], None]) -> Any:
    if target := TARGETS.get(kind):
        return _parsed(value, target, path)
    if not isinstance(value, str):
        raise mismatch(value, path, "text, in quotes")
    if kind == pa.binary():
        try:
            return base64.b64decode(value, validate=True)
        except ValueError:
            raise mismatch(value, path, "base64") from None
    if kind == pa.string():
        return value
    match = _DURATION.fullmatch(value.removeprefix("-"))
    if not match or (micros := Decimal(match[1]) * 10**6) >= 2**63:
        raise mismatch(value, path, "a duration such as PT1.5S")
    if micros % 1:
        on_cut()
    return timedelta(microseconds=floor(-micros if value.startswith("-") else micros))


def _parsed(value: Any, target: profiles.Target, path: str) -> Any:
    text = value if isinstance(value, str) else spelt(value)
    if isinstance(value, Numeral):
        text = str(Decimal(text))  # As text, 12E3 would be taken for a code.
    readings = target.read(text).readings
    is_unambiguous = len(readings) == 1 or "," not in text
    choices = [readings[it] for it in (ANY, ".", ",") if it in readings and is_unambiguous]
    found, plain = choices[0] if choices else (None, "")
    if found is Kind.NULL:
        return None
    if found not in target.kinds:
        raise mismatch(value, path, target.description)
    if target is profiles.BOOLEAN:
        return plain == "true"
    return float(plain) if target is profiles.FLOAT else int(Decimal(plain))
