# Protobuf's wire format: a message is a run of fields, each a tag and a value.

from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy

from corrie.engine.base.memory cimport Buffer


cdef enum:
    VARINT = 0
    FIXED64 = 1
    SIZED = 2
    FIXED32 = 5


cdef struct Bytes:
    const uint8_t* at
    const uint8_t* end


cdef struct Field:
    uint64_t number
    int wire_type
    uint64_t integer
    Bytes content  # Of a SIZED field.
    Bytes whole  # With the tag.


cdef class Shape:
    cdef Buffer rules

    cdef bint is_plain(self, Bytes message, size_t kind, int depth) noexcept nogil


cdef inline bint take_varint(Bytes* rest, uint64_t* into, int most_bytes) noexcept nogil:
    cdef int i
    into[0] = 0
    for i in range(most_bytes):
        if rest.at == rest.end:
            return False
        into[0] |= <uint64_t>(rest.at[0] & 127) << (7 * i)
        rest.at += 1
        if (rest.at - 1)[0] < 128:
            return True
    return False


cdef inline bint take_field(Bytes* rest, Field* field) noexcept nogil:
    # False at the end of the message, and at a field that is broken or very unusual.
    cdef uint64_t tag = 0, size = 0
    field.whole.at = rest.at
    if not take_varint(rest, &tag, 4):
        return False
    field.number, field.wire_type = tag >> 3, tag & 7
    if field.wire_type == SIZED:
        if not take_varint(rest, &size, 4):
            return False
    elif field.wire_type == VARINT:
        if not take_varint(rest, &field.integer, 10):
            return False
    elif field.wire_type == FIXED64 or field.wire_type == FIXED32:
        size = 8 if field.wire_type == FIXED64 else 4
    else:
        return False
    if size > <uint64_t>(rest.end - rest.at):
        return False
    if field.wire_type == FIXED64:
        memcpy(&field.integer, rest.at, 8)
    field.content = Bytes(rest.at, rest.at + size)
    rest.at += size
    field.whole.end = rest.at
    return True


cdef inline Field field_of(Bytes message, uint64_t number) noexcept nogil:
    # The first such field. One that is absent is zero and empty.
    cdef Field field
    while take_field(&message, &field):
        if field.number == number:
            return field
    return Field(0, 0, 0, Bytes(message.end, message.end), Bytes(message.end, message.end))


cdef inline size_t size_of(Bytes some) noexcept nogil:
    return some.end - some.at
