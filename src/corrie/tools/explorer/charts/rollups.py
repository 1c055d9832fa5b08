"""Which types can be charted, and what a chart needs to know of one."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import timedelta
from zoneinfo import ZoneInfo

from corrie.engine.state import State
from corrie.runtime.durations import seconds_in
from corrie.schema.retyping import value_type
from corrie.schema.schemas import ObjectSchema
from corrie.stream.model.buckets import zone_of
from corrie.stream.reading.stored import rollups_in

BUCKET = "bucket"
_NUMBERS = ("INT", "LONG", "FLOAT", "DOUBLE", "DECIMAL")


@dataclass(frozen=True)
class Charted:
    """A type with numbers, whose key has a time named `bucket`, such as one width of a rollup."""

    type: str
    rollup: str
    width_label: str | None
    """`None` if the type's name does not end in one, as that of a rollup's always does."""
    keys: tuple[str, ...]
    measures: tuple[str, ...]
    can_merge: bool
    zone: ZoneInfo | None
    """At whose midnights days start. Only a rollup with sketches tells."""

    @property
    def width(self) -> timedelta | None:
        seconds = self.width_label and seconds_in(self.width_label)
        return timedelta(seconds=seconds) if seconds else None


def charted_types(state: State) -> dict[str, Charted]:
    found, with_sketches = {}, rollups_in(state)
    for name, schema in state.schemas.items():
        if not (isinstance(schema, ObjectSchema) and f"{BUCKET}.micros" in schema.key):
            continue
        table = state[name]
        keys = tuple(part.name for part in table.key_parts if part.name != BUCKET)
        fields = {it.name: value_type(it.shape) for it in table.reader.shape.members}
        measures = tuple(it for it, kind in fields.items() if kind in _NUMBERS and it not in keys)
        if measures and fields.get(BUCKET) == "DATETIME" and fields.keys() >= set(keys):
            rollup, _, label = name.rpartition("_")
            rollup, width = (rollup, label) if seconds_in(label) else (name, None)
            stored = with_sketches.get(rollup)
            described = stored.tables.get(name) if stored and width else None
            zone = zone_of(described.timezone) if described and described.timezone else None
            found[name] = Charted(name, rollup, width, keys, measures, described is not None, zone)
    return found
