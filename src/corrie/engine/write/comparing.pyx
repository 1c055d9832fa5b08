"""The integrity check's comparison of what was read back with what was meant to be written."""

from libc.stdint cimport uint32_t, uint64_t

from corrie.engine.base.bits cimport ones, read_bits
from corrie.engine.base.gil cimport release_gil_if_long
from corrie.engine.base.memory cimport Buffer, as32, count32
from corrie.engine.base.slots cimport prefetch_home, scatter
from corrie.engine.base.values cimport Value, same_value
from corrie.engine.storage.block cimport Row, prefetch_row, read_value, unpack
from corrie.engine.storage.layout cimport OBJECT
from corrie.engine.storage.stack cimport Stack, TypeStack, locate
from corrie.engine.storage.stretches cimport Stretches, find_stretches, is_in_order, same_pairs

from corrie.errors import BlobError


cdef enum:
    BATCH = 32


def check_count(TypeStack found, size_t count):
    if found.count != count:
        name = found.type.schema.name
        raise BlobError(f"it gives {found.count} records of {name}, where {count} were written")


def check_same(TypeStack found, TypeStack meant, Buffer ordinals, size_t start, size_t stop):
    """Raises unless the records at `ordinals[start:stop]` are the ones meant."""
    assert start <= stop <= count32(ordinals)
    cdef Buffer stretches = find_stretches(&meant.type.layout), scratch = Buffer(), other = Buffer()
    cdef const uint32_t* numbers = as32(ordinals)
    cdef Row[BATCH] these, those
    cdef size_t i, size
    release_gil_if_long(stop - start)
    with nogil:
        while start < stop:
            size = min(<size_t>BATCH, stop - start)
            locate_all(&found.stack, numbers + start, size, these)
            locate_all(&meant.stack, numbers + start, size, those)
            for i in range(size):
                if not same_rows(<Stretches*>stretches.data, these[i], those[i], scratch, other):
                    with gil:
                        name, ordinal = meant.type.schema.name, numbers[start + i]
                        raise BlobError(f"it gives {name} {ordinal} other values than were written")
            start += size


cdef inline void locate_all(
    const Stack* stack, const uint32_t* ordinals, size_t count, Row* rows
) noexcept nogil:
    cdef size_t i
    cdef int level
    for level in range(stack.depth):
        if stack.layers[level].rows != NULL:
            for i in range(count):
                prefetch_home(stack.layers[level].rows, scatter(ordinals[i]))
    for i in range(count):
        rows[i] = locate(stack, ordinals[i])
        if rows[i].packed != NULL:
            prefetch_row(rows[i])


cdef inline bint same_rows(
    Stretches* stretches, Row a, Row b, Buffer a_scratch, Buffer b_scratch
) except -1 nogil:
    cdef Value a_members, b_members
    if a.packed == NULL or b.packed == NULL:
        return False
    if a.packed.kind != OBJECT:
        unpack(a, &a_members, a_scratch)
        unpack(b, &b_members, b_scratch)
        return same_value(a_members, b_members)
    cdef bint has_stretches = is_in_order(stretches, a.packed) and is_in_order(stretches, b.packed)
    cdef int field = 0
    while field < a.packed.column_count:
        if has_stretches and stretches.by_field[field].bits:
            if not same_bits(a, b, field, stretches.by_field[field].bits):
                return False
            field = stretches.by_field[field].end
        elif same_value(read_value(a, field), read_value(b, field)):
            field += 1
        else:
            return False
    return True


cdef inline bint same_bits(Row a, Row b, int field, uint64_t bits) noexcept nogil:
    cdef uint64_t a_at = a.slot * a.packed.row_bits + a.packed.columns[field].offset_bits
    cdef uint64_t b_at = b.slot * b.packed.row_bits + b.packed.columns[field].offset_bits
    cdef uint64_t mask, done = bits // 128 * 128
    cdef bint is_same = same_pairs(
        a.packed.rows + a_at // 8, a_at % 8, b.packed.rows + b_at // 8, b_at % 8, bits // 128
    )
    while done < bits:
        mask = ones(min(bits - done, <uint64_t>64))
        is_same &= (
            read_bits(a.packed.rows, a_at + done, mask)
            == read_bits(b.packed.rows, b_at + done, mask)
        )
        done += 64
    return is_same
