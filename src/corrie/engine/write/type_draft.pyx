"""One type's uncommitted changes.

New records get their ordinals at once and go into a layer that only the draft sees, with widths
that fit anything. So they are read by the same code as the prior state's. Every change to the
type's index is journalled, so `commit` and `abort` both take time in proportion to the change.
"""

cimport cython
from libc.stdint cimport uint32_t, uint64_t

from corrie.engine.base.gil cimport release_gil_if_long
from corrie.engine.base.memory cimport (
    Buffer, as32, as64, count32, count64, extend, pointers_to, push32,
)
from corrie.engine.base.slots cimport NOTHING, SlotTable, prefetch_home, scatter
from corrie.engine.base.values cimport Value
from corrie.engine.indexes.java_hash cimport hash_key_values, mix
from corrie.engine.indexes.key_index cimport KeyIndex
from corrie.engine.indexes.paths cimport MAX_PATHS, Paths, read_key
from corrie.engine.storage.block cimport bucket_count, unpack
from corrie.engine.storage.dataset cimport Dataset
from corrie.engine.storage.layout cimport LIST, MAP, OBJECT, SET
from corrie.engine.storage.packing cimport append_entries, append_fields
from corrie.engine.storage.segment cimport Segment, Span
from corrie.engine.storage.stack cimport locate, touch
from corrie.engine.write.contents cimport content_hash
from corrie.engine.write.input_batch cimport InputBatch
from corrie.engine.write.type_index cimport ADDED, GONE, LIVE, Entry, TypeWriteIndex, entry_of

from corrie.engine.storage.packing import empty_block

# Bits that fit any value: by `FieldType`, and in the order of a collection's widths in a blob.
FIELD_WIDTHS = (32, 64, 32, 64, 2, 32, 48, 48)
COLLECTION_WIDTHS = {LIST: (48, 32), SET: (48, 32, 32), MAP: (48, 32, 32, 32)}

cdef enum:
    BATCH = 32


@cython.final
cdef class TypeDraft:
    def __init__(self, TypeWriteIndex index, bint is_strict, bint is_renewed):
        """In a strict draft, two different records with one key fail; otherwise the last wins.

        In a renewed type every stored record is about to be replaced, so no new one counts as its
        equal.
        """
        self.index, self.batch, self.layout = index, InputBatch(index.type), &index.type.layout
        self.is_strict, self.is_renewed = is_strict, is_renewed
        if self.layout.kind == OBJECT:
            widths = [FIELD_WIDTHS[field.type] for field in index.type.schema.fields]
        else:
            widths = COLLECTION_WIDTHS[self.layout.kind]
        self.block = empty_block(index.type, widths)
        self.segment = Segment.layer(self.block, Buffer(), Buffer())
        self.hashes, self.journal, self.replaced = Buffer(), Buffer(), Buffer()
        self.added, self.removed = Buffer(), Buffer()
        self.last_by_key, self.successors = SlotTable(), SlotTable()
        self.values, self.scratch = Buffer(self.layout.value_count * sizeof(Value)), Buffer()
        index.batch.clear()
        index.batch.ordinals.size = 0

    def open(self, Dataset prior, Dataset data, list drafts):
        """`data` has every draft's segment on top of the stored records, and `prior` has those of
        them that can be found by key. The caller keeps `drafts` alive."""
        self.data, self.stack = data, data.stacks + self.index.type.number
        self.all_drafts = pointers_to(drafts)
        schema = self.index.type.schema
        self.prior_count = prior.by_name[schema.name].count
        if self.layout.kind == OBJECT and schema.key:
            self.prior_keys = KeyIndex(prior, schema.name)
            self.key = self.prior_keys.paths
        elif self.layout.kind in (SET, MAP) and schema.hash_key:
            member = schema.key if self.layout.kind == MAP else schema.element
            self.hash_key = Paths.of_key(data.layouts, member, schema.hash_key)

    def take_staged(self):
        """Swaps this draft's empty batch for the index's, which the encoders can then fill anew."""
        cdef InputBatch ours = self.batch, theirs = self.index.batch
        ours.count, theirs.count = theirs.count, ours.count
        ours.values, theirs.values = theirs.values, ours.values
        ours.runs, theirs.runs = theirs.runs, ours.runs
        ours.given, theirs.given = theirs.given, ours.given
        ours.ordinals, theirs.ordinals = theirs.ordinals, ours.ordinals
        theirs.ordinals.size = 0

    cdef uint32_t append(self, const Value* values, uint32_t hash) except NOTHING nogil:
        """Adds a record that the index lacks. `values` must not point into this draft."""
        cdef uint32_t ordinal = self.index.take_ordinal()
        edit(self, ordinal)
        push32(self.hashes, hash)
        if self.layout.kind == OBJECT:
            append_fields(self.block, values)
        elif self.layout.kind == LIST:
            append_entries(self.block, <uint32_t*>values.data, values.bits // 4, values.bits // 4)
        else:
            append_buckets(self, <uint32_t*>values.data, values.bits // 4 // self.layout.arity)
        index_last_row(self, ordinal)
        self.index.contents.add(hash, ordinal)
        return ordinal

    def commit(self):
        release_gil_if_long(count64(self.journal))
        with nogil:
            if 8 * count32(self.removed) > self.index.contents.count:
                sweep_contents(self)
            else:
                remove_contents(self)
            close(self, True)
        self.index.orphans = Buffer()

    def abort(self):
        if not self.journal.size:
            return
        release_gil_if_long(count64(self.journal))
        with nogil:
            close(self, False)


cdef int remove_contents(TypeDraft draft) except -1 nogil:
    """Takes the removed records out of the index's `contents`."""
    cdef uint32_t[BATCH] hashes
    cdef const uint32_t* removed = as32(draft.removed)
    cdef size_t i, size, left = count32(draft.removed)
    while left:
        size = min(<size_t>BATCH, left)
        for i in range(size):
            unpack(row_of(draft, removed[i]), <Value*>draft.values.data, draft.scratch)
            hashes[i] = content_hash(<Value*>draft.values.data, draft.layout.value_count)
            prefetch_home(&draft.index.contents.slots, hashes[i])
        for i in range(size):
            draft.index.contents.remove(hashes[i], removed[i])
        removed += size
        left -= size
    return 0


cdef void sweep_contents(TypeDraft draft) noexcept nogil:
    """The same for very many, where one pass over the slots costs less than hashing them again."""
    cdef const uint64_t* entries = draft.index.contents.slots.entries
    cdef size_t at
    for at in range(<size_t>draft.index.contents.slots.mask + 1):
        while entries[at] and flags_of(draft, <uint32_t>entries[at] - 1) & GONE:
            draft.index.contents.remove(entries[at] >> 32, <uint32_t>entries[at] - 1)


cdef int close(TypeDraft draft, bint is_commit) except -1 nogil:
    cdef size_t i
    cdef uint32_t ordinal
    cdef Entry* entry
    for i in range(count64(draft.journal)):
        entry = entry_of(draft.index, <uint32_t>as64(draft.journal)[i])
        if is_commit:
            entry.flags = LIVE if entry.flags & (LIVE | ADDED) and not entry.flags & GONE else 0
        else:
            entry[0] = Entry(as64(draft.journal)[i] >> 32, entry.flags & LIVE)
    for i in range(count32(draft.segment.ordinals)):
        ordinal = as32(draft.segment.ordinals)[i]
        if not flags_of(draft, ordinal):
            draft.index.contents.remove(as32(draft.hashes)[i], ordinal)
    draft.index.trim()
    # Only now are removed ordinals free: Java still reads their records while it applies the delta.
    for i in range(count64(draft.journal)):
        ordinal = <uint32_t>as64(draft.journal)[i]
        if ordinal < draft.index.limit and not flags_of(draft, ordinal):
            draft.index.free_ordinal(ordinal)
    draft.journal.size = 0
    return 0


cdef int index_last_row(TypeDraft draft, uint32_t ordinal) except -1 nogil:
    """Makes the newest row known under its ordinal."""
    cdef Span* span = &draft.segment.span
    cdef uint32_t row = span.row_count
    push32(draft.segment.ordinals, ordinal)
    span.ordinals = as32(draft.segment.ordinals)
    touch(draft.stack, ordinal)
    # Holes are filled first. From then on ordinals just count up, and need no table.
    if draft.index.free.size or ordinal + 1 != draft.index.limit:
        draft.segment.rows.add(scatter(ordinal), row)
        span.tail_row = row + 1
    elif span.tail_row == row:
        span.tail_ordinal = ordinal
    span.row_count = row + 1
    return 0


cdef int append_buckets(TypeDraft draft, const uint32_t* members, size_t size) except -1 nogil:
    """`members` ascend, as Java inserts them: its producer compares bucket for bucket."""
    cdef Value[MAX_PATHS] key
    cdef int arity = draft.layout.arity
    cdef size_t _, i, at, count = bucket_count(size)
    draft.scratch.size = 0
    cdef uint32_t* buckets = <uint32_t*>extend(draft.scratch, 4 * arity * count)
    for i in range(arity * count):
        buckets[i] = 0 if i % arity else NOTHING
    for _ in range(size):
        if draft.hash_key is None:
            at = mix(members[0])
        else:
            read_key(
                draft.data.stacks,
                locate(draft.data.stacks + draft.layout.targets[0], members[0]),
                draft.hash_key,
                key,
            )
            at = hash_key_values(key, draft.hash_key)
        while buckets[arity * (at & (count - 1))] != NOTHING:
            at += 1
        at = arity * (at & (count - 1))
        buckets[at], buckets[at + arity - 1] = members[0], members[arity - 1]
        members += arity
    return append_entries(draft.block, buckets, count, size)
