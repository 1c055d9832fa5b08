"""The header tags that a producer puts in every blob, besides the user's own."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

from corrie.engine.blobs.header import Header, joined_tag, split_tag
from corrie.runtime import env
from corrie.store.format import documents

if TYPE_CHECKING:
    from corrie.schema.name_history import Name

VERSION_TAG = "hollow.blob.to.version"
COUNTER_TAG = "hollow.delta.chain.version.counter"
CYCLE_START_TAG = "hollow.metric.cycle.start"
SCHEMA_CHANGED_TAG = "hollow.schema.changedFromPriorVersion"
ROOTS_TAG = "corrie.roots"
PARTS_TAG = "corrie.parts"
RETIRED_TAG = "corrie.retired"
ROLLBACK_TAG = "corrie.rollback.of"
ROLLUPS_TAG = "rollups.descriptions"
"""A pipeline gives it as any producer's tag, but it is too long to show to people."""

RESERVED_PREFIXES = ("hollow.", "corrie.")

NO_STATE_TAG = -1
"""The origin in the header of a first state."""


def new_state_tag() -> int:
    """A random tag. It is never negative, so it cannot equal `NO_STATE_TAG`."""
    return int.from_bytes(env.random_bytes(8)) >> 1


def counter_of(tags: Mapping[str, str]) -> int:
    """A version's position in its chain, from 1; or 0 if its producer did not count."""
    text = tags.get(COUNTER_TAG, "")
    return int(text) if text.isdecimal() and len(text) < 20 else 0


def user_tags(tags: Mapping[str, str]) -> dict[str, str]:
    hidden = (*RESERVED_PREFIXES, ROLLUPS_TAG)
    return {name: value for name, value in tags.items() if not name.startswith(hidden)}


def encode_roots(roots: Collection[str], state_tag: int) -> str:
    return documents.encode({"state_tag": state_tag, "roots": sorted(roots)})


def roots_of(tags: Mapping[str, str], state_tag: int) -> frozenset[str] | None:
    """The root types, or `None` if Java wrote this state, whatever tags it copied."""
    try:
        fields = documents.decode(tags.get(ROOTS_TAG, ""))
        roots = frozenset(map(str, documents.required(fields, "roots", list)))
    except ValueError:
        return None
    return roots if fields.get("state_tag") == state_tag else None


def retired_tags(retired: Mapping[Name, str], state_tag: int) -> dict[str, str]:
    names = [[*name, form] for name, form in retired.items()]
    return split_tag(RETIRED_TAG, documents.encode({"state_tag": state_tag, "names": names}))


def retired_of(tags: Mapping[str, str], state_tag: int) -> dict[Name, str] | None:
    """The names that the chain no longer uses, or `None` if this state's writer did not say."""
    try:
        fields = documents.decode(joined_tag(tags, RETIRED_TAG))
        names = documents.required(fields, "names", list)
        retired = {(type_name, field): form for type_name, field, form in names}
    except (ValueError, TypeError):
        return None
    return retired if fields.get("state_tag") == state_tag else None


def encode_parts(parts: Mapping[str, Collection[str]]) -> str:
    return documents.encode({"parts": {part: sorted(parts[part]) for part in sorted(parts)}})


def parts_of(tags: Mapping[str, str]) -> dict[str, frozenset[str]]:
    """The types in each optional part. Java writes no such tag, so its parts take a listing."""
    try:
        parts = documents.required(documents.decode(tags.get(PARTS_TAG, "")), "parts", dict)
        return {part: frozenset(map(str, types)) for part, types in parts.items()}
    except (ValueError, TypeError):
        return {}


def named_parts(header: Header) -> Collection[str] | None:
    """The parts that go with a snapshot or delta, or `None` if Java wrote it."""
    if roots_of(header.tags, header.destination_tag) is None:
        return None
    return parts_of(header.tags).keys() if PARTS_TAG in header.tags else ()
