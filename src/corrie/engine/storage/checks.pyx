"""Checks of a blob's records, which raise `BlobError`.

A blob is checked as it is loaded, so that reads need not check anything.
"""

from libc.stdint cimport uint32_t, uint64_t

from corrie.engine.base.bits cimport get_bit, read_bits, swap_bytes
from corrie.engine.base.gil cimport release_gil_if_long
from corrie.engine.base.memory cimport Buffer, as64, count64
from corrie.engine.base.values cimport BOOLEAN, DOUBLE, FLOAT, INT, NULL_BITS, REFERENCE, is_run
from corrie.engine.storage.block cimport (
    END, SIZE, Block, Column, Packed, Range, Row, bucket_count, entry_key, entry_range, entry_value,
    read_column,
)
from corrie.engine.storage.dataset cimport Dataset
from corrie.engine.storage.layout cimport LIST, MAP, MAX_ORDINALS, OBJECT, UNLOADED
from corrie.engine.storage.screening cimport is_clear
from corrie.engine.storage.segment cimport Span, ordinal_at, row_at
from corrie.engine.storage.stack cimport Stack, TypeStack, is_current, locate, span_at

from corrie.errors import BlobError
from corrie.schema.schemas import targets


def swap_words(Buffer words):
    """Turns a blob's big-endian words into a block's, or back."""
    cdef uint64_t* data = as64(words)
    cdef size_t i, count = count64(words)
    release_gil_if_long(count // 16)
    with nogil:
        for i in range(count):
            data[i] = swap_bytes(data[i])


def check_block(Block block):
    """Makes sure that the widths suit the fields and that every offset lies within its buffer."""
    cdef const Packed* packed = &block.packed
    cdef int i
    if block.slot_count == 0:
        return
    if int(block.slot_count) * packed.row_bits > 8 * block.rows.size:
        raise BlobError(f"{block.slot_count} rows do not fit in {block.rows.size} bytes")
    if packed.kind != OBJECT:
        entry_count = 8 * block.runs[0].size // packed.entry_bits if packed.entry_bits else 0
        if block.widths[END]:
            check_ends(block, END, entry_count)
        return
    for i, field in enumerate(block.type.schema.fields):
        if not is_fit_width(field.type, block.widths[i]):
            raise BlobError(f"field {field.name} is {block.widths[i]} bits wide")
        if packed.columns[i].run != NULL:
            check_ends(block, i, block.runs[i].size)


def check_rows(Dataset data, name, int level):
    """Makes sure that a segment's current rows are whole, and refer only to what is there."""
    cdef TypeStack typed = data.by_name[name]
    cdef const Stack* stack = &typed.stack
    cdef const Span* span = span_at(stack, level)
    cdef Flaw flaw = Flaw(NO_FLAW, 0)
    cdef uint32_t row = 0
    cdef bint all_current = level == stack.depth and span.populated == NULL
    cdef Buffer fields = Buffer(stack.layout.value_count * sizeof(int))
    cdef int count = fields_to_check(stack, <int*>fields.data)
    if count == 0 and stack.layout.kind == OBJECT:
        return
    if is_clear(data.stacks, stack.layout, span):
        return
    release_gil_if_long(span.row_count)
    with nogil:
        for row in range(span.row_count):
            if all_current or is_current(stack, span, row):
                if stack.layout.kind != OBJECT:
                    flaw = flaw_in_members(data.stacks, stack, row_at(span, row))
                else:
                    flaw = flaw_in_fields(
                        data.stacks, stack, row_at(span, row), <int*>fields.data, count
                    )
                if flaw.position != NO_FLAW:
                    break
    if flaw.position != NO_FLAW:
        raise BlobError(f"{name} {ordinal_at(span, row)} {describe(typed.type.schema, flaw)}")


cdef struct Flaw:
    int position  # the field or the side of a member, or one of the two below
    uint64_t number


cdef enum:
    NO_FLAW = -1
    BAD_SIZE = -2


cdef str describe(schema, Flaw flaw):
    if flaw.position == BAD_SIZE:
        return f"does not have the buckets and members of its size, {flaw.number}"
    if not hasattr(schema, "fields"):
        return f"holds {targets(schema)[flaw.position]} {flaw.number}, which is not there"
    field = schema.fields[flaw.position]
    if field.target is None:
        return f"has bits in {field.name} that are no {field.type.name}"
    return f"refers in {field.name} to {field.target} {flaw.number}, which is not there"


cdef bint is_fit_width(int field_type, int width) noexcept:
    if field_type == FLOAT:
        return width == 32
    if field_type == DOUBLE:
        return width == 64
    return width >= 1 or not is_run(field_type)


cdef int check_ends(Block block, int index, uint64_t limit) except -1:
    cdef const Column* column = block.packed.columns + index
    cdef uint64_t mask = column.mask & ~column.null_bits, at_bits = column.offset_bits
    cdef uint64_t _, end, before = 0
    cdef bint falls = False
    release_gil_if_long(block.slot_count)
    with nogil:
        for _ in range(block.slot_count):
            end = read_bits(block.packed.rows, at_bits, mask)
            falls |= end < before
            before = end
            at_bits += block.packed.row_bits
    if falls or before > limit:
        raise BlobError("its offsets run backwards, or past the end of their data")
    return 0


cdef int fields_to_check(const Stack* stack, int* fields) noexcept:
    cdef int i, count = 0
    if stack.layout.kind == OBJECT:
        for i in range(stack.layout.value_count):
            if stack.layout.types[i] in (INT, BOOLEAN, REFERENCE):
                fields[count] = i
                count += 1
    return count


cdef inline bint is_missing(const Stack* stacks, int target, uint64_t ordinal) noexcept nogil:
    cdef const Stack* stack = stacks + target
    if stack.depth == 0 and ordinal < stack.base.row_count:
        return stack.base.populated != NULL and not get_bit(stack.base.populated, ordinal)
    if target == UNLOADED:
        return ordinal >= MAX_ORDINALS
    return locate(stack, ordinal).packed == NULL


cdef inline Flaw flaw_in_fields(
    const Stack* stacks, const Stack* stack, Row row, const int* fields, int count
) noexcept nogil:
    cdef int i, field, field_type
    cdef uint64_t bits
    for i in range(count):
        field = fields[i]
        field_type = stack.layout.types[field]
        bits = read_column(row.packed, row.slot, field)
        if bits == row.packed.columns[field].null_bits:
            continue
        if field_type == REFERENCE:
            if is_missing(stacks, stack.layout.targets[field], bits):
                return Flaw(field, bits)
        elif bits > (1 if field_type == BOOLEAN else 0xfffffffeULL):
            return Flaw(field, bits)
    return Flaw(NO_FLAW, 0)


cdef inline Flaw flaw_in_members(const Stack* stacks, const Stack* stack, Row row) noexcept nogil:
    cdef Range entries = entry_range(row)
    cdef uint64_t i, key, size, found = 0
    for i in range(entries.start, entries.end):
        key = entry_key(row.packed, i)
        if key == NULL_BITS:
            continue
        found += 1
        if is_missing(stacks, stack.layout.targets[0], key):
            return Flaw(0, key)
        if row.packed.kind == MAP:
            if is_missing(stacks, stack.layout.targets[1], entry_value(row.packed, i)):
                return Flaw(1, entry_value(row.packed, i))
    if row.packed.kind != LIST:
        size = read_column(row.packed, row.slot, SIZE)
        if size != found or bucket_count(size) != entries.end - entries.start:
            return Flaw(BAD_SIZE, size)
    return Flaw(NO_FLAW, 0)
