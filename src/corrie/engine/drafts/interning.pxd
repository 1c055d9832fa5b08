from corrie.engine.drafts.sheet cimport Sheet


cdef int intern_stage(Sheet sheet, bint is_input, bint as_copies) except -1 nogil
