from libc.stdint cimport uint32_t, uint64_t

from corrie.engine.base.memory cimport Buffer, extend
from corrie.engine.base.values cimport NULL_BITS, REFERENCE
from corrie.engine.storage.block cimport Row, entry_key, entry_range, entry_value, read_value
from corrie.engine.storage.layout cimport MAP, OBJECT, Layout


cdef struct Reference:
    int type
    uint32_t ordinal


cdef inline Reference reference_at(Buffer found, size_t index) noexcept nogil:
    return (<Reference*>found.data)[index]


cdef inline Py_ssize_t find_references(const Layout* layout, Row row, Buffer found) except -1 nogil:
    # Puts all that a row refers to in `found`, repeats included, and returns how many.
    cdef uint64_t i, ordinal, start = 0, end = layout.value_count
    cdef size_t count = 0
    if layout.kind != OBJECT:
        start, end = entry_range(row).start, entry_range(row).end
    found.size = 0
    cdef Reference* items = <Reference*>extend(found, 2 * (end - start) * sizeof(Reference))
    for i in range(start, end):
        if layout.kind != OBJECT:
            ordinal = entry_key(row.packed, i)
        else:
            ordinal = read_value(row, i).bits if layout.types[i] == REFERENCE else NULL_BITS
        if ordinal != NULL_BITS:
            items[count] = Reference(layout.targets[i if layout.kind == OBJECT else 0], ordinal)
            count += 1
            if layout.kind == MAP:
                items[count] = Reference(layout.targets[1], entry_value(row.packed, i))
                count += 1
    return count
