from cpython.ref cimport PyObject

from corrie.engine.views.readers cimport Reader, View


cdef enum:
    NAME_SLOTS = 128


cdef class RecordReader(Reader):
    cdef tuple fields
    cdef tuple declared
    cdef dict attributes
    # Some of those again, by the address of the name, which is quicker than a dict.
    cdef PyObject* names[NAME_SLOTS]
    cdef PyObject* named[NAME_SLOTS]
    cdef object view_class
    cdef object to_object  # from `plain`, which is built on this module


cdef class Record(View):
    pass
