"""How large the values of some rows are, shard by shard: what widths and totals come from.

There is one figure for each width of a block. It is a total for an end offset, and otherwise the
largest number that the width must hold. Removing rows lowers only the totals: the rest may stay
too large, which costs bits but is never wrong.
"""

cimport cython
from libc.stdint cimport uint64_t

from corrie.engine.base.bits cimport bit_length
from corrie.engine.base.gil cimport release_gil_if_long
from corrie.engine.base.memory cimport Buffer, as32, as64, count32
from corrie.engine.base.values cimport BOOLEAN, DOUBLE, FLOAT, NULL_BITS, Value, is_run
from corrie.engine.storage.block cimport (
    END, SIZE, Range, Row, entry_key, entry_range, entry_value, member_count, read_value,
)
from corrie.engine.storage.layout cimport LIST, MAP, OBJECT, Layout, TypeLayout
from corrie.engine.storage.stretches cimport Stretches, find_stretches


cdef enum:
    CACHE_LINE_BYTES = 64


@cython.final
cdef class Extents:
    cdef TypeLayout type
    cdef readonly int shard_count
    cdef int width_count
    cdef Buffer figures

    def __init__(self, TypeLayout type, int shard_count=1):
        self.type, self.shard_count = type, shard_count
        if type.layout.kind == OBJECT:
            self.width_count = type.layout.value_count
        else:
            self.width_count = type.layout.arity + (1 if type.layout.kind == LIST else 2)
        # With room to spare, or threads that count side by side would share cache lines.
        self.figures = Buffer(8 * <size_t>self.width_count * shard_count + 2 * CACHE_LINE_BYTES)

    def copy(self):
        cdef Extents copy = Extents(self.type, self.shard_count)
        copy.figures = Buffer.copy_of(self.figures)
        return copy

    def add(self, Buffer rows, Buffer ordinals=None):
        """`ordinals` are those of the rows, and say which shard each is in."""
        self.count(rows, ordinals, 1)

    def remove(self, Buffer rows, Buffer ordinals):
        self.count(rows, ordinals, -1)

    def merge(self, Extents other):
        """Adds the other's rows. It has as many shards, or more."""
        assert other.shard_count >= self.shard_count and other.width_count == self.width_count
        cdef uint64_t* ours
        cdef const uint64_t* theirs
        cdef size_t shard
        cdef int i
        for shard in range(<size_t>other.shard_count):
            ours = as64(self.figures) + shard % self.shard_count * self.width_count
            theirs = as64(other.figures) + shard * self.width_count
            for i in range(self.width_count):
                if is_total(&self.type.layout, i):
                    ours[i] += theirs[i]
                else:
                    ours[i] = max(ours[i], theirs[i])

    def totals(self, int shard=0):
        """By run of a block: the bytes of a field, or the entries of the collections."""
        cdef int i
        cdef const uint64_t* figures = as64(self.figures) + shard * self.width_count
        if self.type.layout.kind != OBJECT:
            return [figures[END]]
        return [
            figures[i] if is_run(self.type.layout.types[i]) else 0 for i in range(self.width_count)
        ]

    def widths(self):
        """One set of widths that fits every shard."""
        cdef int i, shard
        cdef uint64_t figure
        widths = []
        for i in range(self.width_count):
            figure = 0
            for shard in range(self.shard_count):
                figure = max(figure, as64(self.figures)[shard * self.width_count + i])
            widths.append(width_for(&self.type.layout, i, figure))
        return widths

    def size_bytes(self, row_count):
        """About how much the rows take when packed, in all shards together."""
        widths = self.widths()
        total = sum([sum(self.totals(shard)) for shard in range(self.shard_count)])
        if self.type.layout.kind == OBJECT:
            return row_count * sum(widths) // 8 + total
        cut = self.width_count - self.type.layout.arity
        return (row_count * sum(widths[:cut]) + total * sum(widths[cut:])) // 8

    cdef int count(self, Buffer rows, Buffer ordinals, int sign) except -1:
        cdef const Row* sources = <const Row*>rows.data
        cdef size_t i, shard = 0, count = rows.size // sizeof(Row)
        assert self.shard_count == 1 or (ordinals is not None and count32(ordinals) == count)
        cdef Buffer stretches = find_stretches(&self.type.layout)
        cdef uint64_t* figures
        release_gil_if_long(count)
        with nogil:
            for i in range(count):
                if sources[i].packed == NULL:
                    continue
                if self.shard_count > 1:
                    shard = as32(ordinals)[i] & (self.shard_count - 1)
                figures = as64(self.figures) + shard * self.width_count
                if self.type.layout.kind == OBJECT:
                    count_fields(figures, sources[i], sign, <Stretches*>stretches.data)
                else:
                    count_entries(figures, sources[i], sign)
        return 0


cdef inline bint is_total(const Layout* layout, int index) noexcept:
    return is_run(layout.types[index]) if layout.kind == OBJECT else index == END


cdef inline void count_fields(
    uint64_t* figures, Row row, int sign, const Stretches* stretches
) noexcept nogil:
    cdef int i = 0
    cdef Value value
    while i < row.packed.column_count:
        if not stretches.by_field[i].bits:  # A float's width is fixed.
            value = read_value(row, i)
            if value.data != NULL:
                figures[i] += sign * value.bits
            else:
                # One more, as all ones is kept for null. A null itself wraps round to zero.
                figures[i] = max(figures[i], value.bits + 1)
        i = stretches.by_field[i].end


cdef inline void count_entries(uint64_t* figures, Row row, int sign) noexcept nogil:
    cdef Range entries = entry_range(row)
    cdef uint64_t i, key
    cdef uint64_t* members = figures + row.packed.column_count
    cdef bint has_buckets = row.packed.kind != LIST
    figures[END] += sign * (entries.end - entries.start)
    if has_buckets:
        figures[SIZE] = max(figures[SIZE], member_count(row))
    for i in range(entries.start, entries.end):
        key = entry_key(row.packed, i)
        if key != NULL_BITS:
            # One more in a bucket, where all ones is kept for an empty one.
            members[0] = max(members[0], key + has_buckets)
            if row.packed.kind == MAP:
                members[1] = max(members[1], entry_value(row.packed, i))


cdef int width_for(const Layout* layout, int index, uint64_t figure) noexcept:
    cdef int field_type = layout.types[index] if layout.kind == OBJECT else -1
    if field_type == FLOAT:
        return 32
    if field_type == DOUBLE:
        return 64
    if field_type == BOOLEAN:
        return 2
    return max(bit_length(figure), 1) + is_run(field_type)  # An end offset has a bit for null.
