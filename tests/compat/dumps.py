"""States in the form that Dump.java prints, for comparing ordinal by ordinal."""

import json
import math

from corrie.engine.blobs.header import aliases_in
from corrie.schema.schemas import MapSchema, SetSchema


def dump(state):
    """Under the stored names."""
    types, aliases = {}, aliases_in(state.tags)
    for name, schema in state.schemas.items():
        unordered = isinstance(schema, SetSchema | MapSchema)
        records = types[aliases.of_type(name)] = {}
        for ordinal, record in state.data.dump(name).items():
            if isinstance(record, dict):
                record = {aliases.of_field(name, it): value for it, value in record.items()}
            records[str(ordinal)] = sorted(record) if unordered else _as_json(record)
    return strict(types)


def strict(types):
    """With each record as text, since Python takes 0.0 for -0.0, and 1 for 1.0 or True."""
    return {
        name: {ordinal: json.dumps(record, sort_keys=True) for ordinal, record in records.items()}
        for name, records in types.items()
    }


def _as_json(value):
    if isinstance(value, dict):
        return {name: _as_json(field) for name, field in value.items()}
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    return value
