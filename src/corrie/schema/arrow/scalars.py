"""Arrow columns of numbers, text, bytes and vectors into stored form."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from corrie.errors import DataError
from corrie.schema.arrow.checks import exactly, plain, refuse, wrong_type
from corrie.schema.arrow.types import is_list, vector_form
from corrie.schema.schemas import FieldType
from corrie.schema.shapes import Scalar, VectorForm
from corrie.schema.widening import Misfit, Need, Outgrown

STORED_TYPES = {
    FieldType.INT: pa.int64(),
    FieldType.LONG: pa.int64(),
    FieldType.FLOAT: pa.float64(),
    FieldType.DOUBLE: pa.float64(),
    FieldType.BOOLEAN: pa.bool_(),
    FieldType.STRING: pa.large_string(),
    FieldType.BYTES: pa.large_binary(),
}
_VECTOR_ELEMENTS = {
    FieldType.INT: pa.int32(),
    FieldType.LONG: pa.int64(),
    FieldType.FLOAT: pa.float32(),
    FieldType.DOUBLE: pa.float64(),
}


def conform_scalar(column: pa.Array, scalar: Scalar, where: str) -> pa.Array:
    if scalar.vector is not None:
        return _vectors(column, scalar.vector, where)
    given, wanted = column.type, STORED_TYPES[scalar.type]
    # A schema says only that a vector is bytes, so without a class the column gives its form.
    if scalar.type is FieldType.BYTES and (form := vector_form(given)):
        return _vectors(column, form, where)
    if given == wanted or (scalar.type is FieldType.FLOAT and given == pa.float32()):
        return column
    # Databases give their widest integers, and sums of integers, as decimals.
    if wanted == pa.int64() and (types.is_integer(given) or types.is_decimal(given)):
        return _integers(column, where)
    if wanted == pa.float64() and (types.is_floating(given) or types.is_integer(given)):
        return exactly(column, wanted, where, "too large for a float to hold exactly; cast it")
    raise wrong_type(column, where, scalar.type.name.lower())


def _integers(column: pa.Array, where: str) -> pa.Array:
    try:
        return exactly(column, pa.int64(), where, "not a whole number that fits 64 bits")
    except DataError as error:
        greatest = pc.max(column).as_py()
        if greatest != int(greatest) or greatest < 2**63:
            raise
        raise Outgrown(str(error), Misfit(Need.WIDER_INTEGER, int(greatest))) from None


def _vectors(column: pa.Array, form: VectorForm, where: str) -> pa.Array:
    element = _VECTOR_ELEMENTS[form.element]
    size_bytes = element.byte_width * form.length
    if column.type == pa.large_binary():
        wrong_size = pc.not_equal(pc.binary_length(column), size_bytes)
        refuse(column, wrong_size, where, f"not the {size_bytes} bytes of its vector")
        return column
    if not is_list(column.type):
        raise wrong_type(column, where, f"a vector of {form.length} numbers")
    wrong_length = pc.not_equal(column.value_lengths(), form.length)
    refuse(column, wrong_length, where, f"not a vector of {form.length} numbers")

    numbers = plain(column.flatten())
    refuse(numbers, numbers.is_null(), where, "inside a vector, which holds only numbers")
    if numbers.type != element:
        wide = conform_scalar(numbers, Scalar(form.element), where)
        cause = "too large for the 32 bits of its vector's numbers"
        numbers = exactly(wide, element, where, cause)
        if types.is_floating(element):
            refuse(wide, pc.and_(pc.is_inf(numbers), pc.is_finite(wide)), where, cause)

    present = column.is_valid()
    sizes = pa.concat_arrays([pa.array([0]), pc.if_else(present, size_bytes, 0)])
    data = numbers.buffers()[1].slice(numbers.offset * element.byte_width)
    buffers = [present.buffers()[1], pc.cumulative_sum(sizes).buffers()[1], data]
    return pa.Array.from_buffers(pa.large_binary(), len(column), buffers)
