"""Where a type's memory goes."""

from __future__ import annotations

from corrie.engine.state import State
from corrie.schema.schemas import ObjectSchema


def field_bytes(state: State, type_name: str) -> dict[str, int]:
    """Bytes for each field, of which a reference counts only its ordinal. A collection has none."""
    schema = state.schemas[type_name]
    if not isinstance(schema, ObjectSchema):
        return {}
    segments = state.data.by_name[type_name].segments
    blocks = [block for segment in segments for block in segment.blocks]
    sizes = {}
    for position, field in enumerate(schema.fields):
        bits = sum(block.widths[position] * block.slot_count for block in blocks)
        runs = [block.runs[position] for block in blocks]
        sizes[field.name] = -(-bits // 8) + sum(run.size for run in runs if run is not None)
    return sizes


def size_text(size_bytes: int | None) -> str:
    if size_bytes is None:
        return "-"
    for unit, step in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size_bytes >= step:
            return f"{size_bytes / step:.1f} {unit}"
    return f"{size_bytes} B"
