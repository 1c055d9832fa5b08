from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memcpy

from corrie.engine.base.memory cimport Buffer, extend, push32
from corrie.engine.base.values cimport Value, null_value
from corrie.engine.storage.layout cimport Layout, TypeLayout


cdef class Stage:
    cdef TypeLayout type
    cdef const Layout* layout
    cdef uint32_t count
    cdef Buffer values
    cdef Buffer runs
    cdef Buffer ordinals
    cdef Buffer given  # for each row given by itself: its position << 1 | whether only if absent

    cdef void clear(self) noexcept nogil


cdef inline Value* staged(Stage stage, uint32_t index) noexcept nogil:
    return <Value*>stage.values.data + <size_t>index * stage.layout.value_count


cdef inline Value* add_row(Stage stage) except NULL nogil:
    # All null. The pointer holds while the row's children are staged, as they are of other types.
    cdef Value* values = <Value*>extend(stage.values, stage.layout.value_count * sizeof(Value))
    cdef int i
    for i in range(stage.layout.value_count):
        values[i] = null_value()
    stage.count += 1
    return values


cdef inline Value run_since(Stage stage, size_t start) noexcept nogil:
    # The runs may yet move, so a staged value holds its offset plus one in place of a pointer.
    return Value(stage.runs.size - start, <const uint8_t*>(start + 1))


cdef inline int put_value(Stage stage, Value* into, Value value) except -1 nogil:
    cdef size_t start = stage.runs.size
    if value.data != NULL:
        memcpy(extend(stage.runs, value.bits), value.data, value.bits)
        value = run_since(stage, start)
    into[0] = value
    return 0


cdef inline int give(Stage stage, uint32_t index, bint if_absent) except -1 nogil:
    # Notes that a row was given by itself, not inside another.
    return push32(stage.given, index << 1 | if_absent)
