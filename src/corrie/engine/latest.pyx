"""The one reference that a refresh swaps, and the lookups that always go through it."""

cimport cython
from cpython.dict cimport PyDict_GetItem
from cpython.ref cimport PyObject

from corrie.engine.lookup cimport Lookup

from corrie.errors import UsageError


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
