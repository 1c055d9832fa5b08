from corrie.engine.base.memory cimport Buffer
from corrie.engine.base.values cimport Value
from corrie.engine.indexes.paths cimport Paths


cdef enum:
    # What `append_term` found.
    HAS_TERM = 0
    IS_NAN = 1
    IS_NULL = 2

cdef enum:
    MAX_FIELDS = 3  # Of a date.


cdef class Operand:
    cdef Paths paths
    cdef int form
    cdef readonly bint is_number
    cdef readonly bint has_fixed_size

    cdef int append_term(self, const Value* values, Buffer term) except -1 nogil
