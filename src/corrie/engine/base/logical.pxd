cdef tuple split(int kind, object shape, object value)
cdef object join(int kind, object shape, tuple fields)
cdef int nanos_of(object value) except -1
