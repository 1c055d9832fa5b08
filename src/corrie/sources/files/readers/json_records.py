"""Where the records of a JSON document are: at its top, or in a list or an object inside it.

A place is a dotted path, as `--records` takes it. The path `.` is the document itself.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from corrie.errors import DataError
from corrie.sources.files.column_request import matched
from corrie.sources.files.readers.json_scanner import Scanner, Value

_NAME_FIELD = "key"
_MAX_PLACES = 5
"""How many places are kept for a message, when there are several."""


class _Place(NamedTuple):
    path: str
    is_list: bool


def top_records(scanner: Scanner) -> Iterator[Value]:
    """The elements of an array, or objects one after another."""
    if scanner.peek() != "[":
        while scanner.peek():
            yield scanner.value()
        return
    for _ in scanner.elements():
        yield scanner.value()
    if scanner.peek():
        raise DataError("more text follows the array; keep all records in one array")


def records_at(scanner: Scanner, path: str, key: Collection[str]) -> Iterator[Value]:
    """The records at the path. A file may hold several documents, such as pages of results."""
    name_field = None
    while scanner.peek():
        is_found = False
        for _ in _stops_at(scanner, path.removeprefix(".")):
            is_found = True
            if scanner.peek() == "[":
                yield from (scanner.value() for _ in scanner.elements())
            elif scanner.peek() == "{":
                for name in scanner.members():
                    record = scanner.value()
                    if not isinstance(record.decoded, dict):
                        raise DataError(
                            f"{name!r:.60} on line {record.line:,} is not a JSON object, as a "
                            "record must be; check --records"
                        )
                    name_field = name_field or _name_field(record, key)
                    yield _with_name(record, name_field, name)
            else:
                line = scanner.value().line
                raise DataError(f"{path} on line {line:,} is no list or object; check --records")
        if not is_found:
            raise DataError(f"it has nothing at {path}; check --records")


def find_records(scanner: Scanner, key: Collection[str]) -> str | None:
    """The path of the records, if the document is one object that lacks the key and wraps them."""
    if not key or scanner.peek() != "{":
        return None
    search = _Search(scanner, key)
    try:
        has_key, places = search.in_object("")
    except DataError:
        return None  # Reading the records reports the fault, in terms of the file's format.
    if has_key or scanner.peek():
        return None
    paths = [it.path for it in places if it.is_list] or [it.path for it in places]
    if len(paths) > 1:
        raise DataError(
            f"{' and '.join(paths[:_MAX_PLACES])} each have records with the key; "
            "choose one with --records"
        )
    if not paths and search.has_nested_values:
        raise DataError(
            f"it is one object, and neither it nor any list in it has {', '.join(key)}; "
            "check the key, or say where the records are with --records"
        )
    return paths[0] if paths else None


class _Search:
    def __init__(self, scanner: Scanner, key: Collection[str]) -> None:
        self._scanner, self._key = scanner, key
        self.has_nested_values = False

    def in_object(self, path: str) -> tuple[bool, list[_Place]]:
        """Whether the next object has the key, and the places in it whose records have it."""
        scanner, places = self._scanner, []
        missing, member_count, record_count = list(self._key), 0, 0
        for name in scanner.members():
            missing = _missing(missing, [name])
            if not missing and not path:
                return True, []
            member_count += 1
            mark, inner = scanner.peek(), f"{path}.{name}"
            self.has_nested_values |= mark in ("{", "[")
            if mark == "{":
                is_record, found = self.in_object(inner)
                record_count += is_record
                places += found
            elif mark != "[":
                scanner.value()
            elif self._list_has_key():
                places.append(_Place(inner[1:], is_list=True))
            if len(places) > _MAX_PLACES:
                places = sorted(places, key=lambda it: not it.is_list)[:_MAX_PLACES]
        if record_count == member_count > 0:
            # The lists inside several records are their fields. One may be just another wrapper.
            places = [_Place(path[1:] or ".", is_list=False), *(places * (record_count == 1))]
        return not missing, places

    def _list_has_key(self) -> bool:
        has_key = False
        for _ in self._scanner.elements():
            element = self._scanner.value().decoded
            has_key = has_key or (isinstance(element, dict) and not _missing(self._key, element))
        return has_key


def _missing(key: Iterable[str], names: Collection[str]) -> list[str]:
    """The paths of the key that start with none of these names."""
    starts = {path: {path, path.removesuffix("!").partition(".")[0]} for path in key}
    return [path for path, it in starts.items() if it.isdisjoint(matched(names, it))]


def _stops_at(scanner: Scanner, path: str) -> Iterator[None]:
    """Stops before each value at the path, which passes through every element of a list."""
    if not path:
        yield
    elif scanner.peek() == "[":
        for _ in scanner.elements():
            yield from _stops_at(scanner, path)
    elif scanner.peek() == "{":
        for name in scanner.members():
            if f"{path}.".startswith(f"{name}."):
                yield from _stops_at(scanner, path[len(name) + 1 :])
            else:
                scanner.skip_value()
    else:
        scanner.value()


def _name_field(first: Value, key: Collection[str]) -> str:
    missing = _missing(key, first.decoded)
    return missing[0].removesuffix("!").partition(".")[0] if len(missing) == 1 else _NAME_FIELD


def _with_name(record: Value, field: str, name: str) -> Value:
    """The record with the name that it has in its object as one more field."""
    if field not in record.decoded:
        front = json.dumps({field: name})[:-1] + "," * bool(record.decoded)
        return record._replace(text=front + record.text[1:])
    if str(record.decoded[field]) != name:
        raise DataError(
            f"the record {name!r:.60} on line {record.line:,} has another value in {field!r}, "
            "where its name would go; give --key a new field's name"
        )
    return record
