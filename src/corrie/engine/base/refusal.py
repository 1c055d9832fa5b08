"""A value that cannot be stored, raised where it is found and located by each caller in turn."""

from __future__ import annotations

import operator
import reprlib
from typing import Any

from corrie.errors import DataError
from corrie.schema.limits import MAX_NESTING
from corrie.schema.schemas import FieldType
from corrie.schema.widening import Misfit, Need, Outgrown

_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = _SHORT.maxlong = 120

_RANGES = {
    FieldType.INT: "outside Int32, which holds -2**31 to 2**31 - 1; declare the field as int",
    FieldType.FLOAT: "too large for Float32; declare the field as float",
    FieldType.LONG: "outside the stored field's 64 bits; store it as str or Decimal",
}

_MAX_PATH_CHARS = 400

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

    def __init__(self, value: object, cause: str, misfit: Misfit | None = None) -> None:
        super().__init__(cause)
        self.value = value
        self.cause = cause
        self.misfit = misfit
        self.path = ""
        self.record: object = None
        self.position = 0
        """Of the record, in the batch that it came with."""

    @classmethod
    def wrong_type(cls, value: object, wanted: str) -> Refused:
        return cls(value, f"of type {type(value).__name__}, where {wanted} is declared")

    @classmethod
    def out_of_range(cls, value: Any, field_type: int) -> Refused:
        is_integer = field_type in (FieldType.INT, FieldType.LONG)
        misfit = Misfit(Need.WIDER_INTEGER, operator.index(value)) if is_integer else None
        return cls(value, _RANGES.get(FieldType(field_type), _RANGES[FieldType.LONG]), misfit)

    @classmethod
    def null_field(cls) -> Refused:
        return cls(None, "but the field is not optional; give a value, or declare it as X | None")

    @classmethod
    def null_member(cls) -> Refused:
        return cls(None, "which this collection cannot hold; leave it out, or declare X | None")

    @classmethod
    def unforeseen_null_member(cls) -> Refused:
        """For a collection that may have a null, but is stored in a form without room for one."""
        return cls(None, "which the stored collection cannot hold", Misfit(Need.NULL_MEMBER, None))

    @classmethod
    def subclass(cls, value: object, subclass: type, base: str) -> Refused:
        return cls(value, f"a subclass of {base}", Misfit(Need.SUBCLASS, subclass, base))

    @classmethod
    def cycle(cls, value: object) -> Refused:
        return cls(value, "which contains itself; break the cycle, with a key in place of the link")

    @classmethod
    def too_deep(cls, value: object) -> Refused:
        return cls(value, f"which is nested more than {MAX_NESTING} deep; flatten it")

    def inside(self, step: str) -> Refused:
        self.path = step + self.path
        return self

    def in_field(self, type_name: str, field_name: str, step: str = "") -> Refused:
        if self.misfit is not None:
            self.misfit.locate(type_name, field_name)
        return self.inside(step or f".{field_name}")

    def copy(self) -> Refused:
        return Refused(self.value, self.cause, self.misfit).inside(self.path)

    def error(self, type_name: str, record: str) -> DataError:
        """`record` tells the record from the others, as in "key 42"."""
        value = "missing" if self.value is MISSING else shown(self.value)
        path = self.path
        if len(path) > _MAX_PATH_CHARS:
            path = f"{path[: _MAX_PATH_CHARS // 2]} ... {path[-_MAX_PATH_CHARS // 2 :]}"
        message = f"{type_name}{path} of {record} is {value}, {self.cause}"
        return DataError(message) if self.misfit is None else Outgrown(message, self.misfit)
