from corrie.engine.base.memory cimport Buffer


cdef enum:
    OBJECT = 0
    LIST = 1
    SET = 2
    MAP = 3

cdef enum:
    UNLOADED = -1
    MAX_ORDINALS = 1 << 29


cdef struct Layout:
    int kind
    int value_count     # an object's fields; a collection is one value, the run of its members
    int arity           # ordinals to a member: 2 in a map, else 1
    const int* types    # by field
    const int* targets  # type numbers: by field, or for a collection's members


cdef class TypeLayout:
    cdef Layout layout
    cdef readonly object schema
    cdef readonly int number
    cdef Buffer numbers


cdef class Layouts:
    cdef readonly object schemas
    cdef readonly dict by_name
    cdef readonly dict compiled
