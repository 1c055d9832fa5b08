cdef str json_text(object value, object cls)
cdef object json_value(str text)
