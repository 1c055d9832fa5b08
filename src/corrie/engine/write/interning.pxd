from corrie.engine.write.type_draft cimport TypeDraft


cdef int intern_batch(TypeDraft draft, bint is_input, bint as_copies) except -1 nogil
