cdef tuple split(int kind, object enum, object value)
cdef object join(int kind, object enum, tuple fields)
