"""Reading the members of lists, sets and maps. `containers` adds Python's protocols to these."""

cimport cython
from cpython.number cimport PyNumber_AsSsize_t, PyNumber_Index
from libc.stdint cimport uint64_t

from corrie.engine.base.memory cimport Buffer, as32, count32
from corrie.engine.base.values cimport NULL_BITS, Value, same_values
from corrie.engine.indexes.java_hash cimport hash_key_values
from corrie.engine.indexes.keys cimport KeyCodec
from corrie.engine.indexes.paths cimport MAX_PATHS, read_key
from corrie.engine.storage.block cimport (
    Range, Row, entry_key, entry_range, entry_value, member_count,
)
from corrie.engine.storage.dataset cimport Dataset
from corrie.engine.storage.layout cimport MAX_ORDINALS
from corrie.engine.storage.stack cimport locate
from corrie.engine.views.readers cimport Reader, View, equal, new_view, read

from corrie.engine.base.refusal import Refused, shown
from corrie.errors import NotFoundError, PositionError

cdef size_t GROWTH = 8
cdef Buffer NONE_YET = Buffer()


@cython.final
cdef class MembersReader(Reader):
    cdef Reader keys
    cdef Reader values
    cdef KeyCodec hash_key
    cdef object view_class

    def complete(self, view_class, Reader keys, Reader values=None, KeyCodec hash_key=None):
        """`keys` reads elements too. `hash_key` is given if a member is its own hash key."""
        self.view_class, self.keys, self.values, self.hash_key = view_class, keys, values, hash_key

    cdef object make(self, Dataset data, Row row):
        return new_view(self.view_class, self, data, row)


@cython.no_gc
cdef class Members(View):
    def __len__(self):
        return member_count(self.row)

    def __iter__(self):
        cdef Range entries = entry_range(self.row)
        cdef uint64_t i
        for i in range(entries.start, entries.end):
            if entry_key(self.row.packed, i) != NULL_BITS:
                yield key_at(self, i)


@cython.no_gc
cdef class ListMembers(Members):
    def __getitem__(self, index):
        cdef Range entries = entry_range(self.row)
        if isinstance(index, slice):
            return [self[i] for i in range(entries.end - entries.start)[index]]
        return key_at(self, entries.start + position(index, entries.end - entries.start))


@cython.no_gc
cdef class HashedMembers(Members):
    def __contains__(self, key):
        return find(self, key) != NULL_BITS


@cython.no_gc
cdef class MapMembers(HashedMembers):
    def __getitem__(self, key):
        cdef uint64_t bucket = find(self, key)
        if bucket == NULL_BITS:
            raise NotFoundError(f"this {self.reader.shape.name} has no key {shown(key)}")
        return value_at(self, bucket)

    def _pairs(self):
        cdef Range entries = entry_range(self.row)
        cdef uint64_t i
        for i in range(entries.start, entries.end):
            if entry_key(self.row.packed, i) != NULL_BITS:
                yield key_at(self, i), value_at(self, i)


cdef class SelectedRecords:
    """Records that were picked by ordinal, and found only as far as they are read."""

    cdef readonly Dataset _data
    cdef readonly Reader _reader
    cdef Buffer found
    cdef object search

    def __cinit__(self, Dataset data not None, Reader reader not None, Buffer found, search=None):
        """`found` is all of them, unless there is a `search`.

        That takes a limit, or None for all. It gives the first so many or more, if there are any.
        """
        self._data, self._reader, self.search = data, reader, search
        self.found = NONE_YET if found is None else found

    @property
    def ordinals(self):
        self.find(None)
        return self.found

    def __len__(self):
        return self.find(None)

    def __bool__(self):
        return self.find(1) > 0

    def __getitem__(self, index):
        if isinstance(index, slice):
            return [self.record(i) for i in range(self.find(reach_of(index)))[index]]
        cdef Py_ssize_t at = PyNumber_AsSsize_t(index, PositionError)
        return self.record(position(at, self.find(None if at < 0 else <object>at + 1)))

    def __iter__(self):
        return self._in_steps((0, None))

    def _in_steps(self, tuple limits):
        """Every record. It finds up to the next limit only when it runs out; the last is None."""
        cdef size_t i = 0
        for limit in limits:
            self.find(limit)
            while i < count32(self.found):
                yield self.record(i)
                i += 1

    cdef object record(self, size_t at):
        return read(self._reader, self._data, as32(self.found)[at])

    cdef Py_ssize_t find(self, limit) except -1:
        """How many are found by now: at least `limit`, unless there are fewer."""
        cdef Buffer found
        search = self.search
        if search is not None and (limit is None or limit > count32(self.found)):
            if limit is not None:
                limit = min(max(limit, GROWTH * count32(self.found)), MAX_ORDINALS)
            found = search(limit)
            if found.size > self.found.size:  # Another thread may have searched further.
                self.found = found
            if limit is None or count32(found) < limit:
                self.search = None
        return count32(self.found)


cdef object reach_of(slice index):
    """How many records decide what the slice holds, or None if all do."""
    if index.stop is None or min(index.start or 0, index.stop, index.step or 0) < 0:
        return None
    return PyNumber_Index(index.stop)


cdef inline Py_ssize_t position(object index, Py_ssize_t length) except -1:
    cdef Py_ssize_t at = PyNumber_AsSsize_t(index, PositionError)
    if not -length <= at < length:
        raise PositionError(f"position {at} is outside a list of {length}")
    return at + length if at < 0 else at


cdef inline object key_at(Members view, uint64_t index):
    return read((<MembersReader>view.reader).keys, view.data, entry_key(view.row.packed, index))


cdef inline object value_at(Members view, uint64_t index):
    return read((<MembersReader>view.reader).values, view.data, entry_value(view.row.packed, index))


cdef uint64_t find(Members view, object key) except? NULL_BITS:
    """The bucket of a member, or NULL_BITS."""
    cdef MembersReader reader = <MembersReader>view.reader
    cdef Range buckets = entry_range(view.row)
    cdef Value[MAX_PATHS] sought
    cdef uint64_t i
    if reader.hash_key is not None:
        try:
            _owner = reader.hash_key.encode(key, sought)
            return probe(view, reader, buckets, sought)
        except Refused:
            pass  # It may still be equal to a member, as 1.0 is to 1.
    for i in range(buckets.start, buckets.end):
        if entry_key(view.row.packed, i) != NULL_BITS and equal(key_at(view, i), key):
            return i
    return NULL_BITS


cdef uint64_t probe(Members view, MembersReader reader, Range buckets, Value* sought) noexcept:
    cdef Value[MAX_PATHS] found
    cdef uint64_t step, bucket, ordinal, count = buckets.end - buckets.start
    cdef uint64_t home = hash_key_values(sought, reader.hash_key.paths)
    cdef Row row
    for step in range(count):
        bucket = buckets.start + ((home + step) & (count - 1))
        ordinal = entry_key(view.row.packed, bucket)
        if ordinal == NULL_BITS:
            break
        row = locate(view.data.stacks + reader.keys.type_number, ordinal)
        if row.packed != NULL:
            read_key(view.data.stacks, row, reader.hash_key.paths, found)
            if same_values(found, sought, reader.hash_key.paths.count):
                return bucket
    return NULL_BITS
