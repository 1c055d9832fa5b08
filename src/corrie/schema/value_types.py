"""The classes whose instances are stored as one value, such as `int`, `date` or `Path`."""

from __future__ import annotations

import datetime
import decimal
import uuid
from functools import lru_cache

from corrie.schema.schemas import FieldType
from corrie.schema.shapes import Logical, LogicalKind, Scalar
from corrie.schema.wellknown import WRAPPER_NAMES, logical

SCALAR_TYPES: dict[type, FieldType] = {
    int: FieldType.LONG,
    float: FieldType.DOUBLE,
    bool: FieldType.BOOLEAN,
    str: FieldType.STRING,
    bytes: FieldType.BYTES,
}
LOGICAL_KINDS: dict[type, LogicalKind] = {
    datetime.datetime: LogicalKind.DATETIME,
    datetime.timedelta: LogicalKind.DURATION,
    datetime.date: LogicalKind.DATE,
    datetime.time: LogicalKind.TIME,
    decimal.Decimal: LogicalKind.DECIMAL,
    uuid.UUID: LogicalKind.UUID,
}

# The rest go by package and name, so that nothing is imported for them.
_STAND_INS: dict[tuple[str, str], type] = {
    **{
        ("pydantic", f"{limit}Datetime"): datetime.datetime
        for limit in ("Aware", "Naive", "Past", "Future")
    },
    ("pydantic", "PastDate"): datetime.date,
    ("pydantic", "FutureDate"): datetime.date,
    ("pydantic", "EmailStr"): str,
    ("pydantic", "PaymentCardNumber"): str,
    ("pydantic", "ByteSize"): int,
    ("builtins", "bytearray"): bytes,
}
"""Annotations whose values are stored as those of another class, and read as that."""

_TEXT_CLASSES = {
    ("pathlib", "PurePath"),
    ("fractions", "Fraction"),
    ("zoneinfo", "ZoneInfo"),
    *(("ipaddress", f"IPv{n}{kind}") for n in (4, 6) for kind in ("Address", "Network")),
    *(("pydantic", f"IPvAny{kind}") for kind in ("Address", "Interface", "Network")),
    *(("pydantic", name) for name in ("AnyUrl", "_BaseMultiHostUrl")),
    *(("pydantic_core", name) for name in ("Url", "MultiHostUrl")),
}
"""With their subclasses, those for which `cls(str(value))` gives the value again."""

TEXT_ERRORS = (ArithmeticError, LookupError, OSError, ValueError)
"""What those classes raise for text that is not theirs."""


def value_shape(cls: type) -> Scalar | Logical | None:
    cls = _STAND_INS.get(_known_as(cls), cls)
    if cls in SCALAR_TYPES:
        return Scalar(SCALAR_TYPES[cls])
    if cls in LOGICAL_KINDS:
        return logical(LOGICAL_KINDS[cls])
    if is_text_class(cls):
        return Logical(WRAPPER_NAMES[FieldType.STRING], LogicalKind.TEXT, cls=cls)
    return None


@lru_cache(maxsize=1024)
def is_text_class(cls: type) -> bool:
    return any(_known_as(base) in _TEXT_CLASSES for base in cls.__mro__)


def is_any_json(annotation: object) -> bool:
    return isinstance(annotation, type) and _known_as(annotation) == ("pydantic", "Json")


def is_secret(cls: type) -> bool:
    return any(_known_as(base) == ("pydantic", "_SecretBase") for base in cls.__mro__)


def _known_as(cls: type) -> tuple[str, str]:
    return cls.__module__.partition(".")[0], cls.__name__
