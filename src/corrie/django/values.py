"""Between a Django field's values and those that a dataset holds."""

from __future__ import annotations

import json
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID

from django.conf import settings
from django.db import models
from django.utils import timezone
from django.utils.duration import duration_microseconds

from corrie.orm.description import (
    Convert,
    Json,
    for_each,
    in_turn,
    since_midnight,
    time_of_day,
    unless_none,
)

_HOLDS: dict[str, type] = {
    "ArrayField": list,
    "BinaryField": bytes,
    "BooleanField": bool,
    "DateField": date,
    "DateTimeField": datetime,
    "DecimalField": Decimal,
    "DurationField": timedelta,
    "FloatField": float,
    "JSONField": Json,
    "TimeField": time,
    "UUIDField": UUID,
}


def holds(field: Any) -> type:
    kind = _underlying(field).get_internal_type()
    return int if kind.endswith(("IntegerField", "AutoField")) else _HOLDS.get(kind, str)


def reader(field: Any, connection: Any) -> Convert | None:
    """From a stored value to what an instance would have."""
    return in_turn(_column_form(field, connection).read, _reader(field, connection))


def _reader(field: Any, connection: Any) -> Convert | None:
    inner, kind = _underlying(field), holds(field)
    if kind is list:
        elements = for_each(reader(inner.base_field, connection))
        # An ArrayField sets this on itself, to call its elements' own.
        return (
            elements
            if "from_db_value" in vars(inner)
            else in_turn(elements, _own(field, connection))
        )
    if kind is Json:
        if inner.decoder is None and type(inner).from_db_value is models.JSONField.from_db_value:
            return None
        return in_turn(unless_none(json.dumps), _own(field, connection))
    if kind is datetime:
        return in_turn(_in_zone(connection), _own(field, connection))
    if isinstance(inner, models.FileField):
        return in_turn(_own(field, connection), lambda name: inner.attr_class(None, inner, name))
    return _own(field, connection)


def preparer(field: Any, connection: Any) -> Convert | None:
    """From a value in a lookup to the stored one. A record or an instance stands for its key."""
    inner, kind = _underlying(field), holds(field)

    def prepare(value: Any) -> Any:
        if field.is_relation and isinstance(value, models.Model):
            value = getattr(value, field.target_field.attname)
        if kind in (Json, list) or (kind is int and isinstance(value, float | Decimal)):
            return value
        value = inner.get_prep_value(value)
        if kind is Decimal and value is not None:
            # An index matches a decimal as it is written.
            scaled = value.quantize(Decimal(1).scaleb(-inner.decimal_places))
            return scaled if scaled == value else value
        return _aware(value) if kind is datetime else value

    return in_turn(prepare, _column_form(field, connection).store)


def selected(field: Any, connection: Any) -> tuple[str, Convert | None]:
    """The SQL that reads the column, and the way from its result to what a dataset would hold."""
    quoted = connection.ops.quote_name(field.column)
    if _underlying(field).get_internal_type().endswith(("RangeField", "HStoreField")):
        return f"{quoted}::text", None
    column = _column(field)
    by_backend = _calling(connection.ops.get_db_converters(column), column, connection)
    return quoted, in_turn(by_backend, _as_stored(field), _column_form(field, connection).store)


class _ColumnForm(NamedTuple):
    """Between what a column holds and the field's own kind of value, where a server lacks that."""

    read: Convert | None = None
    store: Convert | None = None


def _column_form(field: Any, connection: Any) -> _ColumnForm:
    kind = holds(field)
    if kind is timedelta and not connection.features.has_native_duration_field:
        return _ColumnForm(store=_if_instance(timedelta, duration_microseconds))
    if connection.vendor != "mysql":
        return _ColumnForm()
    if kind is UUID:
        return _ColumnForm(_if_instance(str, UUID))
    if kind is time:
        return _ColumnForm(unless_none(time_of_day), unless_none(since_midnight))
    if kind is not datetime:
        return _ColumnForm()
    zone = connection.timezone or timezone.get_default_timezone()
    return _ColumnForm(
        unless_none(lambda it: it if it.tzinfo else it.replace(tzinfo=zone)),
        unless_none(lambda it: timezone.make_naive(it, zone)),
    )


def _if_instance(kind: type, convert: Convert) -> Convert:
    return lambda value: convert(value) if isinstance(value, kind) else value


def _as_stored(field: Any) -> Convert | None:
    kind = holds(field)
    if kind is Json:
        return lambda value: json.loads(value) if isinstance(value, str) else value
    if kind is list:
        return for_each(_as_stored(_underlying(field).base_field))
    return unless_none(_aware) if kind is datetime else None


def _underlying(field: Any) -> Any:
    while field.is_relation or getattr(field, "generated", False):
        field = field.target_field if field.is_relation else field.output_field
    return field


def _column(field: Any) -> Any:
    return field.get_col(field.model._meta.db_table if hasattr(field, "model") else "")


def _own(field: Any, connection: Any) -> Convert | None:
    """The field's `from_db_value`."""
    return _calling(_underlying(field).get_db_converters(connection), _column(field), connection)


def _calling(converters: list[Any], column: Any, connection: Any) -> Convert | None:
    def bound(converter: Any) -> Convert:
        return lambda value: converter(value, column, connection)

    return in_turn(*map(bound, converters))


def _in_zone(connection: Any) -> Convert | None:
    if not settings.USE_TZ:
        zone = timezone.get_default_timezone()
        return unless_none(lambda it: it.astimezone(zone).replace(tzinfo=None) if it.tzinfo else it)
    zone = connection.timezone
    return None if zone is UTC else unless_none(lambda it: it.astimezone(zone) if it.tzinfo else it)


def _aware(value: datetime) -> datetime:
    return (
        value if value.tzinfo else value.replace(tzinfo=timezone.get_default_timezone())
    ).astimezone(UTC)
