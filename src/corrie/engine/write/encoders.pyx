"""Encoders copy Python values into the batches. There is one for each shape.

Once a record is staged, changing the object that it came from has no effect.
"""

cimport cython
from cpython.dict cimport PyDict_GetItemWithError
from cpython.exc cimport PyErr_CheckSignals
from cpython.ref cimport PyObject
from libc.stdint cimport uint32_t

from corrie.engine.base.logical cimport split
from corrie.engine.base.memory cimport count32, push32
from corrie.engine.base.slots cimport NOTHING
from corrie.engine.base.values cimport Value, to_value
from corrie.engine.views.records cimport Record
from corrie.engine.write.input_batch cimport InputBatch, add_row, give, put_value, run_since

import inspect
import sys
from collections.abc import Collection, Mapping, Set

from corrie.engine.base.refusal import MISSING, Refused, shown
from corrie.engine.base.suggestions import nearest
from corrie.engine.views.detached import Detached
from corrie.engine.views.records import stored_values
from corrie.engine.views.vectors import vector_bytes
from corrie.schema.models import allows_extras


cdef class Encoder:
    cdef object shape
    cdef InputBatch batch

    def __init__(self, shape, InputBatch batch not None):
        self.shape, self.batch = shape, batch

    def give_some(self, records, bint if_absent, size_t batch_rows):
        """Stages records from an iterator until it ends or the batch is full. Returns how many."""
        cdef size_t count = 0
        PyErr_CheckSignals()
        for record in records:
            try:
                give(self.batch, self.encode(record), if_absent)
            except Refused as refused:
                refused.record, refused.position = record, count
                raise
            count += 1
            if count32(self.batch.given) >= batch_rows:
                break
        return count

    cdef uint32_t encode(self, object given) except NOTHING:
        """Stages anything but None, and returns its position."""
        raise NotImplementedError


@cython.final
cdef class FieldEncoder:
    cdef int position
    cdef int field_type
    cdef Encoder target
    cdef object vector
    cdef object member
    cdef object attribute
    cdef object name

    def __init__(self, int position, int field_type, Encoder target, vector, member):
        self.position, self.field_type = position, field_type
        self.target, self.vector, self.member = target, vector, member
        if member is not None:
            self.attribute, self.name = sys.intern(member.attribute), sys.intern(member.name)


cdef inline int encode_field(
    FieldEncoder field, object given, InputBatch batch, Value* row
) except -1:
    cdef Value value
    if given is None:
        if field.member is not None and not field.member.nullable:
            raise Refused.null_field()
    elif field.target is not None:
        row[field.position].bits = field.target.encode(given)
    else:
        if field.vector is not None:
            given = vector_bytes(given, field.vector)
        _owner = to_value(given, field.field_type, &value)
        put_value(batch, row + field.position, value)
    return 0


@cython.final
cdef class WrapperEncoder(Encoder):
    cdef FieldEncoder field

    def __init__(self, shape, InputBatch batch, FieldEncoder field):
        super().__init__(shape, batch)
        self.field = field

    cdef uint32_t encode(self, object given) except NOTHING:
        encode_field(self.field, given, self.batch, add_row(self.batch))
        return self.batch.count - 1


@cython.final
cdef class LogicalEncoder(Encoder):
    cdef tuple fields
    cdef int kind

    def __init__(self, shape, InputBatch batch, fields):
        super().__init__(shape, batch)
        self.fields, self.kind = tuple(fields), shape.kind

    cdef uint32_t encode(self, object given) except NOTHING:
        cdef tuple parts = split(self.kind, self.shape, given)
        cdef Value* row = add_row(self.batch)
        cdef Py_ssize_t i
        try:
            for i in range(len(parts)):
                encode_field(self.fields[i], parts[i], self.batch, row)
        except Refused:
            raise Refused(given, "which needs a number that the format keeps for null") from None
        return self.batch.count - 1


@cython.final
cdef class StructEncoder(Encoder):
    cdef tuple fields
    cdef object model
    cdef object omissions
    cdef object exact_class  # the model, unless an instance of it may have more than its fields
    cdef set checked  # the subclasses and the absent fields that `omissions` has dealt with

    def __init__(self, shape, InputBatch batch, fields, omissions):
        super().__init__(shape, batch)
        self.fields, self.model = tuple(fields), shape.model
        self.omissions, self.checked = omissions, set()
        self.exact_class = None if allows_extras(self.model) else self.model

    cdef uint32_t encode(self, object given) except NOTHING:
        if type(given) is self.exact_class:
            return self.encode_object(given)
        if type(given) is dict:
            return self.encode_dict(given, True)
        # A view passes for its model, so it must be told apart first.
        if isinstance(given, Record):
            if (<Record>given).reader.shape.name == self.shape.name:
                return self.encode_dict(stored_values(given), False)
        elif type(given) is Detached and given.__corrie_type__ == self.shape.name:
            return self.encode_dict(vars(given), False)
        elif self.model is not None and isinstance(given, self.model):
            if type(given) not in self.checked and self.omissions.check_object(self.shape, given):
                self.checked.add(type(given))
            return self.encode_object(given)
        elif isinstance(given, Mapping):
            return self.encode_dict(dict(given), True)
        raise Refused.wrong_type(given, f"{self.shape.name} or a dict")

    cdef uint32_t encode_object(self, object given) except NOTHING:
        cdef Value* row = add_row(self.batch)
        cdef FieldEncoder field = None
        try:
            for field in self.fields:
                value = getattr(given, field.attribute, MISSING)
                if value is MISSING:
                    raise Refused(MISSING, "as the attribute was never set")
                encode_field(field, value, self.batch, row)
        except Refused as refused:
            raise refused.inside(f".{field.name}")
        return self.batch.count - 1

    cdef uint32_t encode_dict(self, dict given, bint refuses_others) except NOTHING:
        cdef Value* row = add_row(self.batch)
        cdef FieldEncoder field = None
        cdef PyObject* found
        cdef Py_ssize_t used = 0
        try:
            for field in self.fields:
                found = PyDict_GetItemWithError(given, field.name)
                if found == NULL and field.attribute is not field.name:
                    found = PyDict_GetItemWithError(given, field.attribute)
                used += found != NULL
                value = self.absent_value(field) if found == NULL else <object>found
                encode_field(field, value, self.batch, row)
        except Refused as refused:
            raise refused.inside(f".{field.name}")
        if used != len(given):
            if refuses_others:
                self.refuse_others(given)
            else:
                self.omissions.check_copied(self.shape, given)
        return self.batch.count - 1

    cdef int refuse_others(self, dict given) except -1:
        names = {member.name for member in self.shape.members}
        known = names | {member.attribute for member in self.shape.members}
        # What the class declares but does not store was left out on purpose.
        for base in getattr(self.model, "__mro__", ()):
            known.update(inspect.get_annotations(base))
        for name in given.keys() - known:
            cause = f"but {self.shape.name} has no such field{nearest(str(name), names)}"
            raise Refused(given[name], cause).inside(f".{name}")
        return 0

    cdef object absent_value(self, FieldEncoder field):
        if field.member.default is not None:
            return field.member.default()
        if not field.member.nullable:
            raise Refused(MISSING, "and the field has no default; give a value")
        if self.model is None and field not in self.checked:
            if self.omissions.check_absent(self.shape, field.name):
                self.checked.add(field)
        return None


@cython.final
cdef class ElementsEncoder(Encoder):
    """For a list or a set."""

    cdef Encoder element
    cdef bint is_set

    def __init__(self, shape, InputBatch batch, Encoder element, bint is_set):
        super().__init__(shape, batch)
        self.element, self.is_set = element, is_set

    cdef uint32_t encode(self, object given) except NOTHING:
        if type(given) is not list and not (self.is_set and type(given) is frozenset):
            self.check_type(given)
        cdef size_t start = self.batch.runs.size
        try:
            for element in given:
                push32(self.batch.runs, encode_member(self.element, element))
        except Refused as refused:
            position = (self.batch.runs.size - start) // 4
            raise refused.inside("[]" if self.is_set else f"[{position}]")
        add_row(self.batch)[0] = run_since(self.batch, start)
        return self.batch.count - 1

    cdef int check_type(self, object given) except -1:
        if type(given) is tuple or (self.is_set and type(given) is set):
            return 0
        refused = (str, bytes, Mapping) if self.is_set else (str, bytes, Mapping, Set)
        if isinstance(given, refused) or not isinstance(given, Collection):
            raise Refused.wrong_type(given, "a set" if self.is_set else "a list")
        return 0


@cython.final
cdef class MapEncoder(Encoder):
    cdef Encoder key
    cdef Encoder value

    def __init__(self, shape, InputBatch batch, Encoder key, Encoder value):
        super().__init__(shape, batch)
        self.key, self.value = key, value

    cdef uint32_t encode(self, object given) except NOTHING:
        cdef size_t start = self.batch.runs.size
        for key, value in pairs_of(given):
            try:
                push32(self.batch.runs, encode_member(self.key, key))
            except Refused as refused:
                raise refused.inside(".keys()[]")
            try:
                push32(self.batch.runs, encode_member(self.value, value))
            except Refused as refused:
                raise refused.inside(f"[{shown(key)}]")
        add_row(self.batch)[0] = run_since(self.batch, start)
        return self.batch.count - 1


cdef inline uint32_t encode_member(Encoder encoder, object given) except NOTHING:
    if given is None:
        raise Refused.null_member()
    return encoder.encode(given)


cdef object pairs_of(object given):
    if type(given) is dict or isinstance(given, Mapping):
        return given.items()
    # A map whose keys cannot be a dict's is written as a list of pairs.
    if type(given) is list and all([isinstance(p, (list, tuple)) and len(p) == 2 for p in given]):
        return given
    raise Refused.wrong_type(given, "a dict")
