from corrie.engine.paths cimport Paths
from corrie.engine.values cimport Value


cdef class KeyCodec:
    cdef Paths paths
    cdef readonly tuple parts
    cdef list logicals
    cdef bint is_plain

    cdef object encode(self, object key, Value* values)
    cdef object decode(self, const Value* values)
