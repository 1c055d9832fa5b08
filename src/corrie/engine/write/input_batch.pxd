from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memcpy

from corrie.engine.base.memory cimport Buffer, extend, push32
from corrie.engine.base.slots cimport NOTHING
from corrie.engine.base.values cimport Value, null_value
from corrie.engine.storage.layout cimport Layout, TypeLayout


cdef class InputBatch:
    cdef TypeLayout type
    cdef const Layout* layout
    cdef uint32_t count
    cdef Buffer values
    cdef Buffer runs
    cdef Buffer ordinals  # by row; they outlast `clear`, for the rows that refer to these
    cdef Buffer given  # for each row given by itself: its position << 1 | whether only if absent

    cdef void clear(self) noexcept nogil


cdef inline Value* staged(InputBatch batch, uint32_t index) noexcept nogil:
    return <Value*>batch.values.data + <size_t>index * batch.layout.value_count


cdef inline Value* add_rows(InputBatch batch, size_t count) except NULL nogil:
    # All null. The pointer holds until the next row is added.
    cdef size_t i, value_count = count * batch.layout.value_count
    cdef Value* values = <Value*>extend(batch.values, value_count * sizeof(Value))
    for i in range(value_count):
        values[i] = null_value()
    batch.count += count
    return values


cdef inline Value* add_row(InputBatch batch) except NULL nogil:
    return add_rows(batch, 1)


cdef inline uint32_t new_row(InputBatch batch) except NOTHING nogil:
    add_row(batch)
    return batch.count - 1


cdef inline Value run_at(size_t start, size_t size) noexcept nogil:
    # The runs may yet move, so a staged value holds its offset plus one in place of a pointer.
    return Value(size, <const uint8_t*>(start + 1))


cdef inline Value run_since(InputBatch batch, size_t start) noexcept nogil:
    return run_at(start, batch.runs.size - start)


cdef inline Value with_pointer(InputBatch batch, Value value) noexcept nogil:
    # Undoes `run_at`. The pointer holds until the next run is added.
    if value.data != NULL:
        value.data = batch.runs.data + <size_t>value.data - 1
    return value


cdef inline int put_value(InputBatch batch, Value* into, Value value) except -1 nogil:
    cdef size_t start = batch.runs.size
    if value.data != NULL:
        memcpy(extend(batch.runs, value.bits), value.data, value.bits)
        value = run_since(batch, start)
    into[0] = value
    return 0


cdef inline int give(InputBatch batch, uint32_t index, bint if_absent) except -1 nogil:
    # Notes that a row was given by itself, not inside another.
    return push32(batch.given, index << 1 | if_absent)
