"""Encoders copy Python values into the batches. There is one for each shape.

Once a record is staged, changing the object that it came from has no effect.
"""

cimport cython
from cpython.datetime cimport PyDateTime_CheckExact, import_datetime
from cpython.dict cimport PyDict_GetItemWithError
from cpython.exc cimport PyErr_CheckSignals
from cpython.ref cimport PyObject
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy

from corrie.engine.base.logical cimport nanos_of, split
from corrie.engine.base.memory cimport Buffer, as32, count32, extend, push32
from corrie.engine.base.slots cimport NOTHING
from corrie.engine.base.values cimport Value, to_value
from corrie.engine.views.records cimport Record
from corrie.engine.write.input_batch cimport (
    InputBatch, add_row, give, new_row, put_value, run_since, staged,
)
from corrie.engine.write.object_slots cimport read_slot, slot_offset

import inspect
import sys
from collections.abc import Collection, Mapping, Set

from corrie.engine.base.refusal import MISSING, Refused, shown
from corrie.engine.base.suggestions import nearest
from corrie.engine.views.detached import Detached
from corrie.engine.views.records import stored_values
from corrie.schema.models import allows_extras
from corrie.schema.shapes import LogicalKind
from corrie.schema.unions import stores_null

import_datetime()


cdef class Encoder:
    def __init__(self, shape, InputBatch batch not None):
        self.shape, self.batch, self.stores_null = shape, batch, stores_null(shape)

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
        """Stages a value, which is None only if `stores_null`, and returns its position."""
        raise NotImplementedError


@cython.final
cdef class FieldEncoder:
    def __init__(self, int position, int field_type, Encoder target, convert, member):
        """`convert`, if there is one, makes the scalar that is stored from the value given."""
        self.position, self.field_type = position, field_type
        self.target, self.convert, self.member = target, convert, member
        if member is not None:
            self.attribute, self.name = sys.intern(member.attribute), sys.intern(member.name)


cdef int encode_field(FieldEncoder field, object given, InputBatch batch, uint32_t row) except -1:
    cdef Value value
    cdef uint64_t reference
    if given is None:
        if field.member is not None and not (field.member.nullable or field.member.omits_null):
            raise Refused.null_field()
    elif field.target is not None:
        # First, as a type that contains itself may move its own rows.
        reference = field.target.encode(given)
        staged(batch, row)[field.position].bits = reference
    else:
        if field.convert is not None:
            given = field.convert(given)
        _owner = to_value(given, field.field_type, &value)
        put_value(batch, staged(batch, row) + field.position, value)
    return 0


@cython.final
cdef class WrapperEncoder(Encoder):
    cdef FieldEncoder field

    def __init__(self, shape, InputBatch batch, FieldEncoder field):
        super().__init__(shape, batch)
        self.field = field

    cdef uint32_t encode(self, object given) except NOTHING:
        cdef uint32_t row = new_row(self.batch)
        encode_field(self.field, given, self.batch, row)
        return row


@cython.final
cdef class LogicalEncoder(Encoder):
    cdef tuple fields
    cdef int kind
    cdef object convert
    cdef object omissions
    cdef bint is_datetime

    def __init__(self, shape, InputBatch batch, fields, convert, omissions):
        super().__init__(shape, batch)
        self.fields, self.kind, self.convert = tuple(fields), shape.kind, convert
        self.omissions, self.is_datetime = omissions, shape.kind is LogicalKind.DATETIME

    cdef uint32_t encode(self, object given) except NOTHING:
        if self.convert is not None:
            given = self.convert(given)
        cdef tuple parts = split(self.kind, self.shape, given)
        if self.is_datetime and not PyDateTime_CheckExact(given) and nanos_of(given):
            self.omissions.note_nanoseconds(given)
        cdef uint32_t row = new_row(self.batch)
        cdef Py_ssize_t i
        try:
            for i in range(len(parts)):
                encode_field(self.fields[i], parts[i], self.batch, row)
        except Refused as refused:
            if refused.misfit is None:
                raise
            raise Refused(given, "which needs a number that the format keeps for null") from None
        return row


@cython.final
cdef class UnionEncoder(Encoder):
    cdef tuple options
    cdef object chooser
    cdef dict by_class

    def __init__(self, shape, InputBatch batch, options, chooser):
        """`chooser` is an `OptionChooser`, which a union of one option does not need."""
        super().__init__(shape, batch)
        self.options, self.chooser = tuple(options), chooser
        self.by_class = None if chooser is None else chooser.by_class

    cdef uint32_t encode(self, object given) except NOTHING:
        cdef uint32_t row = new_row(self.batch)
        if given is None:
            return row
        index = 0 if self.chooser is None else self.by_class.get(type(given))
        if index is not None:
            encode_field(self.options[index], given, self.batch, row)
            return row
        refusal, could_widen = None, False
        for index in self.chooser.candidates(given):
            if could_widen and self.chooser.would_convert(index, given):
                break
            try:
                encode_field(self.options[index], given, self.batch, row)
                return row
            except Refused as refused:
                refusal = self.chooser.more_telling(refusal, refused)
                if refused.misfit is not None and not self.chooser.would_convert(index, given):
                    could_widen = True
        raise refusal or self.chooser.refusal(given)


@cython.final
cdef class TupleEncoder(Encoder):
    cdef tuple fields

    def __init__(self, shape, InputBatch batch, fields):
        super().__init__(shape, batch)
        self.fields = tuple(fields)

    cdef uint32_t encode(self, object given) except NOTHING:
        if not isinstance(given, (tuple, list)) or len(given) != len(self.fields):
            raise Refused.wrong_type(given, f"a tuple of {len(self.fields)}")
        cdef uint32_t row = new_row(self.batch)
        cdef FieldEncoder field = None
        cdef Py_ssize_t i = 0
        try:
            for i, field in enumerate(self.fields):
                encode_field(field, given[i], self.batch, row)
        except Refused as refused:
            raise refused.in_field(self.shape.name, field.name, f"[{i}]")
        return row


@cython.final
cdef class StructEncoder(Encoder):
    cdef tuple fields
    cdef object model  # None for a TypedDict too, which has no instances
    cdef object omissions
    cdef bint refuses_subclasses
    cdef object exact_class  # the model, unless an instance of it may have more than its fields
    cdef Buffer slot_offsets  # by field, in an instance of the exact class
    cdef set checked  # the subclasses and the absent fields that `omissions` has dealt with

    def __init__(self, shape, InputBatch batch, fields, omissions, bint refuses_subclasses):
        """An instance of a subclass that is not refused is stored with the fields of the model."""
        super().__init__(shape, batch)
        self.fields, self.model = tuple(fields), None if shape.reads_as is dict else shape.model
        self.omissions, self.checked = omissions, set()
        self.refuses_subclasses = refuses_subclasses
        self.exact_class = None if allows_extras(self.model) else self.model
        self.slot_offsets = Buffer()
        cdef FieldEncoder field
        for field in self.fields:
            descriptor = inspect.getattr_static(self.exact_class, field.attribute, None)
            push32(self.slot_offsets, slot_offset(self.exact_class, descriptor))

    cdef uint32_t encode(self, object given) except NOTHING:
        if type(given) is self.exact_class:
            return self.encode_object(given)
        if type(given) is dict:
            return self.encode_dict(given, True)
        # A view passes for its model, so it must be told apart first.
        if isinstance(given, Record) and (<Record>given).reader.shape.name == self.shape.name:
            return self.encode_dict(stored_values(given), False)
        if type(given) is Detached and given.__corrie_type__ == self.shape.name:
            return self.encode_dict(vars(given), False)
        if self.model is not None and isinstance(given, self.model):
            if given.__class__ not in self.checked:
                self.check_class(given)
            return self.encode_object(given)
        if isinstance(given, Mapping):
            return self.encode_dict(dict(given), True)
        raise Refused.wrong_type(given, f"{self.shape.name} or a dict")

    cdef int check_class(self, object given) except -1:
        cls = given.__class__
        if self.refuses_subclasses and self.omissions.could_store(self.shape, cls):
            raise Refused.subclass(given, cls, self.shape.name)
        if self.omissions.check_object(self.shape, given):
            self.checked.add(cls)
        return 0

    cdef uint32_t encode_object(self, object given) except NOTHING:
        cdef uint32_t row = new_row(self.batch)
        cdef FieldEncoder field = None
        cdef bint is_exact = type(given) is self.exact_class
        cdef Py_ssize_t i
        missing = MISSING
        try:
            for i, field in enumerate(self.fields):
                if is_exact and as32(self.slot_offsets)[i]:
                    value = read_slot(given, as32(self.slot_offsets)[i], missing)
                else:
                    value = getattr(given, field.attribute, missing)
                if value is missing:
                    raise Refused(MISSING, "as the attribute was never set")
                encode_field(field, value, self.batch, row)
        except Refused as refused:
            raise refused.in_field(self.shape.name, field.name)
        return row

    cdef uint32_t encode_dict(self, dict given, bint refuses_others) except NOTHING:
        cdef uint32_t reference, row = new_row(self.batch)
        cdef FieldEncoder field = None
        cdef PyObject* found
        cdef Py_ssize_t used = 0
        try:
            for field in self.fields:
                found = PyDict_GetItemWithError(given, field.name)
                if found == NULL and field.attribute is not field.name:
                    found = PyDict_GetItemWithError(given, field.attribute)
                used += found != NULL
                if found == <PyObject*>None and tells_null_from_absent(field):
                    reference = field.target.encode(None)
                    staged(self.batch, row)[field.position].bits = reference
                else:
                    value = self.absent_value(field) if found == NULL else <object>found
                    encode_field(field, value, self.batch, row)
        except Refused as refused:
            raise refused.in_field(self.shape.name, field.name)
        if used != len(given):
            if refuses_others:
                self.refuse_others(given)
            else:
                self.omissions.check_copied(self.shape, given)
        return row

    cdef int refuse_others(self, dict given) except -1:
        names = {member.name for member in self.shape.members}
        known = names | {member.attribute for member in self.shape.members}
        tag = self.shape.tag
        if tag is not None and given.get(tag[0]) == tag[1]:
            known.add(tag[0])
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
        if not (field.member.nullable or field.member.omits_null):
            raise Refused(MISSING, "and the field has no default; give a value")
        if self.shape.model is None and field not in self.checked:
            if self.omissions.check_absent(self.shape, field.name):
                self.checked.add(field)
        return None


cdef inline bint tells_null_from_absent(FieldEncoder field) except -1:
    return field.target is not None and field.target.stores_null and field.member.omits_null


cdef class MembersEncoder(Encoder):
    """For a collection. Its members wait on a stack, as one of them may be another such."""

    def __init__(self, shape, InputBatch batch):
        super().__init__(shape, batch)
        self.members = Buffer()

    cdef uint32_t finish(self, size_t start) except NOTHING:
        """Makes a row of the members from `start` on."""
        cdef size_t size = self.members.size - start, run = self.batch.runs.size
        memcpy(extend(self.batch.runs, size), self.members.data + start, size)
        self.members.size = start
        add_row(self.batch)[0] = run_since(self.batch, run)
        return self.batch.count - 1


@cython.final
cdef class ElementsEncoder(MembersEncoder):
    """For a list or a set."""

    cdef Encoder element
    cdef bint is_set

    def __init__(self, shape, InputBatch batch, Encoder element, bint is_set):
        super().__init__(shape, batch)
        self.element, self.is_set = element, is_set

    cdef uint32_t encode(self, object given) except NOTHING:
        if type(given) is not list and not (self.is_set and type(given) is frozenset):
            self.check_type(given)
        cdef size_t start = self.members.size
        try:
            for element in given:
                push32(self.members, encode_member(self.element, element, self.shape))
        except Refused as refused:
            position = (self.members.size - start) // 4
            self.members.size = start
            raise refused.inside("[]" if self.is_set else f"[{position}]")
        return self.finish(start)

    cdef int check_type(self, object given) except -1:
        if type(given) is tuple or (self.is_set and type(given) is set):
            return 0
        refused = (str, bytes, Mapping) if self.is_set else (str, bytes, Mapping, Set)
        if isinstance(given, refused) or not isinstance(given, Collection):
            raise Refused.wrong_type(given, "a set" if self.is_set else "a list")
        return 0


@cython.final
cdef class MapEncoder(MembersEncoder):
    cdef Encoder key
    cdef Encoder value

    def __init__(self, shape, InputBatch batch, Encoder key, Encoder value):
        super().__init__(shape, batch)
        self.key, self.value = key, value

    cdef uint32_t encode(self, object given) except NOTHING:
        cdef size_t start = self.members.size
        key = None
        pairs = pairs_of(given)
        try:
            for key, value in pairs:
                if key is None and not self.key.stores_null:
                    raise Refused.null_member()
                push32(self.members, self.key.encode(key))
                push32(self.members, encode_member(self.value, value, self.shape))
        except Refused as refused:
            is_value = (self.members.size - start) % 8
            self.members.size = start
            raise refused.inside(f"[{shown(key)}]" if is_value else ".keys()[]")
        return self.finish(start)


cdef inline uint32_t encode_member(Encoder encoder, object given, collection) except NOTHING:
    if given is None and not collection.allows_null:
        raise Refused.null_member()
    if given is None and not encoder.stores_null:
        raise Refused.unforeseen_null_member()
    return encoder.encode(given)


cdef object pairs_of(object given):
    if type(given) is dict or isinstance(given, Mapping):
        return given.items()
    # A map whose keys cannot be a dict's is written as a list of pairs.
    if type(given) is list and all([isinstance(p, (list, tuple)) and len(p) == 2 for p in given]):
        return given
    raise Refused.wrong_type(given, "a dict")
