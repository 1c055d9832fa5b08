from corrie.engine.indexes.key_index cimport KeyIndex
from corrie.engine.indexes.keys cimport KeyCodec
from corrie.engine.storage.dataset cimport Dataset
from corrie.engine.views.readers cimport Reader


cdef class Lookup:
    cdef readonly Dataset data
    cdef readonly Reader reader
    cdef KeyCodec codec
    cdef KeyIndex index
    cdef int key_type  # of a key that is one plain value, once there is an index; else -1
