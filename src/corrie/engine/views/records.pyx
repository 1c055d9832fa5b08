"""Records: read-only views of a row that pass for the model's own objects.

A record has no public names of its own, so any name can be a field.
"""

cimport cython
from cpython.dict cimport PyDict_GetItemWithError
from cpython.object cimport PyObject_GenericGetAttr
from cpython.ref cimport Py_XDECREF, PyObject

from corrie.engine.base.slots cimport scatter
from corrie.engine.indexes.keys cimport KeyCodec
from corrie.engine.storage.block cimport Row
from corrie.engine.storage.dataset cimport Dataset
from corrie.engine.views.readers cimport (
    Field, Reader, View, equal, is_loaded, new_view, read_field,
)

import keyword
import sys

from corrie.engine.base.suggestions import nearest
from corrie.engine.views.detached import Detached
from corrie.engine.views.hashing import hashable
from corrie.errors import FieldError


cdef extern from *:
    """
    /* Most records are freed before the next is made, so the last one's memory is kept for it. */
    static PyObject* corrie_spare;
    static PyObject* corrie_allocate_record(PyTypeObject* cls, Py_ssize_t count) {
        PyObject* spare = corrie_spare;
        corrie_spare = NULL;
        return spare ? PyObject_Init(spare, cls) : PyType_GenericAlloc(cls, 0);
    }
    static void corrie_give_back(PyObject* record) {
        if (corrie_spare) PyObject_Free(record); else corrie_spare = record;
    }
    static PyObject* corrie_record_class(PyObject* base, destructor free_record) {
        PyType_Slot slots[] = {
            {Py_tp_alloc, corrie_allocate_record}, {Py_tp_dealloc, free_record}, {0, NULL}
        };
        PyType_Spec spec = {"corrie.View", 0, 0, Py_TPFLAGS_DEFAULT, slots};
        return PyType_FromSpecWithBases(&spec, base);
    }
    """
    void corrie_give_back(PyObject* record)
    object corrie_record_class(object base, void (*free_record)(PyObject*) noexcept)
    int Py_EnterRecursiveCall(const char* where) except *
    void Py_LeaveRecursiveCall()


def record_class(name, namespace):
    """Unlike `type()`, this makes a class whose instances the garbage collector never sees."""
    cls = corrie_record_class(Record, free_record)
    cls.__name__ = cls.__qualname__ = name.encode("utf-8", "replace").decode().replace("\0", "?")
    for attribute, value in namespace.items():
        setattr(cls, attribute, value)
    return cls


cdef void free_record(PyObject* record) noexcept:
    # Python's own way first looks for slots, weak references and finalizers in every base.
    cdef PyObject* data = <PyObject*>(<View>record).data
    cdef PyObject* reader = <PyObject*>(<View>record).reader
    cdef PyObject* cls = <PyObject*>record.ob_type
    corrie_give_back(record)
    Py_XDECREF(data)
    Py_XDECREF(reader)
    Py_XDECREF(cls)


@cython.final
cdef class RecordReader(Reader):
    def complete(self, fields, view_class, to_object):
        """Comes after `__init__`, since a field may lead back to this reader."""
        self.view_class, self.fields, self.to_object = view_class, tuple(fields), to_object
        self.declared = tuple([field for field in fields if field.member.declared])
        self.attributes = {}
        # In reverse, so that the model's fields win over undeclared ones.
        for field in reversed(fields):
            name = field.member.attribute
            if keyword.iskeyword(name):
                self.attributes.setdefault(sys.intern(name + "_"), field)
            is_shadowed = not field.member.declared and hasattr(view_class, name)
            if not (name.startswith("__") and name.endswith("__")) and not is_shadowed:
                self.attributes[sys.intern(name)] = field
        for name, field in self.attributes.items():
            self.names[slot_of(name)], self.named[slot_of(name)] = <PyObject*>name, <PyObject*>field

    cdef object make(self, Dataset data, Row row):
        return new_view(self.view_class, self, data, row)


cdef inline PyObject* field_named(RecordReader reader, object name) except? NULL:
    if reader.names[slot_of(name)] == <PyObject*>name:
        return reader.named[slot_of(name)]
    return PyDict_GetItemWithError(reader.attributes, name)


cdef inline size_t slot_of(object name) noexcept:
    return (scatter(<size_t><void*>name >> 4) >> 24) % NAME_SLOTS


@cython.no_gc
cdef class Record(View):
    def __getattribute__(self, name):
        cdef PyObject* field = field_named(<RecordReader>self.reader, name)
        if field != NULL:
            return read_field(<Field>field, self.data, self.row)
        if name == "__class__":
            return self.reader.shape.model or type(self)
        try:
            return PyObject_GenericGetAttr(self, name)
        except AttributeError:
            if name != "__dict__" and hasattr(type(self), name):
                raise  # It came from within one of the model's properties.
        return from_model(self, name)

    def __setattr__(self, name, value):
        raise read_only(self, name)

    def __delattr__(self, name):
        raise read_only(self, name)

    def __dir__(self):
        model = self.reader.shape.model
        return sorted({*(<RecordReader>self.reader).attributes, *dir(model or type(self))})

    def __eq__(self, other):
        shape = self.reader.shape
        mine = field_values(self)
        if isinstance(other, Record):
            if (<Record>other).reader.shape.name != shape.name:
                return False
            theirs = field_values(other)
        elif type(other) is Detached and other.__corrie_type__ == shape.name:
            theirs = vars(other)
        elif shape.model is not None and isinstance(other, shape.model):
            theirs = {m.name: getattr(other, m.attribute) for m in shape.members if m.name in mine}
        elif shape.model is not None and issubclass(shape.model, tuple):
            return tuple(mine.values()) == other
        else:
            return NotImplemented
        return mine.keys() == theirs.keys() and all([equal(mine[k], theirs[k]) for k in mine])

    def __hash__(self):
        model = self.reader.shape.model
        if model is not None and model.__hash__ and model.__hash__ is not object.__hash__:
            try:
                return hash(as_object(self))
            except TypeError:
                pass  # A frozen class with a list in it.
        values = tuple([hashable(value) for value in field_values(self).values()])
        # Python guards the stack in `==` and `repr`, but not in `hash`. Java's records can nest.
        Py_EnterRecursiveCall(" while hashing a record")
        try:
            return hash(values)
        finally:
            Py_LeaveRecursiveCall()

    def __repr__(self):
        cdef Field field
        shown = [
            f"{field.member.attribute}={read_field(field, self.data, self.row)!r}"
            for field in (<RecordReader>self.reader).declared
            if is_loaded(field)
        ]
        return f"{type(self).__name__}({', '.join(shown)})"

    def __reduce_ex__(self, protocol):
        return identity, (as_object(self),)


def identity(value):
    return value


def field_values(Record record not None):
    """The fields that the model declares, or all if there is no model, by stored name."""
    return values_of(record, (<RecordReader>record.reader).declared)


def stored_values(Record record not None):
    """Every field that the data has for the record, by stored name."""
    return values_of(record, (<RecordReader>record.reader).fields)


cdef dict values_of(Record record, tuple fields):
    cdef Field field
    return {
        field.member.name: read_field(field, record.data, record.row)
        for field in fields
        if is_loaded(field)
    }


def shape_of_view(View view not None):
    return view.reader.shape


cdef object as_object(Record record):
    return (<RecordReader>record.reader).to_object(record)


cdef object from_model(Record record, name):
    """What the model's class has and the view does not: its constants, its library's methods."""
    shape = record.reader.shape
    if shape.model is None and name == "__dict__":
        return field_values(record)
    if shape.model is not None and (name == "__dict__" or hasattr(shape.model, name)):
        found = next((vars(c)[name] for c in shape.model.__mro__ if name in vars(c)), None)
        needs_instance = hasattr(found, "__get__") and not isinstance(
            found, (classmethod, staticmethod)
        )
        return getattr(as_object(record) if needs_instance else shape.model, name)
    fields = (<RecordReader>record.reader).attributes
    hint = "" if name.startswith("_") else nearest(name, fields)
    raise FieldError(f"{shape.name} has no field {name!r}{hint}")


cdef object read_only(Record record, name):
    return FieldError(
        f"{record.reader.shape.name}.{name} cannot be set, as a record is read-only; "
        "corrie.to_object(record) gives a copy that can change"
    )


def key_of(Record record not None):
    """The key by which its table would give this record. Its type must have one."""
    cdef KeyCodec codec = KeyCodec.of(record.data.layouts, record.reader.shape)
    return codec.read(record.data.stacks, record.row)
