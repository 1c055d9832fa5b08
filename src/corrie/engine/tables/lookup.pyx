"""The part of a table that is on the path of every request: from a key to its record.

`Lookup` does that in one state. `LiveLookup` first reads `Latest`, which each refresh replaces.
"""

cimport cython
from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.stdint cimport uint8_t, uint64_t

from corrie.engine.base.bits cimport zigzag
from corrie.engine.base.memory cimport Buffer, as32, count32
from corrie.engine.base.values cimport INT, LONG, NULL_BITS, STRING, Value
from corrie.engine.indexes.key_index cimport KeyIndex, hash_key
from corrie.engine.indexes.keys cimport KeyCodec
from corrie.engine.indexes.paths cimport MAX_PATHS
from corrie.engine.storage.block cimport Row
from corrie.engine.storage.dataset cimport Dataset
from corrie.engine.storage.stack cimport locate
from corrie.engine.views.readers cimport Reader

from corrie.engine.base.refusal import Refused, shown
from corrie.errors import NotFoundError, UsageError


cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(object text)
    void* PyUnicode_DATA(object text)


cdef class Lookup:
    def __cinit__(self):
        self.key_type = -1

    def __init__(self, Dataset data not None, Reader reader not None):
        self.data, self.reader = data, reader

    def __getitem__(self, key):
        return record_of(self, key)

    def __contains__(self, key):
        return find(self, key).packed != NULL

    def get(self, key, default=None):
        return record_or(self, key, default)

    def get_many(self, keys):
        """The record of each key, in order, and None where there is none."""
        return [record_or(self, key, None) for key in keys]

    def keys_at(self, Buffer ordinals not None):
        """The key of each of these live records."""
        cdef KeyCodec codec = self.key_codec()
        cdef size_t i
        cdef Row row
        for i in range(count32(ordinals)):
            row = locate(self.data.stacks + self.reader.type_number, as32(ordinals)[i])
            assert row.packed != NULL
            yield codec.read(self.data.stacks, row)

    def key_codec(self):
        if self.reader is None:  # Every first lookup passes here, so later ones need not ask.
            raise UsageError("a table comes from a state, as in consumer.state[Movie]")
        shape = self.reader.shape
        if not shape.key:
            raise UsageError(f"{shape.name} has no primary key; read it with records()")
        return KeyCodec.of(self.data.layouts, shape)

    def key_index(self):
        if self.index is None:
            codec, index = self.key_codec(), KeyIndex(self.data, self.reader.shape.name)
            if self.index is None:  # Or another thread was faster, and is already using its own.
                self.codec, self.index = codec, index
                if self.codec.is_plain:
                    self.key_type = self.codec.paths.paths[0].field_type
        return self.index


cdef inline Row find(Lookup table, object key) except *:
    """The commonest keys need no codec."""
    cdef int overflow = 0
    cdef uint64_t bits
    if type(key) is int and table.key_type in (INT, LONG):
        bits = zigzag(PyLong_AsLongLongAndOverflow(key, &overflow))
        if not overflow and bits != NULL_BITS:
            return table.index.find_single(Value(bits, NULL))
    elif type(key) is str and table.key_type == STRING and PyUnicode_IS_ASCII(key):
        return table.index.find_single(Value(len(<str>key), <const uint8_t*>PyUnicode_DATA(key)))
    return find_any(table, key)


cdef Row find_any(Lookup table, object key) except *:
    cdef Value[MAX_PATHS] values
    if table.index is None:
        table.key_index()
    try:
        _owner = table.codec.encode(key, values)
    except Refused:
        return Row(NULL, 0)
    return table.index.find(values, hash_key(values, table.codec.paths.count)).row


cdef inline object record_of(Lookup table, object key):
    cdef Row row = find(table, key)
    if row.packed == NULL:
        raise absent(table, key)
    return table.reader.make(table.data, row)


cdef inline object record_or(Lookup table, object key, object default):
    cdef Row row = find(table, key)
    return default if row.packed == NULL else table.reader.make(table.data, row)


cdef object absent(Lookup table, object key):
    cdef Value[MAX_PATHS] values
    message = f"{table.reader.shape.name} has no key {shown(key)}"
    try:
        table.codec.encode(key, values)
    except Refused:
        message += f"; its keys are of type {table.codec.describe()}, and none can be that"
    return NotFoundError(message)


@cython.final
cdef class Seat:
    """Where the live tables of one model find the newest state's table, once one has asked."""

    cdef Lookup table


@cython.final
cdef class Latest:
    cdef object current
    cdef dict seats

    def __cinit__(self):
        self.seats = {}

    def __init__(self, state=None):
        self.state = state

    @property
    def state(self):
        return self.current

    @state.setter
    def state(self, state):
        cdef Seat seat
        # Freeing the old state may let another thread run, so it waits until all is set.
        _old, self.current = self.current, state
        for seat in self.seats.values():
            seat.table = None


cdef class LiveLookup:
    cdef Latest latest
    cdef Seat seat
    cdef object model

    def __cinit__(self):
        self.latest, self.seat = Latest(), Seat()  # Never None, even if `__init__` is not called.

    def __init__(self, Latest latest not None, model):
        self.latest, self.model = latest, model
        self.seat = latest.seats.setdefault(model, self.seat)

    def __getitem__(self, key):
        return record_of(table_of(self), key)

    def __contains__(self, key):
        return find(table_of(self), key).packed != NULL

    def get(self, key, default=None):
        return record_or(table_of(self), key, default)

    @property
    def is_loaded(self):
        return self.latest.current is not None

    @property
    def fixed(self):
        """The table of the newest state, which does not change."""
        return table_of(self)


cdef inline Lookup table_of(LiveLookup live):
    return live.seat.table if live.seat.table is not None else seat_table(live)


cdef Lookup seat_table(LiveLookup live):
    state = live.latest.current
    if state is None:
        raise UsageError("no version is loaded yet; wait for the consumer's first load")
    cdef Lookup table = state[live.model]
    if state is live.latest.current:  # A refresh may have come between.
        live.seat.table = table
    return table
