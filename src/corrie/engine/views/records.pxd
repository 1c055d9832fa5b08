from corrie.engine.views.readers cimport Reader, View


cdef class RecordReader(Reader):
    cdef tuple fields
    cdef tuple declared
    cdef dict attributes
    cdef object view_class


cdef class Record(View):
    pass
