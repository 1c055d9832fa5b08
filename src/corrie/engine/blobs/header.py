"""What a blob says about itself before its records begin."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from itertools import count, takewhile

from corrie.errors import BlobError
from corrie.schema.aliases import Aliases
from corrie.schema.schemas import Schemas
from corrie.schema.text import schema_hash

SCHEMA_HASH_TAG = "hollow.schema.hash"
ALIASES_TAG = "corrie.aliases"
MAX_TAG_BYTES = 65_535


class BlobKind(StrEnum):
    """A blob does not say which of these it is; its name in the store starts with the value."""

    SNAPSHOT = "snapshot"
    DELTA = "delta"
    REVERSE_DELTA = "reversedelta"
    HEADER = "header"


@dataclass(frozen=True)
class Header:
    origin_tag: int
    """The random tag of the state that a delta applies to."""
    destination_tag: int
    """The random tag of the state that the blob gives."""
    schemas: Schemas
    tags: Mapping[str, str]


def schema_tags(schemas: Schemas, aliases: Aliases) -> dict[str, str]:
    """The tags that describe these schemas. The hash is of the stored ones, which Java sees."""
    tags = {SCHEMA_HASH_TAG: str(schema_hash(aliases.all_stored(schemas)))}
    return with_aliases(tags, aliases)


def with_aliases(tags: Mapping[str, str], aliases: Aliases) -> dict[str, str]:
    others = {name: value for name, value in tags.items() if not name.startswith(ALIASES_TAG)}
    if not aliases:
        return others
    fields = {"hash": tags.get(SCHEMA_HASH_TAG), "types": aliases.types, "fields": aliases.fields}
    return others | split_tag(ALIASES_TAG, json.dumps(fields, separators=(",", ":")))


def aliases_in(tags: Mapping[str, str]) -> Aliases:
    """Java copies the tag into blobs of other schemas, so it counts only beside its own hash."""
    if ALIASES_TAG not in tags:
        return Aliases()
    try:
        found = json.loads(joined_tag(tags, ALIASES_TAG))
        if found["hash"] != tags.get(SCHEMA_HASH_TAG):
            return Aliases()
        fields = {name: _names(aliases) for name, aliases in found["fields"].items()}
        return Aliases(_names(found["types"]), fields)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise BlobError(f"its tag {ALIASES_TAG} is damaged") from None


def split_tag(name: str, text: str) -> dict[str, str]:
    """ASCII text of any length, as the tags `name`, `name.1`, `name.2` and so on."""
    starts = range(0, len(text), MAX_TAG_BYTES)
    return {_piece(name, i): text[start : start + MAX_TAG_BYTES] for i, start in enumerate(starts)}


def joined_tag(tags: Mapping[str, str], name: str) -> str:
    pieces = takewhile(tags.__contains__, (_piece(name, i) for i in count()))
    return "".join(tags[piece] for piece in pieces)


def _piece(name: str, number: int) -> str:
    return f"{name}.{number}" if number else name


def _names(found: dict[str, object]) -> dict[str, str]:
    return {name: str(alias) for name, alias in found.items()}
