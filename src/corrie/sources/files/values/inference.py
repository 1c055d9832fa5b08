"""The type of a new column of text: the narrowest that loses nothing of any value, or else text."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import pyarrow as pa

from corrie.sources.files.options import FileOptions
from corrie.sources.files.values.parsing import Ambiguity, Kind
from corrie.sources.files.values.profiles import NULL, ColumnProfile, Form

# An Arrow column has one zone, so times with several offsets go to the producer as text.
ZONED = pa.large_string()

_TYPES = (
    ({Kind.BOOLEAN}, pa.bool_()),
    ({Kind.INTEGER, Kind.LONG}, pa.int64()),
    ({Kind.INTEGER, Kind.WHOLE, Kind.FLOAT}, pa.float64()),
    ({Kind.DATE}, pa.date32()),
    ({Kind.DATE, Kind.LOCAL_TIME}, pa.timestamp("us")),
    ({Kind.UTC_TIME}, pa.timestamp("us", "UTC")),
    ({Kind.UTC_TIME, Kind.OFFSET_TIME}, ZONED),
)


def type_of(kinds: Collection[Kind | None]) -> pa.DataType:
    found = set(kinds) - {Kind.NULL}
    return next((kind for held, kind in _TYPES if found and found <= held), pa.string())


def is_text(column_profiles: Sequence[ColumnProfile], is_key: bool, options: FileOptions) -> bool:
    """Whether the column is text, whichever conventions its files follow."""
    forms = {form for profile in column_profiles for form in profile.forms}
    values = forms - {NULL}
    if not all(form.kinds for form in forms):
        return True
    kind = type_of({form.kinds[0][1] for form in values})
    if kind == pa.string():
        return True
    is_time = pa.types.is_temporal(kind) or kind == ZONED
    if is_key:
        # As numbers, the keys 1.1 and 1.10 would be one.
        is_plain = all(profile.is_plain for profile in column_profiles)
        return (
            kind == pa.float64()
            or NULL in forms
            or any(form.is_cut for form in forms)
            or not (is_plain or (is_time and _are_unambiguous(values)))
        )
    signs = {form.sign for form in values} - {""}
    if any(form.ambiguity is Ambiguity.NEEDS_TYPE for form in values):
        return not (is_time and options.dates)
    if kind == pa.bool_():
        return len(signs) == 1 and not any(form.ambiguity is Ambiguity.NONE for form in values)
    return len(signs) > 1 or not any(form.ambiguity is Ambiguity.NONE for form in values)


def _are_unambiguous(forms: Collection[Form]) -> bool:
    return all(form.ambiguity is Ambiguity.NONE for form in forms)
