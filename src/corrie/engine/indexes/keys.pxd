from corrie.engine.base.values cimport Value
from corrie.engine.indexes.paths cimport Paths
from corrie.engine.storage.block cimport Row
from corrie.engine.storage.stack cimport Stack


cdef class KeyCodec:
    cdef Paths paths
    cdef Paths whole
    cdef readonly tuple parts
    cdef list logicals
    cdef bint is_plain

    cdef object encode(self, object key, Value* values)
    cdef object read(self, const Stack* stacks, Row row)
