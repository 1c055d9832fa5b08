"""Writing blobs to streams, a shard at a time."""

from __future__ import annotations

import struct
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from corrie.engine.base.memory import Buffer
from corrie.engine.base.resources import run_all, thread_count
from corrie.engine.blobs.blob import MAGIC, PART_MAGIC, Blob
from corrie.engine.blobs.envelope import CHECKSUM_TAG, Writable, checksum_tag, wrapped
from corrie.engine.blobs.header import BlobKind, Header, aliases_in
from corrie.engine.blobs.reading import error_context
from corrie.engine.blobs.schema_wire import schema_bytes, schemas_bytes
from corrie.engine.blobs.wire import Sink, text, var
from corrie.engine.state import State
from corrie.engine.storage import ordinals
from corrie.engine.storage.block import Block
from corrie.engine.storage.extents import Extents
from corrie.engine.storage.packing import pack
from corrie.engine.storage.stack import TypeStack
from corrie.engine.write.change import Change, TypeChange, comparisons
from corrie.engine.write.comparing import check_count
from corrie.engine.write.sharding import measure
from corrie.errors import BlobError, UsageError
from corrie.schema.schemas import ObjectSchema, Schema, Schemas

_Sections = Mapping[str, Callable[[Sink], None]]
_StoredSection = tuple[Schema, Callable[[Sink], None]]


@dataclass(frozen=True)
class BlobOutput:
    """Where one blob goes."""

    stream: Writable
    parts: Mapping[str, tuple[Writable, Collection[str]]] = field(default_factory=dict)
    """For each optional part, its stream and its types."""
    compression: str | None = None


def write_header(output: BlobOutput, header: Header) -> None:
    stored = aliases_in(header.tags).all_stored(header.schemas)
    with wrapped(output.stream, output.compression) as sink:
        sink.put(_front(BlobKind.HEADER, header, stored) + var(len(stored)))


def write_snapshot(
    output: BlobOutput, header: Header, source: State | Change, shards: Mapping[str, int]
) -> None:
    """`source` is a change only for a first version, in which all that it adds is all there is."""

    def write(name: str, sink: Sink) -> None:
        stack = source.data.by_name[name]
        if isinstance(source, Change) and name in source.types:
            _write_base(sink, stack, source.types[name].added, source.types[name].extents)
        else:
            live = Buffer() if isinstance(source, Change) else stack.ordinals()
            _write_base(sink, stack, live, measure(stack, live, shards.get(name, 1)))

    sections = {name: partial(write, name) for name in source.data.by_name}
    _write(output, BlobKind.SNAPSHOT, header, sections)


def write_delta(
    output: BlobOutput, header: Header, change: Change, prior: State | None = None
) -> None:
    """`prior` is needed if the schemas change."""
    departed = _departed_layers(prior, header, is_reverse=False)
    _write(output, BlobKind.DELTA, header, _layers(change, is_reverse=False), departed)


def write_reverse_delta(
    output: BlobOutput, header: Header, change: Change, prior: State | None = None
) -> None:
    departed = _departed_layers(prior, header, is_reverse=True)
    _write(output, BlobKind.REVERSE_DELTA, header, _layers(change, is_reverse=True), departed)


def check_snapshot(blob: Blob, state: State) -> None:
    """Raises unless the snapshot, read back, holds exactly the records of `state`."""
    loaded = State.load(blob, state.version)
    with error_context(blob.name):
        if loaded.schemas != state.schemas or loaded.state_tag != state.state_tag:
            raise BlobError("it was read back with another header")
        for name, stack in state.data.by_name.items():
            check_count(found := loaded.data.by_name[name], stack.count)
            run_all(comparisons(found, stack, stack.ordinals()), stack.count)


def _write(
    output: BlobOutput,
    kind: BlobKind,
    header: Header,
    sections: _Sections,
    departed: Sequence[_StoredSection] = (),
) -> None:
    aliases = aliases_in(header.tags)

    def write_file(
        stream: Writable,
        front: Callable[[Schemas], bytes],
        types: Iterable[str],
        more: Sequence[_StoredSection] = (),
    ) -> None:
        schemas = {name: aliases.stored(header.schemas, name) for name in types if name in sections}
        with wrapped(stream, output.compression) as sink:
            sink.put(front(schemas) + var(len(schemas) + len(more)))
            for schema, write in [*((schemas[name], sections[name]) for name in schemas), *more]:
                sink.put(schema_bytes(schema))
                write(sink)

    in_parts = {name for _, types in output.parts.values() for name in types}
    in_main = [name for name in sections if name not in in_parts]
    write_file(output.stream, partial(_front, kind, header), in_main, departed)
    for part, (stream, types) in output.parts.items():
        write_file(stream, partial(_part_front, part, header), sorted(types))


def _front(kind: BlobKind, header: Header, schemas: Schemas) -> bytes:
    tags = {**header.tags, CHECKSUM_TAG: checksum_tag(kind, header)}
    if len(tags) > 0x7FFF:
        raise UsageError(f"{len(tags):,} tags are more than the 32,767 that a header holds")
    body = schemas_bytes(schemas) + var(0)
    start = struct.pack(">iqq", MAGIC, header.origin_tag, header.destination_tag)
    pairs = b"".join(text(name) + text(value) for name, value in tags.items())
    return start + var(len(body)) + body + struct.pack(">h", len(tags)) + pairs


def _part_front(part: str, header: Header, schemas: Schemas) -> bytes:
    tags = struct.pack(">qq", header.origin_tag, header.destination_tag)
    return struct.pack(">i", PART_MAGIC) + text(part) + tags + schemas_bytes(schemas) + var(0)


def _layers(change: Change, *, is_reverse: bool) -> _Sections:
    return {
        name: partial(_write_layer, change.data.by_name[name], changed, is_reverse)
        for name, changed in change.types.items()
    }


def _departed_layers(
    prior: State | None, header: Header, *, is_reverse: bool
) -> list[_StoredSection]:
    """Layers that empty each stored type that the next version lacks, or fill it again.

    A running Java consumer keeps such a type. If it kept the records too, it would merge them
    with those that get the same ordinals when the type returns.
    """
    if prior is None:
        return []
    before = aliases_in(prior.tags)
    layers: list[_StoredSection] = []
    staying = set(map(aliases_in(header.tags).of_type, header.schemas))
    for name, stack in prior.data.by_name.items():
        if stack.count and before.of_type(name) not in staying:
            live = stack.ordinals()
            extents = measure(stack, live, prior.shard_counts.get(name, 1))
            change = TypeChange(Buffer(), live, extents, ordinals.limit(live))
            write = partial(_write_layer, stack, change, is_reverse)
            layers.append((before.stored(prior.schemas, name), write))
    return layers


def _write_base(sink: Sink, stack: TypeStack, live: Buffer, extents: Extents) -> None:
    limit, shard_count = ordinals.limit(live), extents.shard_count
    _write_shard_count(sink, shard_count, limit)
    members, widths = ordinals.by_shard(live, shard_count), extents.widths()

    def packed(shard: int) -> Block:
        rows = stack.rows_by_slot(
            members[shard], len(range(shard, limit, shard_count)), shard_count
        )
        return pack(stack.type, rows, widths, extents.totals(shard))

    def write(shard: int, block: Block) -> None:
        sink.put(var(block.slot_count - 1))
        _write_block(sink, block, extents.totals(shard))

    _write_shards(packed, write, shard_count, limit)
    populated = ordinals.to_bitmap(live)
    sink.put(struct.pack(">i", populated.size // 8))
    sink.words(populated, counted=False)


def _write_layer(stack: TypeStack, change: TypeChange, is_reverse: bool, sink: Sink) -> None:
    shard_count, widths = change.extents.shard_count, change.extents.widths()
    gone, new = (change.added, change.removed) if is_reverse else (change.removed, change.added)
    _write_shard_count(sink, shard_count, change.limit)
    removed, added = ordinals.by_shard(gone, shard_count), ordinals.by_shard(new, shard_count)

    def packed(shard: int) -> Block:
        return pack(stack.type, stack.rows(added[shard]), widths, ())

    def write(shard: int, block: Block) -> None:
        sink.put(var(len(range(shard, change.limit, shard_count)) - 1))
        sink.run(ordinals.to_gaps(removed[shard], shard_count))
        sink.run(ordinals.to_gaps(added[shard], shard_count))
        _write_block(sink, block, change.extents.totals(shard))

    _write_shards(packed, write, shard_count, ordinals.count(new))


def _write_shards(
    packed: Callable[[int], Block], write: Callable[[int, Block], None], count: int, rows: int
) -> None:
    """Packs a few at a time, so that few are in memory, while one thread writes those before."""
    ready: list[tuple[int, Block]] = []

    def write_ready() -> None:
        while ready:
            write(*ready.pop(0))

    step = thread_count(rows)
    for first in range(0, count, step):
        shards = range(first, min(first + step, count))
        tasks: list[Callable[[], Any]] = [write_ready, *(partial(packed, it) for it in shards)]
        ready += zip(shards, run_all(tasks, rows)[1:], strict=True)
    write_ready()


def _write_shard_count(sink: Sink, shard_count: int, limit: int) -> None:
    sink.run(var(0) + var(shard_count))
    if shard_count > 1:
        sink.put(var(limit - 1))


def _write_block(sink: Sink, block: Block, totals: list[int]) -> None:
    sink.put(b"".join(map(var, block.widths)))
    if isinstance(block.type.schema, ObjectSchema):
        sink.words(block.rows)
        for run in block.runs:
            sink.run(b"" if run is None else run)
    else:
        sink.put(var(totals[0]))
        for words in (block.rows, *block.runs):
            assert words is not None
            sink.words(words)
