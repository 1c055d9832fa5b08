"""Writing rows into a block. Snapshots, deltas, merges and drafts all pack by these functions.

The block's widths must fit the rows; `Extents` works them out.
"""

from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from corrie.engine.base.bits cimport bit_length, ones, read_bits, word_bytes, write_bits
from corrie.engine.base.gil cimport release_gil_if_long
from corrie.engine.base.memory cimport Buffer, extend
from corrie.engine.base.slots cimport NOTHING
from corrie.engine.base.values cimport NULL_BITS, Value, is_run
from corrie.engine.storage.block cimport (
    END, SIZE, Block, Column, Packed, Range, Row, entry_key, entry_range, entry_value, member_count,
    prefetch_row, read_column, read_value,
)
from corrie.engine.storage.layout cimport LIST, MAP, OBJECT, TypeLayout
from corrie.engine.storage.stretches cimport Stretches, copy_pairs, find_stretches, is_in_order

from corrie.engine.storage.extents import Extents


cdef enum:
    AHEAD = 12


def empty_block(TypeLayout type, widths):
    if type.layout.kind == OBJECT:
        runs = [Buffer() if is_run(field.type) else None for field in type.schema.fields]
    else:
        runs = [Buffer()]
    return Block(type, widths, 0, Buffer(), runs)


def rows_of(blocks):
    """Every row of the blocks, in turn. The result borrows from them."""
    cdef Buffer rows = Buffer()
    cdef Block block
    cdef uint64_t slot
    rows.reserve(sum([it.slot_count for it in blocks]) * sizeof(Row))
    for block in blocks:
        release_gil_if_long(block.slot_count)
        with nogil:
            for slot in range(block.slot_count):
                (<Row*>extend(rows, sizeof(Row)))[0] = Row(&block.packed, slot)
    return rows


def repack(TypeLayout type, Buffer rows):
    """As `pack`, at the least widths that fit."""
    extents = Extents(type)
    extents.add(rows)
    return pack(type, rows, extents.widths(), extents.totals())


def joined(TypeLayout type, list blocks):
    """One block with every row of the blocks, in turn."""
    cdef Block block, whole = blocks[0]
    if len(blocks) == 1:
        return whole
    has_runs = any([run is not None for run in whole.runs])
    if has_runs or any([block.widths != whole.widths for block in blocks]):
        return repack(type, rows_of(blocks))
    # Such rows mean the same anywhere, so each block is one stretch of bits.
    whole = empty_block(type, whole.widths)
    whole.slot_count = sum([block.slot_count for block in blocks])
    whole.packed.rows = hold_bits(whole.rows, whole.slot_count * whole.packed.row_bits)
    cdef Writer writer = writer_at(whole, 0)
    for block in blocks:
        release_gil_if_long(block.rows.size // 64)
        with nogil:
            put_stretch(&writer, block.packed.rows, 0, block.slot_count * block.packed.row_bits)
    writer.word[0] = writer.pending
    return whole


def pack(TypeLayout type, Buffer rows, widths, totals):
    """A block of copies of `rows`, with a hole for each that is absent.

    `totals` gives the bytes of each run, or a collection's entries, so that nothing has to grow.
    """
    cdef Block block = empty_block(type, widths)
    cdef const Row* sources = <const Row*>rows.data
    cdef size_t i, count = rows.size // sizeof(Row)
    cdef Buffer stretches = find_stretches(&type.layout), entries = Buffer()
    block.rows.reserve(word_bytes(count * block.packed.row_bits))
    for run, total in zip(block.runs, totals):
        if type.layout.kind != OBJECT:
            (<Buffer>run).reserve(word_bytes(total * block.packed.entry_bits))
        elif run is not None:
            (<Buffer>run).reserve(total)
    block.point_at_buffers()
    release_gil_if_long(count)
    with nogil:
        for i in range(count):
            if i + AHEAD < count and sources[i + AHEAD].packed != NULL:
                prefetch_row(sources[i + AHEAD])
            if sources[i].packed == NULL:
                append_hole(block)
            elif type.layout.kind == OBJECT:
                copy_fields(block, sources[i], <Stretches*>stretches.data)
            else:
                copy_entries(block, sources[i], entries)
    return block


cdef struct Writer:
    # Adds bits to the end of a block's rows, a word at a time.
    uint64_t* word
    uint64_t pending
    int used_bits  # of `pending`; below 64


cdef inline Writer writer_at(Block block, uint64_t start_bits) noexcept nogil:
    cdef uint64_t* word = <uint64_t*>block.rows.data + (start_bits >> 6)
    return Writer(word, word[0], start_bits & 63)


cdef inline void put(Writer* writer, uint64_t bits, int width) noexcept nogil:
    writer.pending |= bits << writer.used_bits
    writer.used_bits += width
    if writer.used_bits >= 64:
        writer.word[0] = writer.pending
        writer.word += 1
        writer.used_bits -= 64
        writer.pending = (bits >> 1) >> (width - writer.used_bits - 1)


cdef inline int put_field(Writer* writer, Block block, int field, Value value) except -1 nogil:
    cdef Column* column = block.packed.columns + field
    cdef uint64_t bits = column.null_bits if value.bits == NULL_BITS else value.bits
    if column.run != NULL:
        bits = append_run(<Buffer>block.run_buffers[field], column, value)
    put(writer, bits, bit_length(column.mask))
    return 0


cdef inline void put_stretch(
    Writer* writer, const uint8_t* source, uint64_t at_bits, uint64_t bits
) noexcept nogil:
    cdef uint64_t pairs, end_bits = at_bits + bits
    cdef int width
    while at_bits < end_bits:
        pairs = (end_bits - at_bits) // 128
        if pairs and writer.used_bits == 0:
            copy_pairs(<uint8_t*>writer.word, source + at_bits // 8, at_bits % 8, pairs)
            writer.word += 2 * pairs
            at_bits += 128 * pairs
        else:
            width = min(end_bits - at_bits, <uint64_t>(64 - writer.used_bits))
            put(writer, read_bits(source, at_bits, ones(width)), width)
            at_bits += width


cdef int append_fields(Block block, const Value* values) except -1 nogil:
    cdef Writer writer = writer_at(block, add_row(block))
    cdef int field
    for field in range(block.packed.column_count):
        put_field(&writer, block, field, values[field])
    writer.word[0] = writer.pending
    return 0


cdef inline int copy_fields(Block block, Row row, Stretches* stretches) except -1 nogil:
    cdef Writer writer = writer_at(block, add_row(block))
    cdef bint has_stretches = is_in_order(stretches, row.packed)
    cdef uint64_t at_bits
    cdef int field = 0
    while field < block.packed.column_count:
        if has_stretches and stretches.by_field[field].bits:
            at_bits = row.slot * row.packed.row_bits + row.packed.columns[field].offset_bits
            put_stretch(&writer, row.packed.rows, at_bits, stretches.by_field[field].bits)
            field = stretches.by_field[field].end
        else:
            put_field(&writer, block, field, read_value(row, field))
            field += 1
    writer.word[0] = writer.pending
    return 0


cdef int append_entries(
    Block block, const uint32_t* entries, uint64_t entry_count, uint64_t size
) except -1 nogil:
    """`entries` are elements or buckets, NOTHING if empty. A map has two numbers for each."""
    cdef Packed* packed = &block.packed
    cdef uint64_t start = read_column(packed, block.slot_count - 1, END) if block.slot_count else 0
    cdef uint64_t _, at_bits = start * packed.entry_bits, start_bits = add_row(block)
    write_bits(block.rows.data, start_bits, start + entry_count)
    if packed.kind != LIST:
        write_bits(block.rows.data, start_bits + packed.columns[SIZE].offset_bits, size)
    cdef uint8_t* out = hold_bits(
        <Buffer>block.run_buffers[0], at_bits + entry_count * packed.entry_bits
    )
    packed.entries = out
    for _ in range(entry_count):
        write_bits(out, at_bits, packed.key_mask if entries[0] == NOTHING else entries[0])
        entries += 1
        if packed.kind == MAP:
            write_bits(out, at_bits + packed.key_bits, entries[0])
            entries += 1
        at_bits += packed.entry_bits
    return 0


cdef int copy_entries(Block block, Row row, Buffer scratch) except -1 nogil:
    cdef Range entries = entry_range(row)
    cdef uint64_t i, key
    scratch.size = 0
    cdef uint32_t* out = <uint32_t*>extend(scratch, 8 * (entries.end - entries.start))
    for i in range(entries.start, entries.end):
        key = entry_key(row.packed, i)
        out[0] = <uint32_t>key
        out += 1
        if row.packed.kind == MAP:
            out[0] = 0 if key == NULL_BITS else entry_value(row.packed, i)
            out += 1
    return append_entries(
        block, <uint32_t*>scratch.data, entries.end - entries.start, member_count(row)
    )


cdef int append_hole(Block block) except -1 nogil:
    """A hole is all zero but for its end offsets, which repeat those of the row before."""
    if block.packed.kind != OBJECT:
        return append_entries(block, NULL, 0, 0)
    cdef uint64_t start_bits = add_row(block)
    cdef int i
    for i in range(block.packed.column_count):
        if block.run_buffers[i] != NULL:
            write_bits(
                block.rows.data,
                start_bits + block.packed.columns[i].offset_bits,
                (<Buffer>block.run_buffers[i]).size,
            )
    return 0


cdef inline uint64_t add_row(Block block) except? NULL_BITS nogil:
    cdef uint64_t start_bits = block.slot_count * block.packed.row_bits
    block.packed.rows = hold_bits(block.rows, start_bits + block.packed.row_bits)
    block.slot_count += 1
    return start_bits


cdef inline uint64_t append_run(Buffer run, Column* column, Value value) except? NULL_BITS nogil:
    if value.bits == NULL_BITS:
        return run.size | column.null_bits
    memcpy(extend(run, value.bits), value.data, value.bits)
    column.run = run.data
    return run.size


cdef inline uint8_t* hold_bits(Buffer buffer, uint64_t bits) except NULL nogil:
    extend(buffer, word_bytes(bits) - buffer.size)
    return buffer.data
