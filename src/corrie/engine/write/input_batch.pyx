"""Records of one type that are staged: copied out of the input, but not yet given ordinals.

Objects, Arrow and other states are all staged in the same form, a batch at a time, so that the
lookups can run without the GIL and prefetch for one another. A staged reference is the position
of a row in its own type's batch.
"""

cimport cython
from libc.stdint cimport uint32_t, uint64_t

from corrie.engine.base.memory cimport Buffer, as32, count32
from corrie.engine.base.values cimport NULL_BITS, REFERENCE, Value
from corrie.engine.storage.block cimport Row, read_value, unpack
from corrie.engine.storage.dataset cimport Dataset
from corrie.engine.storage.layout cimport OBJECT, Layout, TypeLayout
from corrie.engine.storage.stack cimport locate

# Added to a staged reference that is a stored record's ordinal, and not a position.
STORED_REFERENCE = 1 << 32
cdef uint64_t stored_reference = STORED_REFERENCE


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
            row[i] = with_pointer(self, staged(self, position)[i])
        return plain_row(self.layout, row)

    def copy_field(self, uint32_t position, int field, Dataset source, size_t ordinal):
        """Gives a staged row the value that a record of the prior state has in this field."""
        copy_value(self, position, field, locate(source.stacks + self.type.number, ordinal))

    def copy_fields(self, Buffer fields not None, Dataset source, list ordinals):
        """Does that for each row that was given by itself, unless its ordinal is None."""
        cdef Row row
        cdef size_t i
        assert <size_t>len(ordinals) >= count32(self.given)
        for i in range(count32(self.given)):
            if ordinals[i] is not None:
                row = locate(source.stacks + self.type.number, ordinals[i])
                for field in as32(fields)[:count32(fields)]:
                    copy_value(self, as32(self.given)[i] >> 1, field, row)

    cdef void clear(self) noexcept nogil:
        self.count = self.values.size = self.runs.size = self.given.size = 0


cdef inline int copy_value(InputBatch batch, uint32_t position, int field, Row row) except -1:
    assert position < batch.count and row.packed != NULL
    cdef Value value = read_value(row, field)
    if batch.layout.types[field] == REFERENCE and value.bits != NULL_BITS:
        value.bits += stored_reference
    return put_value(batch, staged(batch, position) + field, value)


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
