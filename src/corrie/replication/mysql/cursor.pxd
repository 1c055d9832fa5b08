"""Reading numbers and bytes from a message, and never past its end."""

from libc.stdint cimport uint8_t, uint64_t


cdef struct Cursor:
    const uint8_t* at
    Py_ssize_t left_bytes


cdef inline Cursor cursor_over(bytes message) except *:
    return Cursor(message, len(message))


cdef inline const uint8_t* take(Cursor* cursor, uint64_t size_bytes) except NULL:
    if size_bytes > <uint64_t>cursor.left_bytes:
        raise ValueError("a row is cut short")
    cursor.at += size_bytes
    cursor.left_bytes -= size_bytes
    return cursor.at - size_bytes


cdef inline bytes take_bytes(Cursor* cursor, uint64_t size_bytes):
    return take(cursor, size_bytes)[:size_bytes]


cdef inline uint64_t little(Cursor* cursor, int size_bytes) except? 0xFFFFFFFFFFFFFFFF:
    cdef const uint8_t* digits = take(cursor, size_bytes)
    cdef uint64_t value = 0
    cdef int index
    for index in range(size_bytes):
        value |= <uint64_t>digits[index] << 8 * index
    return value


cdef inline uint64_t big(Cursor* cursor, int size_bytes) except? 0xFFFFFFFFFFFFFFFF:
    cdef const uint8_t* digits = take(cursor, size_bytes)
    cdef uint64_t value = 0
    cdef int index
    for index in range(size_bytes):
        value = value << 8 | digits[index]
    return value


cdef inline uint64_t packed(Cursor* cursor) except? 0xFFFFFFFFFFFFFFFF:
    """A number whose first byte says how long it is."""
    cdef uint64_t first = little(cursor, 1)
    if first < 252:
        return first
    return little(cursor, 2 if first == 252 else 3 if first == 253 else 8)
