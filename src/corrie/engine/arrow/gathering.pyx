"""Gathering one field of many records into Arrow's buffers, without the GIL.

Each function takes ordinals, with NOTHING for a null record, and prefetches the rows ahead of it.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from corrie.engine.base.bits cimport prefetch, set_bit, unzigzag, word_bytes
from corrie.engine.base.gil cimport release_gil_if_long
from corrie.engine.base.memory cimport Buffer, as32, as64, count32, extend, push32
from corrie.engine.base.slots cimport NOTHING
from corrie.engine.base.values cimport (
    BOOLEAN, BYTES, DOUBLE, FLOAT, INT, LONG, NULL_BITS, REFERENCE, Value, is_ascii, null_value,
    text_to_utf8,
)
from corrie.engine.storage.block cimport (
    Range, Row, entry_key, entry_range, entry_value, prefetch_row, read_value,
)
from corrie.engine.storage.layout cimport MAP
from corrie.engine.storage.stack cimport TypeStack, locate

from corrie.errors import BlobError, DataError


cdef enum:
    BATCH = 64


def presence(Buffer ordinals):
    """The validity bitmap of the records themselves."""
    cdef Buffer valid = Buffer(word_bytes(count32(ordinals)))
    cdef size_t i
    release_gil_if_long(count32(ordinals) // 8)
    with nogil:
        for i in range(count32(ordinals)):
            if as32(ordinals)[i] != NOTHING:
                set_bit(valid.data, i)
    return valid


def count_nulls(TypeStack stack, Buffer ordinals, int field):
    cdef size_t i, at = 0, nulls = 0
    cdef Value[BATCH] values
    release_gil_if_long(count32(ordinals))
    with nogil:
        while at < count32(ordinals):
            for i in range(read_batch(stack, ordinals, at, field, values)):
                nulls += values[i].bits == NULL_BITS
                at += 1
    return nulls


def numbers(TypeStack stack, Buffer ordinals, int field):
    """A validity bitmap and the values. Those of a reference are ordinals again."""
    cdef int field_type = stack.stack.layout.types[field]
    cdef size_t i, at = 0, count = count32(ordinals)
    cdef size_t width_bits = {BOOLEAN: 1, LONG: 64, DOUBLE: 64}.get(field_type, 32)
    cdef Buffer valid = Buffer(word_bytes(count)), out = Buffer(word_bytes(count * width_bits))
    cdef Value[BATCH] values
    release_gil_if_long(count)
    with nogil:
        while at < count:
            for i in range(read_batch(stack, ordinals, at, field, values)):
                if values[i].bits != NULL_BITS:
                    set_bit(valid.data, at)
                    store(out.data, at, values[i].bits, field_type)
                elif field_type == REFERENCE:
                    as32(out)[at] = NOTHING
                at += 1
    if field_type == REFERENCE:
        out.size = 4 * count
    return valid, out


def runs(TypeStack stack, Buffer ordinals, int field):
    """A validity bitmap, 64-bit offsets, and the bytes or UTF-8."""
    cdef bint is_bytes = stack.stack.layout.types[field] == BYTES
    cdef size_t i, size, at = 0, count = count32(ordinals)
    cdef Buffer valid = Buffer(word_bytes(count)), ends = Buffer(8 * (count + 1)), out = Buffer()
    cdef Value[BATCH] values
    release_gil_if_long(count)
    with nogil:
        while at < count:
            size = read_batch(stack, ordinals, at, field, values)
            for i in range(size):
                prefetch(values[i].data)
            for i in range(size):
                if values[i].bits != NULL_BITS:
                    set_bit(valid.data, at)
                    append_run(out, values[i], is_bytes)
                at += 1
                as64(ends)[at] = out.size
    return valid, ends, out


def members(TypeStack stack, Buffer ordinals):
    """64-bit offsets, the ordinals of the elements or keys, and those of a map's values."""
    cdef size_t i, at = 0, count = count32(ordinals)
    cdef Buffer ends = Buffer(8 * (count + 1)), keys = Buffer(), values = Buffer()
    cdef Row[BATCH] rows
    cdef Range entries
    cdef uint64_t entry
    release_gil_if_long(count)
    with nogil:
        while at < count:
            for i in range(locate_batch(stack, ordinals, at, rows)):
                entries = Range(0, 0) if rows[i].packed == NULL else entry_range(rows[i])
                for entry in range(entries.start, entries.end):
                    if entry_key(rows[i].packed, entry) != NULL_BITS:
                        push32(keys, entry_key(rows[i].packed, entry))
                        if rows[i].packed.kind == MAP:
                            push32(values, entry_value(rows[i].packed, entry))
                at += 1
                as64(ends)[at] = count32(keys)
    return ends, keys, values


cdef inline size_t locate_batch(
    TypeStack stack, Buffer ordinals, size_t start, Row* rows
) except 0 nogil:
    cdef size_t i, size = min(<size_t>BATCH, count32(ordinals) - start)
    cdef uint32_t ordinal
    for i in range(size):
        ordinal = as32(ordinals)[start + i]
        rows[i] = locate(&stack.stack, ordinal)
        if rows[i].packed != NULL:
            prefetch_row(rows[i])
        elif ordinal != NOTHING:
            raise_dangling(stack, ordinal)
    return size


cdef inline size_t read_batch(
    TypeStack stack, Buffer ordinals, size_t start, int field, Value* values
) except 0 nogil:
    cdef Row[BATCH] rows
    cdef size_t i, size = locate_batch(stack, ordinals, start, rows)
    for i in range(size):
        values[i] = null_value() if rows[i].packed == NULL else read_value(rows[i], field)
    return size


cdef inline void store(uint8_t* out, size_t index, uint64_t bits, int field_type) noexcept nogil:
    if field_type == LONG:
        (<int64_t*>out)[index] = unzigzag(bits)
    elif field_type == DOUBLE:
        (<uint64_t*>out)[index] = bits
    elif field_type == INT:
        (<int32_t*>out)[index] = <int32_t>unzigzag(bits)
    elif field_type == FLOAT or field_type == REFERENCE:
        (<uint32_t*>out)[index] = <uint32_t>bits
    elif bits:
        set_bit(out, index)


cdef inline int append_run(Buffer out, Value value, bint is_bytes) except -1 nogil:
    if is_bytes or is_ascii(value.data, value.bits):
        memcpy(extend(out, value.bits), value.data, value.bits)
        return 0
    cdef size_t start = out.size
    cdef int64_t size = text_to_utf8(value.data, value.bits, extend(out, 2 * value.bits))
    if size < 0:
        raise_lone_surrogate()
    out.size = start + size
    return 0


cdef int raise_dangling(TypeStack stack, uint32_t ordinal) except -1 with gil:
    raise BlobError(f"{stack.type.schema.name} {ordinal} is referred to, but a delta removed it")


cdef int raise_lone_surrogate() except -1 with gil:
    raise DataError("some text has a lone surrogate, which Arrow cannot hold")
