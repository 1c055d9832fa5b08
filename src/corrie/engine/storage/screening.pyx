"""A quick look, a column at a time, that clears nearly every sound segment of objects or lists.

It looks at dead rows too, and gives up on what is not plain. So a segment that it does not clear
may still be sound, and `checks` goes through that one row by row.
"""

from libc.stdint cimport uint8_t, uint32_t, uint64_t

from corrie.engine.base.bits cimport get_bit, read_bits
from corrie.engine.base.gil cimport release_gil_if_long
from corrie.engine.base.values cimport BOOLEAN, INT, NULL_BITS, REFERENCE
from corrie.engine.storage.block cimport END, Column, Packed, read_column
from corrie.engine.storage.layout cimport LIST, MAX_ORDINALS, OBJECT, UNLOADED, Layout
from corrie.engine.storage.segment cimport Span
from corrie.engine.storage.stack cimport Stack


cdef enum:
    CHUNK_ROWS = 512  # They stay in the processor's cache from one column to the next.


cdef struct Numbers:
    const uint8_t* data
    uint64_t offset_bits
    uint64_t step_bits
    uint64_t count
    uint64_t mask
    uint64_t null_bits


cdef bint is_clear(const Stack* stacks, const Layout* layout, const Span* span) noexcept:
    cdef uint32_t shard
    cdef uint64_t slot_count
    release_gil_if_long(span.row_count)
    with nogil:
        for shard in range(span.shard_mask + 1):
            slot_count = (span.row_count + span.shard_mask - shard) >> span.shard_shift
            if not is_clear_block(stacks, layout, span.shards[shard], slot_count):
                return False
    return True


cdef bint is_clear_block(
    const Stack* stacks, const Layout* layout, const Packed* packed, uint64_t slot_count
) noexcept nogil:
    if slot_count == 0:
        return True
    if layout.kind == LIST:
        return are_there(elements_of(packed, slot_count), stacks, layout.targets[0])
    if layout.kind != OBJECT:
        return False
    cdef uint64_t start = 0, count
    cdef int field
    while start < slot_count:
        count = min(<uint64_t>CHUNK_ROWS, slot_count - start)
        for field in range(layout.value_count):
            if not is_clear_field(stacks, layout, field, column_of(packed, field, start, count)):
                return False
        start += count
    return True


cdef inline Numbers elements_of(const Packed* lists, uint64_t slot_count) noexcept nogil:
    cdef uint64_t count = read_column(lists, slot_count - 1, END)
    return Numbers(lists.entries, 0, lists.entry_bits, count, lists.key_mask, NULL_BITS)


cdef inline Numbers column_of(
    const Packed* packed, int field, uint64_t start, uint64_t count
) noexcept nogil:
    cdef const Column* column = packed.columns + field
    cdef uint64_t offset_bits = start * packed.row_bits + column.offset_bits
    return Numbers(packed.rows, offset_bits, packed.row_bits, count, column.mask, column.null_bits)


cdef inline bint is_clear_field(
    const Stack* stacks, const Layout* layout, int field, Numbers numbers
) noexcept nogil:
    if layout.types[field] == REFERENCE:
        return are_there(numbers, stacks, layout.targets[field])
    if layout.types[field] == BOOLEAN:
        return are_below(numbers, 2)
    return layout.types[field] != INT or are_below(numbers, 0xffffffffULL)


cdef bint are_there(Numbers ordinals, const Stack* stacks, int target) noexcept nogil:
    if target == UNLOADED:
        return are_below(ordinals, MAX_ORDINALS)
    cdef const Stack* stack = stacks + target
    if stack.depth or not are_below(ordinals, stack.base.row_count):
        return False
    cdef uint64_t i, ordinal
    if stack.base.populated != NULL:
        for i in range(ordinals.count):
            ordinal = number_at(ordinals, i)
            if ordinal != ordinals.null_bits and not get_bit(stack.base.populated, ordinal):
                return False
    return True


cdef bint are_below(Numbers numbers, uint64_t limit) noexcept nogil:
    """Or null."""
    if numbers.mask >> 56:
        return False
    cdef uint64_t i, number
    for i in range(numbers.count):
        number = number_at(numbers, i)
        if number >= limit and number != numbers.null_bits:
            return False
    return True


cdef inline uint64_t number_at(Numbers numbers, uint64_t index) noexcept nogil:
    return read_bits(numbers.data, numbers.offset_bits + index * numbers.step_bits, numbers.mask)
