"""Between the values of a SQLAlchemy type and those that a dataset holds."""

from __future__ import annotations

import math
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID

from sqlalchemy import cast, type_coerce, types
from sqlalchemy.dialects import mysql, postgresql

from corrie.orm.description import (
    Convert,
    Json,
    for_each,
    in_turn,
    since_midnight,
    time_of_day,
    unless_none,
)

MYSQL_DIALECTS = ("mysql", "mariadb")

_SINGLE_BITS = 24
_PLAIN: list[tuple[Any, type]] = [
    (types.Boolean, bool),
    (types.Integer, int),
    (types.DateTime, datetime),
    (types.Date, date),
    (types.Time, time),
    (types._Binary, bytes),
    (types.JSON, Json),
    (types.Interval | postgresql.INTERVAL, timedelta),
    (types.String, str),
]


class Form(NamedTuple):
    holds: type
    stored_type: Any
    """The type that reads the column as a dataset holds it, or None to read it as text."""
    read: Convert | None = None
    prepare: Convert | None = None


def form_of(kind: Any, dialect: Any) -> Form:
    kind = kind._variant_mapping.get(dialect.name, kind)
    if isinstance(kind, types.PickleType):
        return Form(bytes, types.LargeBinary(), unless_none(kind.pickler.loads))
    if isinstance(kind, types.TypeDecorator) and not isinstance(kind, types.Interval):
        return _decorated(kind, dialect)
    if dialect.name in MYSQL_DIALECTS and (form := _in_mysql(kind)):
        return form
    if isinstance(kind, types.Enum):
        read, prepare = unless_none(kind._object_value_for_elem), kind._db_value_for_elem
        return Form(str, types.String(), read, prepare)
    if isinstance(kind, types.Uuid):
        stored = types.Uuid(native_uuid=kind.native_uuid)
        as_text = None if kind.as_uuid else unless_none(str)
        if not kind.native_uuid:
            parse = in_turn(unless_none(UUID), as_text)
            return Form(str, types.String(), parse, lambda it: UUID(str(it)).hex)
        return Form(UUID, stored, as_text, lambda it: UUID(str(it)))
    if isinstance(kind, types.Float):
        read_decimal = unless_none(
            lambda it: Decimal(f"{it:.{kind._effective_decimal_return_scale}f}")
        )
        return Form(float, types.Float(), read_decimal if kind.asdecimal else None, float)
    if isinstance(kind, types.Numeric):
        return _numeric(kind)
    if isinstance(kind, types.ARRAY):
        return _array(kind, dialect)
    if isinstance(kind, postgresql.DOMAIN):
        return form_of(kind.data_type, dialect)
    holds = next((it for known, it in _PLAIN if isinstance(kind, known)), None)
    if holds is None:
        return Form(str, None)
    return Form(holds, kind, prepare=_parse_int if holds is int else None)


def selected(column: Any, dialect: Any) -> tuple[Any, Convert | None]:
    """The expression that reads a column, and the way from its result to what a dataset holds."""
    form = form_of(column.type, dialect)
    if form.stored_type is None:
        return cast(column, types.Text()), None
    is_zoned = form.holds is datetime and form.stored_type.timezone
    # SQLite forgets the zone.
    in_utc = unless_none(lambda it: it.astimezone(UTC) if it.tzinfo else it.replace(tzinfo=UTC))
    return type_coerce(column, form.stored_type), in_utc if is_zoned else None


def _decorated(kind: Any, dialect: Any) -> Form:
    inner = form_of(kind.load_dialect_impl(dialect), dialect)

    def own(name: str) -> Convert | None:
        if getattr(type(kind), name) is getattr(types.TypeDecorator, name):
            return None
        method = getattr(kind, name)
        return lambda value: method(value, dialect)

    return inner._replace(
        read=in_turn(inner.read, own("process_result_value")),
        prepare=in_turn(own("process_bind_param"), inner.prepare),
    )


def _in_mysql(kind: Any) -> Form | None:
    """For the types that MySQL lacks, or has in a form of its own."""
    if isinstance(kind, types.Uuid):
        read = unless_none(lambda it: (_as_uuid if kind.as_uuid else str)(_as_uuid(it)))
        return Form(UUID, types.Uuid(native_uuid=kind.native_uuid), read, _as_uuid)
    if isinstance(kind, types.Interval):
        return Form(
            datetime, types.DateTime(), unless_none(lambda it: it - kind.epoch), kind.epoch.__add__
        )
    if isinstance(kind, types.Time):
        return Form(timedelta, types.NullType(), unless_none(time_of_day), since_midnight)
    if isinstance(kind, types.TIMESTAMP):
        return Form(datetime, types.DateTime(timezone=True))
    if isinstance(kind, types.DateTime):
        return Form(datetime, types.DateTime(), prepare=lambda it: it.replace(tzinfo=None))
    if isinstance(kind, mysql.SET) and not kind.retrieve_as_bitwise:
        return Form(str, types.String(), unless_none(lambda it: set(it.split(",")) - {""}))
    if isinstance(kind, mysql.YEAR | mysql.BIT | mysql.TINYINT):
        stored = kind if isinstance(kind, mysql.BIT) else types.Integer()
        return Form(int, stored, unless_none(int), _parse_int)
    if _is_single(kind) and not kind.asdecimal:
        return Form(float, types.Float(), unless_none(_as_printed), float)
    return None


def _as_uuid(value: Any) -> UUID:
    return value if isinstance(value, UUID) else UUID(value)


def _is_single(kind: Any) -> bool:
    is_float = isinstance(kind, types.Float) and not isinstance(kind, types.Double | types.REAL)
    return is_float and (kind.precision or 0) <= _SINGLE_BITS and kind.scale is None


def _as_printed(number: float) -> float:
    """MySQL gives its clients six digits of a FLOAT. The column may be wider than declared."""
    is_single = math.ldexp(math.frexp(number)[0], _SINGLE_BITS).is_integer()
    return float(f"{number:.6g}") if is_single else number


def _numeric(kind: Any) -> Form:
    def prepare(value: Any) -> Decimal:
        exact = Decimal(str(value))
        # An index matches a decimal as it is written.
        scaled = exact if kind.scale is None else exact.quantize(Decimal(1).scaleb(-kind.scale))
        return scaled if scaled == exact else exact

    stored = types.Numeric(kind.precision, kind.scale)
    return Form(Decimal, stored, None if kind.asdecimal else unless_none(float), prepare)


def _array(kind: Any, dialect: Any) -> Form:
    item = form_of(kind.item_type, dialect)
    read = item.read
    for _ in range(kind.dimensions or 1):
        read = in_turn(for_each(read), unless_none(tuple) if kind.as_tuple else None)
    is_native = item.stored_type is not None and not isinstance(kind.item_type, types.Enum)
    stored = types.ARRAY(item.stored_type, dimensions=kind.dimensions) if is_native else kind
    return Form(list, stored, read)


def _parse_int(value: Any) -> Any:
    """A key in a URL is text."""
    return int(value) if isinstance(value, str) else value
