"""Puts and deletes, in the order that they were made.

A sheet's `claims` hold, for each key that was put or deleted, the last record that it concerned.
That record is KEPT after a put and DROPPED after a delete, and all earlier ones are DROPPED.
"""

from libc.stdint cimport uint8_t, uint32_t, uint64_t

from corrie.engine.base.memory cimport as32, count32
from corrie.engine.base.slots cimport NOTHING, SlotTable, home, probe
from corrie.engine.base.values cimport Value, null_value, same_values
from corrie.engine.indexes.key_index cimport Hit, hash_key
from corrie.engine.indexes.keys cimport KeyCodec
from corrie.engine.indexes.paths cimport MAX_PATHS
from corrie.engine.write.type_draft cimport Sheet, flags_of, key_of
from corrie.engine.write.type_index cimport KEPT

from corrie.engine.write.conflict import Conflict, Rule


def delete(Sheet sheet, KeyCodec codec, key):
    """Returns whether the key had a record, in the prior state or by an earlier step."""
    cdef Value[MAX_PATHS] values
    _owner = codec.encode(key, values)
    cdef uint64_t hash = hash_key(values, sheet.key.count)
    cdef uint32_t earlier = with_key(sheet, sheet.claims, values, hash)
    if earlier != NOTHING:
        drop(sheet, earlier)
        return True
    sheet.prior_keys.find_all(values, hash, sheet.scratch)
    if not sheet.scratch.size:
        return False
    drop_found(sheet)
    sheet.claims.add(hash >> 32, as32(sheet.scratch)[0])
    return True


def find_stored(Sheet sheet, list key):
    """The ordinal in the prior state, or None, for a key whose values are as in `Stage.row`."""
    cdef Value[MAX_PATHS] values
    cdef int i
    for i in range(sheet.key.count):
        if type(key[i]) is bytes:
            values[i] = Value(len(key[i]), <const uint8_t*><bytes>key[i])
        else:
            values[i] = null_value() if key[i] is None else Value(key[i], NULL)
    cdef Hit hit = sheet.prior_keys.find(values, hash_key(values, sheet.key.count))
    return None if hit.row.packed == NULL else hit.ordinal


def check_stayed_deleted(Sheet sheet, KeyCodec codec, key):
    """For a key that had no record when it was deleted: one may have come inside another record."""
    cdef Value[MAX_PATHS] values
    _owner = codec.encode(key, values)
    cdef uint64_t hash = hash_key(values, sheet.key.count)
    cdef uint32_t added = with_key(sheet, sheet.added_keys, values, hash)
    if added != NOTHING and with_key(sheet, sheet.claims, values, hash) == NOTHING:
        conflict(sheet, "HELD_RECORDS_STAY", added, added)


cdef int claim(Sheet sheet, uint32_t ordinal, bint if_absent) except -1 nogil:
    # A full cycle drops what was not kept and checks keys at its end, so it needs claims only to
    # replace records that others hold.
    if sheet.key is None or (sheet.is_strict and not sheet.book.is_nested):
        return keep(sheet, ordinal)
    cdef Value[MAX_PATHS] key
    cdef uint64_t hash = key_of(sheet, ordinal, key)
    cdef uint32_t earlier = with_key(sheet, sheet.claims, key, hash)
    if earlier == NOTHING:
        sheet.prior_keys.find_all(key, hash, sheet.scratch)
        if if_absent and sheet.scratch.size:
            return 0
        drop_found(sheet)
    else:
        if if_absent and flags_of(sheet, earlier) & KEPT:
            return 0
        if sheet.is_strict and earlier != ordinal:
            conflict(sheet, "ONE_RECORD_A_KEY", ordinal, earlier)
        drop(sheet, earlier)
        sheet.claims.remove(hash >> 32, earlier)
    sheet.claims.add(hash >> 32, ordinal)
    return keep(sheet, ordinal)


cdef uint32_t with_key(
    Sheet sheet, SlotTable table, const Value* key, uint64_t hash
) noexcept nogil:
    """The record with this key in a table of ordinals by key, or NOTHING."""
    cdef Value[MAX_PATHS] other
    cdef uint32_t at = home(&table.slots, hash >> 32)
    cdef uint32_t ordinal = probe(&table.slots, hash >> 32, &at)
    while ordinal != NOTHING:
        key_of(sheet, ordinal, other)
        if same_values(key, other, sheet.key.count):
            break
        ordinal = probe(&table.slots, hash >> 32, &at)
    return ordinal


cdef int conflict(Sheet sheet, const char* rule, uint32_t ordinal, uint32_t other) except -1 nogil:
    with gil:
        raise Conflict(Rule[rule.decode()], sheet.book.type.schema.name, ordinal, other)


cdef int drop_found(Sheet sheet) except -1 nogil:
    cdef size_t i
    for i in range(count32(sheet.scratch)):
        drop(sheet, as32(sheet.scratch)[i])
    return 0
