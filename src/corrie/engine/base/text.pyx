"""Between Hollow's text, Python's `str` and Arrow's UTF-8."""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.string cimport memcpy

from corrie.engine.base.values cimport Value

from corrie.engine.base.refusal import Refused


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
