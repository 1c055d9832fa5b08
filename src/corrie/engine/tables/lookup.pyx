"""The part of a table that is on the path of every request: from a key to its record.

`Lookup` does that in one state. `LiveLookup` first reads `Latest`, which each refresh replaces.
"""

cimport cython
from cpython.dict cimport PyDict_GetItem
from cpython.ref cimport PyObject
from libc.stdint cimport uint64_t

from corrie.engine.base.memory cimport Buffer, as32, count32
from corrie.engine.base.values cimport Value
from corrie.engine.indexes.key_index cimport KeyIndex, hash_key
from corrie.engine.indexes.keys cimport KeyCodec
from corrie.engine.indexes.paths cimport MAX_PATHS
from corrie.engine.storage.block cimport Row
from corrie.engine.storage.dataset cimport Dataset
from corrie.engine.storage.stack cimport locate
from corrie.engine.views.readers cimport Reader

from corrie.engine.base.refusal import Refused, shown
from corrie.errors import NotFoundError, UsageError


cdef class Lookup:
    def __init__(self, Dataset data not None, Reader reader not None):
        self.data, self.reader = data, reader

    def __getitem__(self, key):
        return self.record(key)

    def __contains__(self, key):
        return self.find(key).packed != NULL

    def get(self, key, default=None):
        cdef Row row = self.find(key)
        return default if row.packed == NULL else self.reader.make(self.data, row)

    def get_many(self, keys):
        """The record of each key, in order, and None where there is none."""
        cdef Row row
        records = []
        for key in keys:
            row = self.find(key)
            records.append(None if row.packed == NULL else self.reader.make(self.data, row))
        return records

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
        return self.index

    cdef Row find(self, object key) except *:
        cdef Value[MAX_PATHS] values
        if self.index is None:
            self.key_index()
        try:
            _owner = self.codec.encode(key, values)
        except Refused:
            return Row(NULL, 0)
        cdef uint64_t hash = hash_key(values, self.codec.paths.count)
        return self.index.find(values, hash).row

    cdef object record(self, object key):
        cdef Row row = self.find(key)
        if row.packed == NULL:
            raise absent(self, key)
        return self.reader.make(self.data, row)


cdef object absent(Lookup table, object key):
    cdef Value[MAX_PATHS] values
    message = f"{table.reader.shape.name} has no key {shown(key)}"
    try:
        table.codec.encode(key, values)
    except Refused:
        message += f"; its keys are of type {table.codec.describe()}, and none can be that"
    return NotFoundError(message)


@cython.final
cdef class Latest:
    cdef object current
    cdef dict tables

    def __init__(self, state=None):
        self.state = state

    @property
    def state(self):
        return self.current

    @state.setter
    def state(self, state):
        # Freeing the old state may let another thread run, so it waits until both are set.
        _old = self.current, self.tables
        self.current, self.tables = state, {} if state is None else state.tables


cdef class LiveLookup:
    cdef Latest latest
    cdef object model

    def __cinit__(self):
        self.latest = Latest()  # Never None, even if `__init__` is not called.

    def __init__(self, Latest latest not None, model):
        self.latest, self.model = latest, model

    def __getitem__(self, key):
        return table_of(self).record(key)

    def __contains__(self, key):
        return table_of(self).find(key).packed != NULL

    def get(self, key, default=None):
        return table_of(self).get(key, default)

    @property
    def is_loaded(self):
        return self.latest.current is not None

    @property
    def fixed(self):
        """The table of the newest state, which does not change."""
        return table_of(self)


cdef inline Lookup table_of(LiveLookup live):
    cdef PyObject* table = PyDict_GetItem(live.latest.tables, live.model)
    if table != NULL:
        return <Lookup>table
    if live.latest.current is None:
        raise UsageError("no version is loaded yet; wait for the consumer's first load")
    return live.latest.current[live.model]
