"""The error messages for what a draft refuses, in terms of the user's types, keys and values."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from corrie.engine.base.refusal import Refused, shown
from corrie.engine.indexes.keys import KeyCodec
from corrie.engine.storage import ordinals
from corrie.engine.storage.dataset import Dataset
from corrie.engine.tables.table import Table
from corrie.engine.views.records import field_values
from corrie.engine.write.conflict import Conflict, Rule
from corrie.engine.write.group_rewriting import FindReferrers
from corrie.engine.write.resolving import is_staying
from corrie.engine.write.type_draft import TypeDraft
from corrie.errors import DataError, DuplicateKeyError
from corrie.schema.schemas import ObjectSchema, targets
from corrie.schema.shapes import Shape, Struct


def explain_refusal(refused: Refused, shape: Struct, given_before: int) -> DataError:
    try:
        key = list(dict.fromkeys(_key_value(shape, refused.record, path) for path in shape.key))
    except (AttributeError, LookupError, TypeError, ValueError):
        key = []
    if not key:
        return refused.error(shape.name, f"record {given_before + refused.position + 1}")
    values = tuple(value for _, value in key)
    return refused.error(shape.name, f"key {shown(values[0] if len(values) == 1 else values)}")


def explain_copy(refused: Refused, source: Dataset, name: str) -> DataError:
    """For a stored record that cannot be converted to the new schemas."""
    assert isinstance(refused.record, int)
    table = Table[Any](source, name)
    record = "a stored record"
    if table.schema.key:
        record = f"key {shown(next(table.keys_at(ordinals.of([refused.record]))))}"
    return DataError(f"the type cannot change, as {refused.error(name, record)}")


def explain_key(shape: Struct, codec: KeyCodec, key: object) -> DataError:
    return DataError(
        f"{shown(key)} cannot be deleted from {shape.name}, whose keys are {codec.describe()}"
    )


def explain_conflict(
    conflict: Conflict, data: Dataset, drafts: Mapping[str, TypeDraft], referrers: FindReferrers
) -> DataError:
    name = conflict.type_name
    record = _name_record(data, name, conflict.ordinal)
    if conflict.rule is Rule.ONLY_ROOTS_STAND_ALONE:
        return DataError(
            f"{record} was given by itself, but nothing holds it; put a record that holds an "
            f"equal copy, or give {name} to Producer() as a root type"
        )
    if conflict.rule is Rule.HELD_RECORDS_STAY:
        referrer = _name_referrer(data, drafts, referrers, name, conflict.ordinal)
        return DataError(f"{record} cannot be deleted, as {referrer} holds it; change that first")
    table = Table[Any](data, name)
    one, other = map(field_values, table.at(ordinals.of([conflict.other, conflict.ordinal])))
    differences = (
        f": {field} is {shown(one[field])} in one and {shown(other[field])} in the other"
        for field in one
        if repr(one[field]) != repr(other[field])
    )
    way_out = "give each key once"
    if drafts[name].index.is_nested:
        way_out = f"make all copies equal, or change every holder at once with update.put({name})"
    return DuplicateKeyError(
        f"{record} has two different records{next(differences, '')}; {way_out}"
    )


def _key_value(shape: Shape, value: Any, path: str) -> tuple[str, Any]:
    """As much of a key path as Python sees, and its value in an object, dict or Arrow row."""
    taken = ""
    for name in path.removesuffix("!").split("."):
        if not isinstance(shape, Struct):
            break
        member = next(member for member in shape.members if member.name == name)
        is_row = isinstance(value, Mapping) or hasattr(value, "as_py")
        value = value[name] if is_row else getattr(value, member.attribute)
        shape, taken = member.shape, f"{taken}.{name}"
    value = value.as_py() if hasattr(value, "as_py") else value
    return taken, tuple(value.values()) if isinstance(value, dict) else value


def _name_record(data: Dataset, name: str, ordinal: int) -> str:
    table = Table[Any](data, name)
    picked = ordinals.of([ordinal])
    if table.schema.key:
        return f"{name} of key {shown(next(table.keys_at(picked)))}"
    return shown(table.at(picked)[0])


def _name_referrer(
    data: Dataset,
    drafts: Mapping[str, TypeDraft],
    referrers: FindReferrers,
    name: str,
    ordinal: int,
) -> str:
    """The nearest record above this one that has a key or is a root."""
    while found := next(_referrers_of(drafts, referrers, name, ordinal), None):
        name, ordinal = found
        schema = drafts[name].index.type.schema
        if isinstance(schema, ObjectSchema) and (schema.key or drafts[name].index.is_root):
            return _name_record(data, name, ordinal)
    return f"a {name}"


def _referrers_of(
    drafts: Mapping[str, TypeDraft], referrers: FindReferrers, name: str, ordinal: int
) -> Iterator[tuple[str, int]]:
    for referrer_type, draft in drafts.items():
        if name in targets(draft.index.type.schema):
            found = ordinals.listed(referrers(referrer_type, name, ordinals.of([ordinal])))
            yield from ((referrer_type, it) for it in found if is_staying(draft, it))
