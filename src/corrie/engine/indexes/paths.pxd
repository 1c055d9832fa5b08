from corrie.engine.base.memory cimport Buffer
from corrie.engine.base.values cimport Value, null_value
from corrie.engine.storage.block cimport Row, read_value
from corrie.engine.storage.stack cimport Stack, locate


cdef enum:
    MAX_PATHS = 32


cdef struct Step:
    int position  # a field; or of a collection, 0 for the element or key and 1 for the value
    int target    # the type that it leads to


cdef struct Path:
    const Step* steps
    int length
    int field_type  # of the value at its end


cdef class Paths:
    cdef Path[MAX_PATHS] paths
    cdef readonly int count
    cdef Buffer steps


cdef inline Value follow(const Stack* stacks, Row row, const Path* path) noexcept nogil:
    # Through object types only. A null reference on the way gives null.
    cdef int i
    for i in range(path.length - 1):
        row = locate(stacks + path.steps[i].target, read_value(row, path.steps[i].position).bits)
        if row.packed == NULL:
            return null_value()
    return read_value(row, path.steps[path.length - 1].position)


cdef inline void read_key(const Stack* stacks, Row row, Paths paths, Value* key) noexcept nogil:
    cdef int i
    for i in range(paths.count):
        key[i] = follow(stacks, row, paths.paths + i)
