"""What a message does to its table, be it a plain record or one of Debezium's change events."""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias
from uuid import UUID

from corrie.errors import DataError
from corrie.replication.kafka import documents
from corrie.replication.kafka.connect_schemas import Schema
from corrie.replication.kafka.kinds import (
    INTEGERS,
    LIST,
    UNKNOWN,
    VALUE_ERRORS,
    Kind,
    as_text,
    joined,
    kind_of,
)
from corrie.replication.kafka.settings import Settings
from corrie.replication.tables import Table

Key: TypeAlias = tuple[Any, ...]
Order: TypeAlias = tuple[int, int]
"""Between partitions: a message's timestamp, and then its place in the database's log."""

_OPERATIONS = ("c", "d", "m", "r", "t", "u")
_NEW_KEY, _OLD_KEY = "__debezium.newkey", "__debezium.oldkey"
_DELETED = "__deleted"


@dataclass(slots=True)
class Change:
    partition: int
    offset: int
    order: Order
    key: Key = ()
    """Empty for a truncate."""
    row: dict[str, Any] | None = None
    """`None` deletes. Its values may be `Unsent`."""
    schemas: Mapping[str, Schema] | None = None
    has_all_columns: bool = False
    """Whether the row has just the columns that its table had at the time."""
    has_unsent: bool = False
    is_first: bool = True
    """Of its key, in its partition and its read."""
    other_key: Key | None = None
    """A change of key is a delete that names the new key, and an insert that names the old."""
    fault: str | None = None
    """Why its value cannot be read. That matters only if it is the last of its key."""


class Unsent(NamedTuple):
    """Stands for a large value that was left out of this change, because it stayed the same."""

    change: Change


class ChangeReader:
    def __init__(self, settings: Settings, table: Table, key: Mapping[str, Kind]) -> None:
        self.key = dict(key)
        """The key's columns. The first message says which they are."""
        self.seen_names: set[str] = set()
        """Also those of the columns that are left out."""
        self._settings, self._table = settings, table
        self._read_key = documents.reader(settings, "key")
        self._read_value = documents.reader(settings, "value")
        self._placeholder_texts, self._other_placeholders = _placeholders(settings.placeholder)

    def read(self, message: Any) -> Change | None:
        """It raises `DataError` only if the message's key is not known."""
        change = Change(message.partition(), message.offset(), (message.timestamp()[1], 0))
        try:
            value, schema = self._read_value(message.value(), message)
        except DataError as error:
            value, schema, change.fault = None, None, str(error)
        if _is_envelope(value):
            place = value["source"].get("lsn") or value["source"].get("pos")
            change.order = change.order[0], place if isinstance(place, int) else 0
            if value["op"] in ("m", "t"):
                return change if value["op"] == "t" else None
            value, schema = self._after(value, change), schema and schema.fields.get("after")
        given_key, key_schema = self._read_key(message.key(), message)
        change.key = self._key_of(given_key, key_schema)
        if value is not None:
            try:
                self._fill(change, value, schema, is_key_plain=not isinstance(given_key, dict))
            except DataError as error:
                change.fault = str(error)
        if change.row is None or change.has_unsent:
            change.other_key = self._other_key(message, key_schema)
        return change

    def _after(self, envelope: Mapping[str, Any], change: Change) -> object:
        change.has_all_columns = True
        if envelope["op"] == "d":
            return None
        if not isinstance(envelope.get("after"), dict):
            change.fault = "it is a change event whose `after` is not a row"
            return None
        return envelope["after"]

    def _key_of(self, given: Any, schema: Schema | None) -> Key:
        if given is None or given == {}:
            raise DataError("it has no key")
        given, schemas = _as_row(given, schema, self._settings.key_field)
        if self.key and given.keys() != self.key.keys():
            raise DataError(
                f"its key has the columns {', '.join(given):.200}, and not {', '.join(self.key)}"
            )
        kinds, values = {}, []
        for name in self.key or given:
            value = _value_of(name, given[name], schemas)
            kind = schemas[name].kind if schemas and name in schemas else kind_of(value)
            if kind == "json" or kind.endswith(LIST):
                kind, value = "text", None if value is None else as_text(value)
            known = self.key.get(name, UNKNOWN)
            # An integer is the same key however wide its column has become.
            is_integer = kind in INTEGERS or type(value) is int
            is_wider = is_integer and known in (*INTEGERS, "decimal")
            if known != kind and UNKNOWN not in (known, kind) and not is_wider:
                raise DataError(f"{name} in its key is {kind}, and not {known}")
            kinds[name] = joined(known, kind)
            values.append(value)
        self.key = kinds
        return tuple(values)

    def _other_key(self, message: Any, schema: Schema | None) -> Key | None:
        headers = dict(message.headers() or ())
        if text := headers.get(_NEW_KEY) or headers.get(_OLD_KEY):
            with suppress(DataError, *VALUE_ERRORS):
                given = json.loads(text)
                is_wrapped = given.keys() == {"schema", "payload"}
                return self._key_of(given["payload"] if is_wrapped else given, schema)
        return None

    def _fill(self, change: Change, value: Any, schema: Schema | None, is_key_plain: bool) -> None:
        given, change.schemas = _as_row(value, schema, "value")
        if given.pop(_DELETED, None) in ("true", True) or given.get("__op") == "d":
            return  # ExtractNewRecordState has rewritten a delete.
        change.has_all_columns |= schema is not None and schema.name.endswith(".Value")
        self.seen_names.update(given)
        row: dict[str, Any] = {}
        table = self._table
        for name, each in given.items():
            if name in self.key:
                if is_key_plain and each is not None and as_text(each) != as_text(change.key[0]):
                    raise DataError(f"its field {name} is not its key; see key_field=")
                row[name] = None  # It keeps its place among the columns.
            elif name in table.exclude or not (table.columns is None or name in table.columns):
                continue
            elif each in (
                self._placeholder_texts if type(each) is str else self._other_placeholders
            ):
                row[name], change.has_unsent = Unsent(change), True
            else:
                row[name] = _value_of(name, each, change.schemas)
        row.update(zip(self.key, change.key, strict=True))
        change.row = row


def _is_envelope(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and value.get("op") in _OPERATIONS
        and isinstance(value.get("source"), dict)
        and ("after" in value or "before" in value or "connector" in value["source"])
    )


def _as_row(
    value: Any, schema: Schema | None, name: str
) -> tuple[dict[str, Any], Mapping[str, Schema] | None]:
    """A value that has no fields becomes the one field of this name."""
    if isinstance(value, dict):
        return value, (schema and schema.fields) or None
    return {name: value}, schema and {name: schema}


def _value_of(name: str, given: object, schemas: Mapping[str, Schema] | None) -> Any:
    if schemas is None or given is None:
        return given
    if name not in schemas:
        raise DataError(f"its schema has no field {name:.100}")
    try:
        return schemas[name].read(given)
    except VALUE_ERRORS as error:
        raise DataError(f"{name} cannot be read as {schemas[name].kind} ({error!s:.100})") from None


def _placeholders(text: str) -> tuple[set[str], list[object]]:
    """The forms that Debezium gives it in columns of each type: those that are text, and others."""
    data = text.encode()
    digest = hashlib.md5(data, usedforsecurity=False).digest()
    texts = {text, base64.b64encode(data).decode(), data.hex()}
    elements = [*texts, data, str(UUID(bytes=digest, version=3))]
    hstore = json.dumps({text: text}, separators=(",", ":"))
    return {*texts, hstore}, [data, list(data), {text: text}, *([it] for it in elements)]
