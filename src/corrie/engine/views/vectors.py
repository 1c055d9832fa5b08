"""`Vector` fields: bytes that read as an array of numbers, without a copy."""

from __future__ import annotations

import struct
from functools import cache
from typing import Any

from corrie.engine.base.refusal import Refused
from corrie.errors import DataError
from corrie.schema.schemas import FieldType
from corrie.schema.shapes import VectorForm

_CODES = {FieldType.INT: "i", FieldType.LONG: "q", FieldType.FLOAT: "f", FieldType.DOUBLE: "d"}


def vector_over(content: Any, form: VectorForm) -> Any:
    """A read-only NumPy array, or a memoryview where NumPy is not installed."""
    code: Any = _CODES[form.element]
    view = memoryview(content)
    if len(view) != form.length * struct.calcsize(code):
        raise DataError(
            f"a stored vector has {len(view)} bytes, which are not the {form.length} "
            f"{form.element.name.lower()}s that the class declares"
        )
    numpy = _numpy()
    return numpy.frombuffer(content, code) if numpy else view.cast(code)


def vector_bytes(numbers: Any, form: VectorForm) -> bytes:
    code = _CODES[form.element]
    if isinstance(numbers, str | bytes) or not hasattr(numbers, "__len__"):
        raise Refused.wrong_type(numbers, f"a vector of {form.length} numbers")
    if len(numbers) != form.length:
        raise Refused(numbers, f"which has {len(numbers)} numbers where {form.length} are declared")
    dtype = getattr(numbers, "dtype", None)
    if getattr(numbers, "ndim", 0) == 1 and dtype is not None and dtype == "<" + code:
        return bytes(numbers.tobytes())
    try:
        return struct.pack(f"<{form.length}{code}", *numbers)
    except (struct.error, OverflowError, TypeError) as error:
        raise Refused(numbers, f"which does not fit the vector's numbers: {error}") from None


@cache
def _numpy() -> Any:
    try:
        import numpy
    except ImportError:
        return None
    return numpy
