"""Puts and deletes, in the order that they were made.

For each key that was put or deleted, a draft's `last_by_key` has the last record concerned.
That record is KEPT after a put and DROPPED after a delete, and all earlier ones are DROPPED.
"""

from libc.stdint cimport uint8_t, uint32_t, uint64_t

from corrie.engine.base.memory cimport Buffer, as32, as64, count32, count64, push32
from corrie.engine.base.slots cimport NOTHING, SlotTable, home, probe
from corrie.engine.base.values cimport Value, null_value, same_values
from corrie.engine.indexes.key_index cimport Hit, hash_key
from corrie.engine.indexes.keys cimport KeyCodec
from corrie.engine.indexes.paths cimport MAX_PATHS
from corrie.engine.write.type_draft cimport TypeDraft, flags_of, key_of
from corrie.engine.write.type_index cimport DROPPED, KEPT

from corrie.engine.base.refusal import Refused
from corrie.engine.write.conflict import Conflict, Rule


def delete(TypeDraft draft, KeyCodec codec, key):
    """Returns whether the key had a record, in the prior state or by an earlier step."""
    cdef Value[MAX_PATHS] values
    _owner = codec.encode(key, values)
    cdef uint64_t hash = hash_key(values, draft.key.count)
    cdef uint32_t earlier = with_key(draft, draft.last_by_key, values, hash)
    if earlier != NOTHING:
        drop(draft, earlier)
        return True
    draft.prior_keys.find_all(values, hash, draft.scratch)
    if not draft.scratch.size:
        return False
    drop_found(draft)
    draft.last_by_key.add(hash >> 32, as32(draft.scratch)[0])
    return True


def current_ordinals(TypeDraft draft, KeyCodec codec, keys):
    """For each key, the record that has it after the steps so far, or None."""
    cdef Value[MAX_PATHS] values
    cdef uint64_t hash
    cdef uint32_t ordinal
    found = []
    for key in keys:
        try:
            _owner = codec.encode(key, values)
        except Refused:
            found.append(None)
            continue
        hash = hash_key(values, draft.key.count)
        ordinal = with_key(draft, draft.last_by_key, values, hash)
        if ordinal == NOTHING:
            ordinal = draft.prior_keys.find(values, hash).ordinal
        elif not flags_of(draft, ordinal) & KEPT:
            ordinal = NOTHING
        found.append(None if ordinal == NOTHING else ordinal)
    return found


def not_dropped(TypeDraft draft, Buffer ordinals):
    cdef Buffer left = Buffer()
    for ordinal in as32(ordinals)[:count32(ordinals)]:
        if not flags_of(draft, ordinal) & DROPPED:
            push32(left, ordinal)
    return left


def kept_and_dropped(TypeDraft draft):
    """The records that were put and still stand, and those that were replaced or deleted."""
    cdef Buffer kept = Buffer(), dropped = Buffer()
    cdef uint32_t ordinal
    cdef size_t i
    for i in range(count64(draft.journal)):
        ordinal = <uint32_t>as64(draft.journal)[i]
        if flags_of(draft, ordinal) & KEPT:
            push32(kept, ordinal)
        elif flags_of(draft, ordinal) & DROPPED:
            push32(dropped, ordinal)
    return kept, dropped


def find_stored(TypeDraft draft, list key):
    """The ordinal in the prior state, or None, for a key given as in `InputBatch.row`."""
    cdef Value[MAX_PATHS] values
    cdef int i
    for i in range(draft.key.count):
        if type(key[i]) is bytes:
            values[i] = Value(len(key[i]), <const uint8_t*><bytes>key[i])
        else:
            values[i] = null_value() if key[i] is None else Value(key[i], NULL)
    cdef Hit hit = draft.prior_keys.find(values, hash_key(values, draft.key.count))
    return None if hit.row.packed == NULL else hit.ordinal


def check_stayed_deleted(TypeDraft draft, KeyCodec codec, key):
    """For a key that had no record when it was deleted: one may have come inside another record."""
    cdef Value[MAX_PATHS] values
    _owner = codec.encode(key, values)
    cdef uint64_t hash = hash_key(values, draft.key.count)
    cdef uint32_t added = with_key(draft, draft.added_keys, values, hash)
    if added != NOTHING and with_key(draft, draft.last_by_key, values, hash) == NOTHING:
        conflict(draft, "HELD_RECORDS_STAY", added, added)


cdef int put_record(TypeDraft draft, uint32_t ordinal, bint if_absent) except -1 nogil:
    # A full cycle drops what was not kept and checks keys at its end, so it needs `last_by_key`
    # only to replace records that others hold.
    if draft.key is None or (draft.is_strict and not draft.index.is_nested):
        return keep(draft, ordinal)
    cdef Value[MAX_PATHS] key
    cdef uint64_t hash = key_of(draft, ordinal, key)
    cdef uint32_t earlier = with_key(draft, draft.last_by_key, key, hash)
    if earlier == NOTHING:
        draft.prior_keys.find_all(key, hash, draft.scratch)
        if if_absent and draft.scratch.size:
            return 0
        drop_found(draft)
    else:
        if if_absent and flags_of(draft, earlier) & KEPT:
            return 0
        if draft.is_strict and earlier != ordinal:
            conflict(draft, "ONE_RECORD_A_KEY", ordinal, earlier)
        drop(draft, earlier)
        draft.last_by_key.remove(hash >> 32, earlier)
    draft.last_by_key.add(hash >> 32, ordinal)
    return keep(draft, ordinal)


cdef uint32_t with_key(
    TypeDraft draft, SlotTable table, const Value* key, uint64_t hash
) noexcept nogil:
    """The record with this key in a table of ordinals by key, or NOTHING."""
    cdef Value[MAX_PATHS] other
    cdef uint32_t at = home(&table.slots, hash >> 32)
    cdef uint32_t ordinal = probe(&table.slots, hash >> 32, &at)
    while ordinal != NOTHING:
        key_of(draft, ordinal, other)
        if same_values(key, other, draft.key.count):
            break
        ordinal = probe(&table.slots, hash >> 32, &at)
    return ordinal


cdef int conflict(
    TypeDraft draft, const char* rule, uint32_t ordinal, uint32_t other
) except -1 nogil:
    with gil:
        raise Conflict(Rule[rule.decode()], draft.index.type.schema.name, ordinal, other)


cdef int drop_found(TypeDraft draft) except -1 nogil:
    cdef size_t i
    for i in range(count32(draft.scratch)):
        drop(draft, as32(draft.scratch)[i])
    return 0
