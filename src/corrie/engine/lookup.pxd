from corrie.engine.block cimport Row
from corrie.engine.dataset cimport Dataset
from corrie.engine.key_index cimport KeyIndex
from corrie.engine.keys cimport KeyCodec
from corrie.engine.readers cimport Reader


cdef class Lookup:
    cdef readonly Dataset data
    cdef readonly Reader reader
    cdef KeyCodec codec
    cdef KeyIndex index

    cdef Row find(self, object key) except *
    cdef object record(self, object key)
