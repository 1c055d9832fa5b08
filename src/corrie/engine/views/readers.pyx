"""Readers turn stored records into Python values, a field at a time. There is one for each shape.

A reader knows no state: it is given the dataset with each call, and serves every state with the
same schemas. Those here give plain values; `records` and `members` have the ones that give views.
"""

cimport cython
from cpython.buffer cimport PyBuffer_FillInfo
from libc.stdint cimport uint64_t

from corrie.engine.base.logical cimport join
from corrie.engine.base.values cimport NULL_BITS, Value
from corrie.engine.storage.block cimport Row, read_value
from corrie.engine.storage.dataset cimport Dataset

from corrie.engine.views.vectors import vector_over
from corrie.errors import BlobError, FieldError, UsageError
from corrie.schema.shapes import Unloaded


cdef class Reader:
    """By itself, the reader of a type that is not loaded."""

    def __init__(self, shape, int type_number):
        self.shape, self.type_number = shape, type_number

    def read(self, Dataset data not None, uint64_t ordinal):
        return read(self, data, ordinal)

    cdef object make(self, Dataset data, Row row):
        raise NotImplementedError

    cdef object fail(self, uint64_t ordinal):
        name = self.shape.name
        if isinstance(self.shape, Unloaded):
            raise FieldError(f"{name} is not loaded; add it to include=, or publish its part")
        raise BlobError(f"{name} {ordinal} is referred to, but a delta removed it; reload the data")


@cython.final
cdef class Field:
    def __init__(self, member, int position, int field_type, Reader target, vector):
        """`position` is -1 for a field that is not stored."""
        self.member, self.position, self.field_type = member, position, field_type
        self.target, self.vector = target, vector
        # Records that are older than a field hold null in it, whatever the class declares.
        if member is not None and (not member.stored or not member.nullable):
            self.when_null = member.default

    cdef object read_unusual(self, Dataset data, Row row):
        cdef Value value
        if self.position >= 0:
            value = read_value(row, self.position)
            if value.bits != NULL_BITS:
                return vector_over(view_bytes(data, value), self.vector)
        elif self.when_null is None:
            raise FieldError(f"{self.member.name} is not loaded; add it to include=")
        return None if self.when_null is None else self.when_null()


@cython.final
cdef class WrapperReader(Reader):
    cdef Field field

    def __init__(self, shape, int type_number, Field field):
        super().__init__(shape, type_number)
        self.field = field

    cdef object make(self, Dataset data, Row row):
        return read_field(self.field, data, row)


@cython.final
cdef class LogicalReader(Reader):
    cdef tuple fields
    cdef int kind

    def __init__(self, shape, int type_number, fields):
        super().__init__(shape, type_number)
        self.fields, self.kind = tuple(fields), shape.kind

    cdef object make(self, Dataset data, Row row):
        cdef Field field
        return join(
            self.kind, self.shape, tuple([read_field(field, data, row) for field in self.fields])
        )


cdef class FieldsReader(Reader):
    """For an object type that reads as one plain value."""

    cdef tuple fields

    def complete(self, fields):
        """Comes after `__init__`, since a field may lead back to this reader."""
        self.fields = tuple(fields)


@cython.final
cdef class UnionReader(FieldsReader):
    cdef object make(self, Dataset data, Row row):
        cdef Field option
        cdef uint64_t ordinal
        for option in self.fields:
            ordinal = read_value(row, option.position).bits
            if ordinal != NULL_BITS:
                return read(option.target, data, ordinal)
        return None


@cython.final
cdef class TupleReader(FieldsReader):
    cdef object make(self, Dataset data, Row row):
        cdef Field field
        return tuple([read_field(field, data, row) for field in self.fields])


@cython.final
cdef class DictReader(FieldsReader):
    """For a `TypedDict`."""

    cdef object make(self, Dataset data, Row row):
        cdef Field field
        cdef dict values = {}
        for field in self.fields:
            if is_loaded(field) and not (field.member.omits_null and is_null(field, row)):
                values[field.member.attribute] = read_field(field, data, row)
        return values


cdef inline bint is_null(Field field, Row row) noexcept:
    return field.position < 0 or read_value(row, field.position).bits == NULL_BITS


@cython.no_gc
cdef class View:
    """A stored record. It keeps its dataset alive, so it can be held for any length of time."""

    def __cinit__(self):
        raise UsageError("a view comes from a table; call the model class to make a new record")


@cython.final
@cython.no_gc
cdef class BytesView:
    """Read-only bytes inside a dataset."""

    cdef Dataset data
    cdef Value value

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, <void*>self.value.data, self.value.bits, True, flags)


cdef BytesView view_bytes(Dataset data, Value value):
    cdef BytesView view = BytesView.__new__(BytesView)
    view.data, view.value = data, value
    return view


cdef bint equal(object a, object b) except -1:
    """`a` was read from a dataset. Unlike `==`, this is true of two NaNs, and of equal vectors."""
    if a is b:
        return True
    if is_vector(a):
        return hasattr(b, "__len__") and len(a) == len(b) and all_equal(a.tolist(), b)
    return a == b or (isinstance(a, float) and a != a and b != b)


def all_equal(these, those):
    for a, b in zip(these, those):
        if not equal(a, b):
            return False
    return True


cdef bint is_vector(object value) except -1:
    return isinstance(value, memoryview) or type(value).__name__ == "ndarray"
