from corrie.engine.views.readers cimport Reader, View


cdef class RecordReader(Reader):
    cdef tuple fields
    cdef tuple declared
    cdef dict attributes
    cdef object view_class
    cdef object to_object  # from `plain`, which is built on this module


cdef class Record(View):
    pass
