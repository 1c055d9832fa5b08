"""A value that cannot be stored, raised where it is found and located by each caller in turn."""

from __future__ import annotations

import reprlib

from corrie.errors import DataError
from corrie.schema.schemas import FieldType

_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = _SHORT.maxlong = 120

_RANGES = {
    FieldType.INT: "outside Int32, which holds -2**31 + 1 to 2**31 - 1; declare the field as int",
    FieldType.FLOAT: "too large for Float32; declare the field as float",
    FieldType.LONG: "outside the format's -2**63 + 1 to 2**63 - 1; store it as str or Decimal",
}

MISSING = object()
"""Stands for the value of a field that was not given at all."""


def shown(value: object) -> str:
    """`repr`, cut to a length that suits a message."""
    try:
        return _SHORT.repr(value)
    except ValueError:
        return "an integer too long to print"


class Refused(Exception):
    """The innermost code names the cause; each caller adds its step to the path."""

    def __init__(self, value: object, cause: str) -> None:
        super().__init__(cause)
        self.value = value
        self.cause = cause
        self.path = ""
        self.record: object = None
        self.position = 0
        """Of the record, in the batch that it came with."""

    @classmethod
    def wrong_type(cls, value: object, wanted: str) -> Refused:
        return cls(value, f"of type {type(value).__name__}, where {wanted} is declared")

    @classmethod
    def out_of_range(cls, value: object, field_type: int) -> Refused:
        return cls(value, _RANGES.get(FieldType(field_type), _RANGES[FieldType.LONG]))

    @classmethod
    def null_field(cls) -> Refused:
        return cls(None, "but the field is not optional; give a value, or declare it as X | None")

    @classmethod
    def null_member(cls) -> Refused:
        return cls(None, "which a stored collection cannot hold; leave it out")

    def inside(self, step: str) -> Refused:
        self.path = step + self.path
        return self

    def error(self, type_name: str, record: str) -> DataError:
        """`record` tells the record from the others, as in "key 42"."""
        value = "missing" if self.value is MISSING else shown(self.value)
        return DataError(f"{type_name}{self.path} of {record} is {value}, {self.cause}")
