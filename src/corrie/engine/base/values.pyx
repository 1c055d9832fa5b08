"""Python scalars and Arrow's UTF-8 to stored values, and back.

What a field cannot hold is refused, never changed.
"""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.number cimport PyIndex_Check, PyNumber_Index
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from corrie.engine.base.bits cimport unzigzag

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


cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(object text)
    void* PyUnicode_DATA(object text)
    int PyUnicode_KIND(object text)
    Py_ssize_t PyUnicode_GET_LENGTH(object text)
    uint32_t PyUnicode_READ(int kind, void* data, Py_ssize_t index)
    void PyUnicode_WRITE(int kind, void* data, Py_ssize_t index, uint32_t character)
    object PyUnicode_New(Py_ssize_t length, uint32_t largest)


cdef object encode_text(object text, Value* value):
    """Points `value` at the encoded text, and returns the object that owns those bytes."""
    cdef Py_ssize_t i, length = PyUnicode_GET_LENGTH(text)
    cdef void* data = PyUnicode_DATA(text)
    if PyUnicode_IS_ASCII(text):
        value[0] = Value(length, <const uint8_t*>data)
        return text
    cdef int kind = PyUnicode_KIND(text)
    cdef uint32_t character, before = 0
    owner = PyBytes_FromStringAndSize(NULL, (6 if kind == 4 else 3) * length)
    cdef uint8_t* start = <uint8_t*>PyBytes_AS_STRING(owner)
    cdef uint8_t* out = start
    for i in range(length):
        character = PyUnicode_READ(kind, data, i)
        if 0xd800 <= before <= 0xdbff and 0xdc00 <= character <= 0xdfff:
            raise Refused(text, "whose two surrogates would read as one character; join them")
        out = put_character(out, character)
        before = character
    value[0] = Value(out - start, start)
    return owner


cdef object decode_text(const uint8_t* data, size_t size):
    if is_ascii(data, size):
        text = PyUnicode_New(size, 0x7f)
        memcpy(PyUnicode_DATA(text), data, size)
        return text
    cdef const uint8_t* at = data
    cdef const uint8_t* end = data + size
    cdef Py_ssize_t i, length = 0
    cdef uint32_t largest = 0
    while at < end:
        largest = max(largest, next_character(&at, end))
        length += 1
    text = PyUnicode_New(length, largest)
    at = data
    for i in range(length):
        PyUnicode_WRITE(PyUnicode_KIND(text), PyUnicode_DATA(text), i, next_character(&at, end))
    return text


cdef int64_t text_from_utf8(const uint8_t* data, size_t size, uint8_t* out) noexcept nogil:
    """Returns the bytes written, at most 2 * size, or -1 if the input is not UTF-8."""
    cdef const uint8_t* end = data + size
    cdef uint8_t* start = out
    cdef uint32_t character
    cdef int more, _
    cdef uint32_t[4] least = [0, 0x80, 0x800, 0x10000]
    while data < end:
        character = data[0]
        data += 1
        if character >= 0x80:
            more = 3 if character >= 0xf0 else 2 if character >= 0xe0 else 1
            if character < 0xc0 or character > 0xf4 or end - data < more:
                return -1
            character &= 0x3f >> more
            for _ in range(more):
                if data[0] & 0xc0 != 0x80:
                    return -1
                character = character << 6 | data[0] & 0x3f
                data += 1
            if character < least[more] or character > 0x10ffff or is_surrogate(character):
                return -1
        out = put_character(out, character)
    return out - start


cdef int64_t text_to_utf8(const uint8_t* data, size_t size, uint8_t* out) noexcept nogil:
    """Returns the bytes written, at most 2 * size, or -1 for a lone surrogate."""
    cdef const uint8_t* end = data + size
    cdef uint8_t* start = out
    cdef uint32_t character
    cdef int more
    while data < end:
        character = next_character(&data, end)
        if is_surrogate(character):
            return -1
        more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000)
        # The first byte of several starts with a one for each of them.
        out[0] = ((0xff80 >> more) & 0xff) | (character >> 6 * more) if more else character
        out += 1
        while more:
            more -= 1
            out[0] = 0x80 | (character >> 6 * more) & 0x3f
            out += 1
    return out - start


cdef inline bint is_surrogate(uint32_t character) noexcept nogil:
    return 0xd800 <= character <= 0xdfff


cdef inline uint8_t* put_character(uint8_t* out, uint32_t character) noexcept nogil:
    if character < 0x10000:
        return put_unit(out, character)
    character -= 0x10000
    return put_unit(put_unit(out, 0xd800 | character >> 10), 0xdc00 | character & 0x3ff)


cdef inline uint8_t* put_unit(uint8_t* out, uint32_t unit) noexcept nogil:
    if unit >= 1 << 14:
        out[0] = 0x80 | unit >> 14
        out += 1
    if unit >= 1 << 7:
        out[0] = 0x80 | (unit >> 7) & 0x7f
        out += 1
    out[0] = unit & 0x7f
    return out + 1
