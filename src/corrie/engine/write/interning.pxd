from corrie.engine.write.type_draft cimport Sheet


cdef int intern_stage(Sheet sheet, bint is_input, bint as_copies) except -1 nogil
