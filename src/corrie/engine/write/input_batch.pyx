"""Records of one type that are staged: copied out of the input, but not yet given ordinals.

Objects, Arrow and other states are all staged in the same form, a batch at a time, so that the
lookups can run without the GIL and prefetch for one another. A staged reference is the position
of a row in its own type's batch.
"""

cimport cython
from libc.stdint cimport uint32_t

from corrie.engine.base.memory cimport Buffer, as32, count32, push32
from corrie.engine.base.slots cimport NOTHING
from corrie.engine.base.values cimport NULL_BITS, REFERENCE, Value
from corrie.engine.storage.block cimport (
    Row, entry_key, entry_range, entry_value, read_value, unpack,
)
from corrie.engine.storage.dataset cimport Dataset
from corrie.engine.storage.layout cimport MAP, OBJECT, Layout, TypeLayout
from corrie.engine.storage.stack cimport locate

from corrie.errors import BlobError

# Added to a staged reference that is a stored record's ordinal, and not a position.
STORED_REFERENCE = 1 << 32


@cython.final
cdef class InputBatch:
    def __init__(self, TypeLayout type):
        self.type, self.layout = type, &type.layout
        self.values, self.runs, self.ordinals, self.given = Buffer(), Buffer(), Buffer(), Buffer()

    @property
    def given_count(self):
        return count32(self.given)

    def given_positions(self):
        """The rows that were given by themselves, not inside others."""
        return [as32(self.given)[i] >> 1 for i in range(count32(self.given))]

    def row(self, uint32_t position):
        """A staged row in the form of `plain_row`, with positions for its references."""
        assert position < self.count
        cdef Buffer values = Buffer(self.layout.value_count * sizeof(Value))
        cdef Value* row = <Value*>values.data
        cdef int i
        for i in range(self.layout.value_count):
            row[i] = staged(self, position)[i]
            if row[i].data != NULL:
                row[i].data = self.runs.data + <size_t>row[i].data - 1
        return plain_row(self.layout, row)

    def copy_field(self, uint32_t position, int field, Dataset source, size_t ordinal):
        """Gives a staged row the value that a record of the prior state has in this field."""
        cdef Row row = locate(source.stacks + self.type.number, ordinal)
        assert position < self.count and row.packed != NULL
        cdef Value value = read_value(row, field)
        if self.layout.types[field] == REFERENCE and value.bits != NULL_BITS:
            value.bits += STORED_REFERENCE
        put_value(self, staged(self, position) + field, value)

    cdef void clear(self) noexcept nogil:
        self.count = self.values.size = self.runs.size = self.given.size = 0


def stored_row(Dataset source, str type_name, size_t ordinal):
    """A record in the form of `plain_row`, with ordinals for its references."""
    cdef TypeLayout type = source.layouts.by_name[type_name]
    cdef Buffer values = Buffer(type.layout.value_count * sizeof(Value)), scratch = Buffer()
    cdef Row row = locate(source.stacks + type.number, ordinal)
    assert row.packed != NULL
    unpack(row, <Value*>values.data, scratch)
    return plain_row(&type.layout, <Value*>values.data)


cdef list plain_row(const Layout* layout, const Value* values):
    """An object's fields, each as None, its bits or its bytes; or a collection's members."""
    if layout.kind != OBJECT:
        return [(<const uint32_t*>values.data)[i] for i in range(values.bits // 4)]
    return [plain_value(values[i]) for i in range(layout.value_count)]


cdef object plain_value(Value value):
    if value.data != NULL:
        return (<const char*>value.data)[:value.bits]
    return None if value.bits == NULL_BITS else value.bits


def stage_copies(list batches, Dataset source, int type, Buffer ordinals, size_t start, size_t end):
    """Gives `ordinals[start:end]` of a dataset that has the same schemas as the batches."""
    cdef size_t i
    for i in range(start, min(end, count32(ordinals))):
        give(batches[type], stage_copy(batches, source, type, as32(ordinals)[i]), False)


cdef uint32_t stage_copy(list batches, Dataset source, int type, size_t ordinal) except NOTHING:
    cdef InputBatch batch = batches[type]
    cdef Row row = locate(source.stacks + type, ordinal)
    if row.packed == NULL:
        raise BlobError(f"{batch.type.schema.name} {ordinal} is referred to, but is not there")
    cdef const int* targets = batch.layout.targets
    cdef Value* values = add_row(batch)
    cdef Value value
    cdef int field
    if batch.layout.kind == OBJECT:
        for field in range(batch.layout.value_count):
            value = read_value(row, field)
            if batch.layout.types[field] == REFERENCE and value.bits != NULL_BITS:
                value.bits = stage_copy(batches, source, targets[field], value.bits)
            put_value(batch, values + field, value)
        return batch.count - 1
    cdef size_t i, start = batch.runs.size
    for i in range(entry_range(row).start, entry_range(row).end):
        if entry_key(row.packed, i) != NULL_BITS:
            push32(batch.runs, stage_copy(batches, source, targets[0], entry_key(row.packed, i)))
            if batch.layout.kind == MAP:
                ordinal = entry_value(row.packed, i)
                push32(batch.runs, stage_copy(batches, source, targets[1], ordinal))
    values[0] = run_since(batch, start)
    return batch.count - 1
