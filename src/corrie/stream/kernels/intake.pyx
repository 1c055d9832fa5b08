"""`Pipeline.add`, which copies the fields that a pipeline reads out of one dict or object.

The GIL is the only lock. Reading a field may run Python code and so switch threads. So the fields
are first gathered on the stack, and then appended in one step that runs no Python code.
"""

cimport cython
from cpython.dict cimport PyDict_GetItemWithError
from cpython.exc cimport PyErr_CheckSignals
from cpython.ref cimport Py_INCREF, Py_XDECREF, PyObject
from libc.stdint cimport uint8_t
from libc.string cimport strlen

from corrie.stream.kernels.batches cimport Rows
from corrie.stream.kernels.cells cimport BOOL, INT, UNREADABLE, Cell, bad, make, text_cell, to_cell

import sys
from collections.abc import Mapping, Sequence
from decimal import Decimal

from corrie.errors import UsageError


cdef extern from "Python.h":
    long long PyLong_AsLongLongAndOverflow(object number, int* overflow)
    bint PyUnicode_IS_COMPACT_ASCII(object text)
    void* PyUnicode_DATA(object text)
    Py_ssize_t PyUnicode_GET_LENGTH(object text)


cdef enum:
    MOST_FIELDS = 256
    FULL_TEXT_BYTES = 4 << 20

MAX_FIELDS = MOST_FIELDS


@cython.final
cdef class EventBuffer:
    """Collects single events into batches, which wait in `filled` to be aggregated.

    With a `capacity`, it calls `on_filled` each time that so many events wait. While `refusal` is
    not None, each event first calls `check_usable`, which raises. A `Decimal` at one of
    `decimal_paths` is taken as text, since a float would lose its digits.
    """

    cdef list names
    cdef list inner_steps
    cdef frozenset decimal_fields
    cdef size_t capacity
    cdef Rows rows
    cdef Rows spare
    cdef object object_type
    cdef object on_filled
    cdef object check_usable
    cdef readonly list filled
    cdef public object refusal

    def __init__(self, paths, size_t capacity=0, on_filled=None, check_usable=None,
                 decimal_paths=()):
        assert len(paths) <= MOST_FIELDS
        self.names = [sys.intern(path[0]) for path in paths]
        self.inner_steps = [tuple(path[1:]) or None for path in paths]
        self.decimal_fields = frozenset([paths.index(path) for path in decimal_paths])
        self.capacity, self.filled = capacity, []
        self.on_filled, self.check_usable = on_filled, check_usable
        self.rows = Rows(len(paths), capacity)

    def add_each(self, events):
        for event in events:
            add(self, event)

    def seal(self):
        """Moves the events that wait to `filled`, although their batch is not full."""
        seal(self)

    def recycle(self, Rows rows):
        """Keeps the memory of a batch that has been aggregated, for the next one."""
        rows.clear()
        self.spare = rows


@cython.binding(False)
cdef class Intake:
    """The base class of `Pipeline`, so that its `add` is one call into C."""

    cdef EventBuffer buffer

    def __init__(self, EventBuffer buffer not None):
        self.buffer = buffer

    def add(self, event, /):
        """Takes one event, a dict or an object, from any thread."""
        if self.buffer is None:
            raise UsageError(f"{type(self).__name__}.__init__ must call that of Pipeline")
        add(self.buffer, event)


cdef int seal(EventBuffer buffer) except -1:
    # Allocating may collect garbage and so run Python code; the swap below does neither.
    if buffer.spare is None:
        buffer.spare = Rows(len(buffer.names), buffer.capacity)
    if buffer.rows.count or buffer.rows.non_events:
        buffer.filled.append(buffer.rows)
        buffer.rows, buffer.spare = buffer.spare, None
    return 0


cdef int add(EventBuffer buffer, object event) except -1:
    cdef Cell[MOST_FIELDS] cells
    cdef PyObject* held[MOST_FIELDS]
    cdef Py_ssize_t i, count = 0
    cdef bint is_object = type(event) is not dict and type(event) is buffer.object_type
    if type(event) is not dict and not is_object and not is_event(buffer, event):
        non_event = repr(event)[:1000]
        buffer.rows.non_events.append(non_event)
    else:
        try:
            for i in range(len(buffer.names)):
                try:
                    value = read(buffer, i, event, is_object)
                    if not is_simple(value, &cells[i]):
                        if buffer.decimal_fields and i in buffer.decimal_fields:
                            value = str(value) if isinstance(value, Decimal) else value
                        value = to_cell(value, &cells[i])
                except Exception:
                    value, cells[i] = None, bad(UNREADABLE)
                Py_INCREF(value)
                held[i] = <PyObject*>value
                count += 1
            if buffer.refusal is not None:
                buffer.check_usable()
            buffer.rows.append(&cells[0])
        finally:
            for i in range(count):
                Py_XDECREF(held[i])
    if buffer.capacity and (
        buffer.rows.count + len(buffer.rows.non_events) >= buffer.capacity
        or buffer.rows.texts.size >= FULL_TEXT_BYTES
    ):
        seal(buffer)
        if type(event) is dict:
            adopt_names(buffer, event)
        buffer.on_filled()
        PyErr_CheckSignals()
    return 0


cdef int adopt_names(EventBuffer buffer, dict event) except -1:
    # Events tend to share their key objects, and a dict finds its own key without comparing text.
    cdef dict own = {key: key for key in list(event) if type(key) is str}
    buffer.names = [own.get(name, name) for name in buffer.names]
    return 0


cdef inline bint is_simple(object value, Cell* cell) noexcept:
    # This is `to_cell` for the commonest values, without a call to another module.
    cdef int overflow = 0
    cdef const uint8_t* text
    cdef size_t size
    if type(value) is int:
        cell[0] = make(INT, PyLong_AsLongLongAndOverflow(value, &overflow))
        return not overflow
    if type(value) is str and PyUnicode_IS_COMPACT_ASCII(value):
        text, size = <const uint8_t*>PyUnicode_DATA(value), PyUnicode_GET_LENGTH(value)
        cell[0] = text_cell(text, size)
        return not size >> 30 and strlen(<const char*>text) == size
    cell[0] = make(BOOL, value is True)
    return value is True or value is False


cdef inline object read(EventBuffer buffer, Py_ssize_t field, object event, bint is_object):
    cdef PyObject* found
    if type(event) is dict:
        found = PyDict_GetItemWithError(event, buffer.names[field])
        value = None if found == NULL else <object>found
    elif is_object:
        value = getattr(event, buffer.names[field], None)
    else:
        value = member(event, buffer.names[field])
    if buffer.inner_steps[field] is not None:
        for step in <tuple>buffer.inner_steps[field]:
            value = member(value, step)
    return value


cdef object member(object holder, object step):
    if type(holder) is dict or isinstance(holder, Mapping):
        return holder.get(step)
    if holder is None or isinstance(holder, (str, bytes, int, float)):
        return None
    if type(step) is int:
        return holder[step] if isinstance(holder, Sequence) and step < len(holder) else None
    return None if type(holder) is list else getattr(holder, step, None)


cdef bint is_event(EventBuffer buffer, object event) except -1:
    if event is None or type(event) is tuple or isinstance(event, (str, bytes, int, float, list)):
        return False
    if hasattr(type(event), "__arrow_c_stream__"):
        raise UsageError(f"add takes one event; pass a {type(event).__name__} to add_all")
    if not isinstance(event, Mapping):
        buffer.object_type = type(event)
    return True


def never_free(thing):
    """Leaks a reference, so that the object's finalizers never run, even at exit."""
    Py_INCREF(thing)
