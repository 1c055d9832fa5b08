cimport cython
from libc.stdint cimport uint64_t

from corrie.engine.base.values cimport NULL_BITS, Value, from_value
from corrie.engine.storage.block cimport Row, read_value
from corrie.engine.storage.dataset cimport Dataset
from corrie.engine.storage.stack cimport locate


cdef extern from *:
    """
    #define corrie_allocate(cls) ((PyTypeObject*)(cls))->tp_alloc((PyTypeObject*)(cls), 0)
    #define corrie_hold(view, its_data, its_reader) ( \\
        (view)->data = (its_data), Py_INCREF((PyObject*)(its_data)), \\
        (view)->reader = (its_reader), Py_INCREF((PyObject*)(its_reader)))
    """
    object allocate "corrie_allocate"(object cls)
    void hold "corrie_hold"(View view, Dataset data, Reader reader)


cdef class Reader:
    cdef readonly object shape
    cdef int type_number

    cdef object make(self, Dataset data, Row row)
    cdef object fail(self, uint64_t ordinal)


cdef class Field:
    cdef readonly object member
    cdef int position
    cdef int field_type
    cdef Reader target
    cdef object vector
    cdef object when_null

    cdef object read_unusual(self, Dataset data, Row row)


@cython.no_gc  # Here too, or its subclasses in other modules would not know.
cdef class View:
    cdef Dataset data
    cdef Reader reader
    cdef Row row


cdef inline object read(Reader reader, Dataset data, uint64_t ordinal):
    cdef Row row = locate(data.stacks + reader.type_number, ordinal)
    return reader.make(data, row) if row.packed != NULL else reader.fail(ordinal)


cdef inline object read_field(Field field, Dataset data, Row row):
    cdef Value value
    if field.position >= 0 and field.vector is None:
        value = read_value(row, field.position)
        if value.bits != NULL_BITS:
            if field.target is None:
                return from_value(value, field.field_type)
            return read(field.target, data, value.bits)
    return field.read_unusual(data, row)


cdef inline bint is_loaded(Field field) noexcept:
    return field.position >= 0 or field.when_null is not None


cdef inline View new_view(object cls, Reader reader, Dataset data, Row row):
    # Not by `__new__`, which refuses. So the fields start as NULL, which Cython cannot assign over.
    cdef View view = <View>allocate(cls)
    hold(view, data, reader)
    view.row = row
    return view


cdef bint equal(object a, object b) except -1
cdef bint is_vector(object value) except -1
