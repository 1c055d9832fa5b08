"""Reading a blob from a stream. A blob is returned whole and checked, or not at all."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from types import MappingProxyType

from corrie.engine.base.memory import Buffer
from corrie.engine.blobs.blob import MAGIC, MAX_SHARDS, PART_MAGIC, Blob, Section
from corrie.engine.blobs.envelope import Readable, Unwrapper, check_not_blank, expects_checksum
from corrie.engine.blobs.header import BlobKind, Header, aliases_in
from corrie.engine.blobs.schema_wire import read_schema, read_schemas, schema_bytes, schemas_in
from corrie.engine.blobs.selection import Selection
from corrie.engine.blobs.wire import Source
from corrie.engine.storage import ordinals
from corrie.engine.storage.block import Block
from corrie.engine.storage.checks import check_block
from corrie.engine.storage.flattening import flat_base
from corrie.engine.storage.layout import ORDINAL_LIMIT, TypeLayout
from corrie.engine.storage.packing import joined
from corrie.engine.storage.segment import Segment
from corrie.errors import BlobError
from corrie.schema.schemas import FieldType, ListSchema, ObjectSchema, Schema, Schemas, SetSchema


def read_header(stream: Readable, name: str, kind: BlobKind = BlobKind.HEADER) -> Header:
    """A header blob is checked whole. Of any other kind, only the front is read."""
    with error_context(name):
        content = Unwrapper(stream)
        header = _read_header(Source(content.readinto))
        if kind is BlobKind.HEADER:
            content.finish(is_checksum_due=expects_checksum(kind, header))
    return header


def read_blob(
    stream: Readable,
    kind: BlobKind,
    name: str,
    *,
    parts: Mapping[str, Readable] = MappingProxyType({}),
    selection: Selection | None = None,
) -> Blob:
    """`parts` are the optional parts to load with it, by their names."""
    with error_context(name):
        content = Unwrapper(stream)
        source = Source(content.readinto)
        header = _read_header(source)
    files = [(name, content, source)]
    for part, part_stream in parts.items():
        with error_context(label := f"part {part} of {name}"):
            content = Unwrapper(part_stream)
            source = Source(content.readinto)
            header = _join_part(header, part, source)
        files.append((label, content, source))

    # A delta names too few types to tell what a selection keeps; the state will do that.
    kept = selection.narrow(header.schemas) if selection and kind is BlobKind.SNAPSHOT else None
    sections: dict[str, Section] = {}
    for label, content, source in files:
        with error_context(label):
            for section in _read_sections(source, kind, header):
                _add_section(section, kept, sections)
                del section  # One that was left out is freed before the next is read.
            content.finish(is_checksum_due=expects_checksum(kind, header))
    if not header.schemas:  # Very old blobs have their schemas only in the sections.
        header = replace(header, schemas={key: found.schema for key, found in sections.items()})
    if selection and kind is BlobKind.SNAPSHOT:
        selection.check(header.schemas)
    return Blob(kind, name, header, sections, selection)


def check_blob(stream: Readable, kind: BlobKind, name: str) -> None:
    """Raises `BlobError` if the blob is damaged, and keeps nothing of it."""
    with error_context(name):
        content = Unwrapper(stream)
        source = Source(content.readinto)
        _check_rest(content, source, kind, _read_header(source))


def check_part(stream: Readable, kind: BlobKind, name: str, part: str, header: Header) -> None:
    """The same for an optional part of the blob that has this header."""
    with error_context(name):
        content = Unwrapper(stream)
        source = Source(content.readinto)
        _check_rest(content, source, kind, _join_part(header, part, source))


@contextmanager
def error_context(name: str) -> Iterator[None]:
    try:
        yield
    except BlobError as error:
        raise type(error)(f"{name} cannot be used: {error}") from None


def _check_rest(content: Unwrapper, source: Source, kind: BlobKind, header: Header) -> None:
    """Without a checksum, only reading each section tells whether all are there."""
    is_due = expects_checksum(kind, header)
    if not is_due and kind is not BlobKind.HEADER:
        deque(_read_sections(source, kind, header), maxlen=0)
    content.finish(is_checksum_due=is_due)


def _read_header(source: Source) -> Header:
    if source.integer(4) != MAGIC:
        raise BlobError("it does not start as a Hollow blob does")
    origin_tag, destination_tag = source.integer(8), source.integer(8)
    stored = schemas_in(bytes(body)) if (body := source.run()).size else {}
    tags = {source.text(): source.text() for _ in range(source.integer(2, is_signed=False))}
    check_not_blank(source)
    return Header(origin_tag, destination_tag, aliases_in(tags).all_restored(stored), tags)


def _join_part(header: Header, part: str, source: Source) -> Header:
    if source.integer(4) != PART_MAGIC or source.text() != part:
        raise BlobError("it does not start as that part should")
    if (source.integer(8), source.integer(8)) != (header.origin_tag, header.destination_tag):
        raise BlobError("it belongs to another blob")
    schemas = aliases_in(header.tags).all_restored(read_schemas(source))
    source.run()
    return replace(header, schemas={**header.schemas, **schemas})


def _read_sections(source: Source, kind: BlobKind, header: Header) -> Iterator[Section]:
    expected, aliases = iter(header.schemas.values()), aliases_in(header.tags)
    for _ in range(source.var()):
        # Sections mostly come in the header's order, and comparing is quicker than parsing.
        schema = next(expected, None)
        if schema is None or not source.skip(schema_bytes(schema)):
            schema = aliases.restored(read_schema(source))
        if header.schemas.get(schema.name, schema) != schema:
            raise BlobError(f"its section for {schema.name} belies the header")
        read = _read_base if kind is BlobKind.SNAPSHOT else _read_layer
        try:
            yield read(source, TypeLayout(schema), _read_shard_count(source))
        except BlobError as error:
            raise BlobError(f"in {schema.name}, {error}") from None


def _add_section(section: Section, kept: Schemas | None, into: dict[str, Section]) -> None:
    name = section.schema.name
    if name in into:
        raise BlobError(f"its section for {name} is repeated")
    if not kept or kept.get(name) == section.schema:
        into[name] = section
    elif name in kept:
        into[name] = _narrowed(section, kept[name])


def _read_shard_count(source: Source) -> int:
    if not source.var():
        return 1
    source.run()
    count = source.var()
    if count.bit_count() != 1 or count > MAX_SHARDS:
        raise BlobError(f"{count} shards are not a power of two up to {MAX_SHARDS}")
    if count > 1:
        source.last_index()
    return count


def _read_base(source: Source, layout: TypeLayout, shard_count: int) -> Section:
    blocks = [_read_block(source, layout, source.last_index() + 1) for _ in range(shard_count)]
    populated = source.words(source.integer(4, is_signed=False))
    count, row_count = ordinals.measure_bitmap(populated)
    for shard, block in enumerate(blocks):
        if (
            block.slot_count < len(range(shard, row_count, shard_count))
            or row_count > ORDINAL_LIMIT
        ):
            raise BlobError(f"ordinal {row_count - 1} is populated, but shard {shard} is too short")
    base = Segment.base(blocks, row_count, None if count == row_count else populated)
    return Section(layout.schema, base, count, shard_count)


def _read_layer(source: Source, layout: TypeLayout, shard_count: int) -> Section:
    removed, added, blocks = [], [], []
    for shard in range(shard_count):
        source.last_index()
        removed.append(ordinals.from_gaps(source.run(), shard, shard_count))
        added.append(ordinals.from_gaps(source.run(), shard, shard_count))
        blocks.append(_read_block(source, layout, ordinals.count(added[-1])))
    block = joined(layout, blocks)
    layer = Segment.layer(block, ordinals.concatenate(added), ordinals.concatenate(removed))
    return Section(layout.schema, layer, layer.row_count, shard_count)


def _read_block(source: Source, layout: TypeLayout, slot_count: int) -> Block:
    schema = layout.schema
    widths = [source.var() for _ in range(_width_count(schema))]
    if slot_count > ORDINAL_LIMIT or max(widths, default=0) > 64:
        raise BlobError(f"a shard claims {slot_count} rows of widths {widths}")
    runs: list[Buffer | None]
    if isinstance(schema, ObjectSchema):
        rows = source.words()
        runs = [source.run() for _ in schema.fields]
        for position, field in enumerate(schema.fields):
            if field.type not in (FieldType.STRING, FieldType.BYTES):
                runs[position] = None
    else:
        source.var()  # The total, which only tells Java how much to allocate.
        rows, runs = source.words(), [source.words()]
    block = Block(layout, widths, slot_count, rows, runs)
    check_block(block)
    return block


def _width_count(schema: Schema) -> int:
    if isinstance(schema, ObjectSchema):
        return len(schema.fields)
    return {ListSchema: 2, SetSchema: 3}.get(type(schema), 4)


def _narrowed(section: Section, schema: Schema) -> Section:
    """The base without the fields that `schema` lacks, packed anew to free their memory."""
    layout = TypeLayout(schema)
    base = flat_base(layout, [section.segment.seen_as(layout)])
    return replace(section, schema=schema, segment=base)
