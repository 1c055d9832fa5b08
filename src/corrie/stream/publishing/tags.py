"""The tags of a published version, which say what it shows."""

from __future__ import annotations

import json
from collections.abc import Mapping

from corrie.engine.blobs.header import joined_tag, split_tag
from corrie.store.format.tags import ROLLUPS_TAG
from corrie.stream.saving.catalog import Description

DATABASE_TAG = "rollups.database"
SAVE_TAG = "rollups.save"
TABLES_TAG = "rollups.tables"


def description_tags(descriptions: Mapping[str, Description]) -> dict[str, str]:
    """A reader needs these to merge published sketches."""
    found = {name: vars(description) for name, description in descriptions.items()}
    return split_tag(ROLLUPS_TAG, json.dumps(found) if found else "")


def descriptions_in(tags: Mapping[str, str]) -> dict[str, Description]:
    found = json.loads(joined_tag(tags, ROLLUPS_TAG) or "{}")
    return {name: Description.of(fields) for name, fields in found.items()}
