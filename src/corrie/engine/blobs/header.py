"""What a blob says about itself before its records begin."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from corrie.schema.schemas import Schemas

SCHEMA_HASH_TAG = "hollow.schema.hash"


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
