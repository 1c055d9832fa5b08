from corrie.engine.base.memory cimport Buffer
from corrie.engine.storage.layout cimport Layouts
from corrie.engine.storage.stack cimport Stack


cdef class Dataset:
    cdef const Stack* stacks  # by type number, UNLOADED included
    cdef readonly Layouts layouts
    cdef readonly dict by_name
    cdef readonly object indexes
    cdef Buffer copies
    cdef object __weakref__
