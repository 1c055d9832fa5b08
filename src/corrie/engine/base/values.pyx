"""Python scalars to stored values and back. What a field cannot hold is refused, never changed."""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.number cimport PyIndex_Check, PyNumber_Index
from libc.stdint cimport uint8_t, uint64_t

from corrie.engine.base.bits cimport unzigzag
from corrie.engine.base.text cimport decode_text, encode_text

import math

from corrie.engine.base.refusal import Refused

# One object for every NaN, so that records holding one are equal and hash alike.
cdef object NAN = math.nan


cdef object to_value(object given, int field_type, Value* value):
    """Fills `value` from anything but None, and returns the object that owns its bytes."""
    value.data = NULL
    if field_type == STRING:
        if not isinstance(given, str):
            raise Refused.wrong_type(given, "str")
        return encode_text(given, value)
    if field_type == BYTES:
        return bytes_value(given, value)
    if field_type == FLOAT or field_type == DOUBLE:
        value.bits = real_value(given, field_type)
    elif field_type == BOOLEAN:
        if given is not True and given is not False and numpy_kind(given) != "b":
            raise Refused.wrong_type(given, "bool")
        value.bits = 1 if given else 0
    else:
        value.bits = integer_value(given, field_type)
    return None


cdef object from_value(Value value, int field_type):
    cdef double number
    if value.bits == NULL_BITS:
        return None
    if field_type == INT or field_type == LONG:
        return unzigzag(value.bits)
    if field_type == STRING:
        return decode_text(value.data, value.bits)
    if field_type == FLOAT or field_type == DOUBLE:
        number = real_of(value.bits, field_type)
        return number if number == number else NAN
    if field_type == BOOLEAN:
        return value.bits == 1
    if field_type == BYTES:
        return PyBytes_FromStringAndSize(<const char*>value.data, value.bits)
    return value.bits


cdef uint64_t integer_value(object given, int field_type) except? NULL_BITS:
    if type(given) is not int:
        if type(given) is bool or not PyIndex_Check(given) or numpy_kind(given) == "array":
            raise Refused.wrong_type(given, "int")
        given = PyNumber_Index(given)
    cdef int overflow = 0
    cdef long long number = PyLong_AsLongLongAndOverflow(given, &overflow)
    cdef uint64_t bits = <uint64_t>number if field_type == REFERENCE else integer_bits(
        number, field_type
    )
    if overflow or bits == NULL_BITS:
        raise Refused.out_of_range(given, field_type)
    return bits


cdef uint64_t real_value(object given, int field_type) except? NULL_BITS:
    if not isinstance(given, float):
        given = exact_float(given)
    cdef uint64_t bits = real_bits(PyFloat_AS_DOUBLE(given), field_type)
    if bits == NULL_BITS:
        raise Refused.out_of_range(given, field_type)
    return bits


cdef object exact_float(object given):
    kind = numpy_kind(given)
    if kind == "f":
        return float(given)
    if type(given) is bool or not PyIndex_Check(given) or kind == "array":
        raise Refused.wrong_type(given, "float")
    whole = PyNumber_Index(given)
    if whole.bit_length() > 1023 or float(whole) != whole:
        raise Refused(given, "which no float holds exactly; round it first")
    return float(whole)


cdef object bytes_value(object given, Value* value):
    if not isinstance(given, bytes):
        if not isinstance(given, (bytearray, memoryview)):
            raise Refused.wrong_type(given, "bytes")
        given = bytes(given)
    value.bits = PyBytes_GET_SIZE(given)
    value.data = <const uint8_t*>PyBytes_AS_STRING(given)
    return given


cdef object numpy_kind(object given):
    """The dtype letter of a NumPy scalar, "array" for an array, else None. Imports nothing."""
    if type(given).__module__ != "numpy":
        return None
    return "array" if given.ndim else given.dtype.kind
