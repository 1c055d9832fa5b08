from libc.stdint cimport uint32_t

from corrie.engine.base.memory cimport Buffer
from corrie.engine.base.slots cimport NOTHING
from corrie.engine.write.input_batch cimport InputBatch


cdef class Encoder:
    cdef readonly object shape
    cdef InputBatch batch
    cdef readonly bint stores_null

    cdef uint32_t encode(self, object given) except NOTHING


cdef class FieldEncoder:
    cdef int position
    cdef int field_type
    cdef Encoder target
    cdef object convert
    cdef object member
    cdef object attribute
    cdef object name


cdef class MembersEncoder(Encoder):
    cdef Buffer members

    cdef uint32_t finish(self, size_t start) except NOTHING


cdef int encode_field(FieldEncoder field, object given, InputBatch batch, uint32_t row) except -1
