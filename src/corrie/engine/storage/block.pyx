"""A block: bit-packed rows of one type, laid out as a shard of a Hollow blob.

Only the byte order of the words differs from the blob, so loading is a copy and a check. Once a
block has passed `checks.check_block`, no read of it can leave its buffers.
"""

cimport cython
from libc.stdint cimport uint32_t, uint64_t

from corrie.engine.base.bits cimport ones
from corrie.engine.base.memory cimport Buffer, extend
from corrie.engine.base.sorting cimport sort_unique32, sort_unique64
from corrie.engine.base.values cimport DOUBLE, FLOAT, NULL_BITS, Value, is_run
from corrie.engine.storage.layout cimport LIST, MAP, OBJECT, SET, TypeLayout


@cython.final
cdef class Block:
    def __init__(self, TypeLayout type, widths, uint64_t slot_count, Buffer rows, runs):
        """`widths` are in the blob's order. `runs` holds a collection's entries, or for each
        field of an object its bytes, which are None unless it is a STRING or BYTES."""
        self.type, self.widths, self.slot_count = type, tuple(widths), slot_count
        self.rows, self.runs = rows, tuple(runs)
        cdef Packed* packed = &self.packed
        packed.kind = type.layout.kind
        packed.column_count = len(self.widths)
        if packed.kind != OBJECT:
            packed.column_count -= type.layout.arity
            packed.key_bits = self.widths[packed.column_count]
            packed.entry_bits = sum(self.widths[packed.column_count:])
            packed.key_mask = ones(packed.key_bits)
            packed.value_mask = ones(packed.entry_bits - packed.key_bits)
        self.columns = Buffer(packed.column_count * (sizeof(Column) + sizeof(void*)))
        packed.columns = <Column*>self.columns.data
        self.run_buffers = <void**>(packed.columns + packed.column_count)
        cdef int i
        for i in range(packed.column_count):
            packed.columns[i] = Column(ones(self.widths[i]), 0, packed.row_bits, NULL)
            packed.row_bits += self.widths[i]
            if packed.kind == OBJECT:
                packed.columns[i].null_bits = null_bits(type.layout.types[i], self.widths[i])
        for i, run in enumerate(self.runs):
            self.run_buffers[i] = NULL if run is None else <void*><Buffer?>run
        self.point_at_buffers()

    cdef void point_at_buffers(self) noexcept nogil:
        """To be called again whenever one of the buffers may have moved."""
        cdef int i
        self.packed.rows = self.rows.data
        if self.packed.kind != OBJECT:
            self.packed.entries = (<Buffer>self.run_buffers[0]).data
            return
        for i in range(self.packed.column_count):
            if self.run_buffers[i] != NULL:
                self.packed.columns[i].run = (<Buffer>self.run_buffers[i]).data

    @property
    def size_bytes(self):
        return self.rows.size + sum([run.size for run in self.runs if run is not None])

    def seen_as(self, TypeLayout type):
        """The same rows under another schema, by field name. A field that they lack is null."""
        if type.layout.kind != OBJECT or type.schema.fields == self.type.schema.fields:
            return self
        positions = {field: i for i, field in enumerate(self.type.schema.fields)}
        sources = [positions.get(field) for field in type.schema.fields]
        cdef Block seen = Block(
            type,
            [0 if source is None else self.widths[source] for source in sources],
            self.slot_count,
            self.rows,
            [None if source is None else self.runs[source] for source in sources],
        )
        seen.packed.row_bits = self.packed.row_bits
        for i, source in enumerate(sources):
            if source is None:
                seen.packed.columns[i] = Column(0, 0, 0, NULL)
            else:
                seen.packed.columns[i] = self.packed.columns[source]
        return seen


cdef uint64_t null_bits(int field_type, int width) noexcept nogil:
    """Hollow's null: the NaN after the standard one, an end offset's top bit, or else all ones."""
    if field_type == FLOAT:
        return 0x7fc00001
    if field_type == DOUBLE:
        return 0x7ff8000000000001ULL
    return ones(width) ^ (ones(width) >> 1) if is_run(field_type) else ones(width)


cdef int unpack_members(Row row, Value* value, Buffer scratch) except -1 nogil:
    cdef Range entries = entry_range(row)
    cdef uint64_t i, key
    cdef size_t count = 0
    scratch.size = 0
    cdef uint32_t* ordinals = <uint32_t*>extend(scratch, 8 * (entries.end - entries.start))
    for i in range(entries.start, entries.end):
        key = entry_key(row.packed, i)
        if key != NULL_BITS:
            ordinals[count] = key
            count += 1
            if row.packed.kind == MAP:
                ordinals[count] = entry_value(row.packed, i)
                count += 1
    if row.packed.kind != LIST:
        count = order_members(row.packed.kind, ordinals, count)
    value[0] = Value(4 * count, scratch.data)
    return 0


cdef size_t order_members(int kind, uint32_t* ordinals, size_t count) noexcept nogil:
    """Sorts a set's elements or a map's pairs, drops repeats, and returns the ordinals left."""
    if kind == SET:
        return sort_unique32(ordinals, count)
    if kind == MAP:
        # A pair sorts as one number, whose upper half must be the key.
        swap_pairs(ordinals, count)
        count = 2 * sort_unique64(<uint64_t*>ordinals, count // 2)
        swap_pairs(ordinals, count)
    return count


cdef inline void swap_pairs(uint32_t* ordinals, size_t count) noexcept nogil:
    cdef size_t i
    cdef uint64_t* pairs = <uint64_t*>ordinals
    for i in range(count // 2):
        pairs[i] = pairs[i] << 32 | pairs[i] >> 32
