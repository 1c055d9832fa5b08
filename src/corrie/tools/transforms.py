"""New datasets from old ones. Each result is a state in memory, which `Producer.publish` takes.

Records are copied as they are stored, and a result holds nothing that its records do not refer to.
"""

from __future__ import annotations

import io
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from typing import Any, TypeVar

from corrie.consumer.config import Names, load_filter_of
from corrie.engine.base.memory import Buffer
from corrie.engine.blobs.header import BlobKind, Header
from corrie.engine.blobs.reading import read_blob
from corrie.engine.state import State
from corrie.engine.storage import ordinals
from corrie.engine.write.blob_writing import BlobOutput, write_snapshot
from corrie.engine.write.draft import Draft
from corrie.engine.write.write_state import WriteState
from corrie.errors import SchemaError, UsageError
from corrie.producer.model import stored_roots
from corrie.schema.schemas import ObjectSchema, Schema, Schemas, targets
from corrie.schema.text import format_briefly
from corrie.store.format.tags import NO_STATE_TAG, ROOTS_TAG, encode_roots, new_state_tag

Part = TypeVar("Part", bound=Hashable)

_Copy = tuple[State, str, Buffer | None]
"""A state, one of its types, and which of that type's records; None for all."""


def filter(
    state: State,
    where: Mapping[Any, Callable[[Any], object]] | None = None,
    *,
    include: Names | None = None,
    exclude: Names | None = None,
) -> State:
    """Keeps the records of each root type that pass its test, and the types and fields chosen."""
    schemas, selection = state.schemas, load_filter_of(include, exclude, None).selection
    roots = stored_roots(state)
    if selection is not None:
        selection.check(schemas)
        schemas = selection.narrow(schemas)
        nested = {name for schema in schemas.values() for name in targets(schema)}
        roots = (roots | (schemas.keys() - nested)) & schemas.keys()
    picks = {}
    for model, test in (where or {}).items():
        name, groups = _grouped(state, model, lambda record, test=test: bool(test(record)), roots)
        picks[name] = groups.get(True, Buffer())
    return _build(schemas, roots, [(state, name, picks.get(name)) for name in sorted(roots)])


def split(state: State, by: Mapping[Any, Callable[[Any], Part]]) -> dict[Part, State]:
    """A state for each value that the functions give. Other root types go whole into every part."""
    roots = stored_roots(state)
    groups = dict(_grouped(state, model, part_of, roots) for model, part_of in by.items())
    parts = dict.fromkeys(part for found in groups.values() for part in found)

    def copies(part: Part) -> list[_Copy]:
        return [
            (state, name, groups[name].get(part, Buffer()) if name in groups else None)
            for name in sorted(roots)
        ]

    return {part: _build(state.schemas, roots, copies(part)) for part in parts}


def combine(*states: State) -> State:
    """All their records. Where two have one key, nested ones too, the earlier state's is kept."""
    if not states:
        raise UsageError("combine needs at least one state")
    schemas = _all_schemas(states)
    roots = frozenset().union(*map(stored_roots, states))
    keyed = {
        name for name, schema in schemas.items() if isinstance(schema, ObjectSchema) and schema.key
    }
    # Every keyed record is put by itself, so that the last put wins wherever it is held.
    puts = [(state, name, None) for state in reversed(states) for name in sorted(roots | keyed)]
    merged = _build(schemas, roots | keyed, puts)
    return _build(schemas, roots, [(merged, name, None) for name in sorted(roots)])


def _grouped(
    state: State, model: type | str, group_of: Callable[..., Part], roots: Collection[str]
) -> tuple[str, dict[Part, Buffer]]:
    table = state[model]
    name = table.schema.name
    if name not in roots:
        raise UsageError(f"{name} is not a root type; choose from {', '.join(sorted(roots))}")
    groups = defaultdict(list)
    live = state.data.by_name[name].ordinals()
    for ordinal, record in zip(ordinals.listed(live), table.at(live), strict=True):
        groups[group_of(record)].append(ordinal)
    return name, {group: ordinals.of(members) for group, members in groups.items()}


def _all_schemas(states: Iterable[State]) -> dict[str, Schema]:
    schemas: dict[str, Schema] = {}
    for state in states:
        for name, schema in state.schemas.items():
            if schemas.setdefault(name, schema) != schema:
                one, other = format_briefly(schemas[name]), format_briefly(schema)
                raise SchemaError(f"`{one}` and `{other}` differ; filter them to the same fields")
    return schemas


def _build(schemas: Schemas, roots: Collection[str], copies: Iterable[_Copy]) -> State:
    write_state = WriteState(schemas, roots, None)
    draft = Draft(write_state, None)
    for source, name, picked in copies:
        if name in source.schemas:
            draft.copy(source.data, name, picked)
    state_tag, stream = new_state_tag(), io.BytesIO()
    header = Header(NO_STATE_TAG, state_tag, schemas, {ROOTS_TAG: encode_roots(roots, state_tag)})
    write_snapshot(BlobOutput(stream), header, draft.finish(), write_state.shards)
    stream.seek(0)
    return State.load(read_blob(stream, BlobKind.SNAPSHOT, "the result"), 0)
