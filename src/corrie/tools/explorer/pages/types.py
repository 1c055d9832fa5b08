"""The pages about a dataset's types."""

from __future__ import annotations

from typing import Any

from corrie.metrics import age_seconds
from corrie.schema.text import format_schema
from corrie.store.format.tags import user_tags
from corrie.tools.explorer.charts.rollups import charted_types
from corrie.tools.explorer.foreign_keys import checkpoint_of
from corrie.tools.explorer.request import PageRequest
from corrie.tools.explorer.status import lag_seconds
from corrie.tools.sizes import field_memory, record_types, type_memory


def overview(request: PageRequest) -> dict[str, Any]:
    state, head = request.state, request.look.head
    memory, records, charted = type_memory(state), record_types(state), charted_types(state)
    types = [
        {
            "name": name,
            "memory": memory[name],
            "kind": type(schema).__name__.removesuffix("Schema").lower(),
            "key": state[name].key_parts if name in records and state[name].schema.key else (),
            "is_record": name in records,
            "has_chart": name in charted,
        }
        for name, schema in state.schemas.items()
    ]
    return {
        "types": sorted(types, key=lambda row: not row["is_record"]),
        "data_bytes": sum(it.data_bytes for it in memory.values()),
        "index_bytes": sum(it.index_bytes for it in memory.values()),
        "record_count": sum(memory[name].records for name in records),
        "age_seconds": age_seconds(state.tags),
        "tags": user_tags(state.tags),
        "checkpoint": checkpoint_of(request),
        "is_newest": head is not None and state.version == head.version,
        "lag_seconds": lag_seconds(request.look),
    }


def schema(request: PageRequest) -> dict[str, Any]:
    table, state = request.table, request.state
    fields = request.remembered(field_memory, lambda: field_memory(state))[table.schema.name]
    return {
        "table": table,
        "schema_text": format_schema(table.schema),
        "fields": fields,
        "total_bytes": sum(it.total_bytes for it in fields.values()),
    }
