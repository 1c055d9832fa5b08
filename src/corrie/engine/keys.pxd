from corrie.engine.block cimport Row
from corrie.engine.paths cimport Paths
from corrie.engine.stack cimport Stack
from corrie.engine.values cimport Value


cdef class KeyCodec:
    cdef Paths paths
    cdef Paths whole
    cdef readonly tuple parts
    cdef list logicals
    cdef bint is_plain

    cdef object encode(self, object key, Value* values)
    cdef object read(self, const Stack* stacks, Row row)
