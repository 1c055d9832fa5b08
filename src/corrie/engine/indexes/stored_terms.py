"""A path that ends at stored fields, and the terms of the values that it is compared with."""

from __future__ import annotations

import math
from decimal import Decimal
from numbers import Real
from typing import Any

from corrie.engine.base.refusal import Refused, shown
from corrie.engine.indexes import ordered_index
from corrie.engine.indexes.index_paths import value_path
from corrie.engine.indexes.keys import KeyCodec
from corrie.engine.indexes.text_terms import is_text_object, text_terms
from corrie.engine.storage.layout import Layouts
from corrie.errors import UsageError
from corrie.schema.schemas import FieldType
from corrie.schema.shapes import LogicalKind, Scalar, Struct, is_kind

_MAGNITUDE_BITS = {FieldType.INT: 31, FieldType.LONG: 63}
_NUMBERS = (int, Real, Decimal)
_PAST_ALL_NUMBERS = b"\xff" * 9


class StoredTerms:
    def __init__(self, layouts: Layouts, root: Struct, path: str) -> None:
        """Raises `NeedsComputing` for a path into JSON or a union."""
        self.name = f"{root.name}.{path}"
        self.part, self.routes = value_path(layouts.schemas, root, path)
        self.shape = shape = self.part.shape
        self.codec = KeyCodec(layouts, [self.part])
        field_type = shape.type if isinstance(shape, Scalar) else None
        self.is_text = field_type is FieldType.STRING or is_kind(shape, LogicalKind.TEXT)
        self.is_integer = field_type in _MAGNITUDE_BITS
        self._limit = 1 << _MAGNITUDE_BITS[field_type] if field_type in _MAGNITUDE_BITS else 0

    def is_fraction(self, value: Any) -> bool:
        """Whether it lies between the field's values. Its term is then that of the next one."""
        is_real = self.is_integer and type(value) is not int and isinstance(value, _NUMBERS)
        return is_real and not (math.isfinite(value) and value == math.floor(value))

    def term(self, bound: Any) -> bytes:
        if self.is_text:
            return text_terms(text_of(bound, self.name), False, False)[0]
        value = bound
        if self.is_integer and isinstance(value, _NUMBERS) and bound == bound:
            value = math.ceil(max(-self._limit, min(bound, self._limit)))
            if abs(value) == self._limit:
                return _PAST_ALL_NUMBERS if value > 0 else b""
        try:
            term = ordered_index.number_term(self.codec, value)
        except Refused:
            term = None
        if term is None:
            raise self.not_comparable(bound)
        return term

    def not_comparable(self, value: object) -> UsageError:
        kind = self.codec.describe()
        return UsageError(f"{self.name} is {kind}, so it cannot be compared with {shown(value)}")


def text_of(value: object, where: str) -> str:
    if isinstance(value, str):
        return value
    if is_text_object(value):
        return str(value)
    raise UsageError(f"{where} is text, so it cannot be compared with {shown(value)}")
