"""Hollow blobs on plain binary streams, with no store, announcement or thread.

A stream that is read needs only `readinto`, and one that is written only `write`; neither is
closed. Reading checks everything, and unpacks gzip and zstd.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from io import BytesIO
from types import MappingProxyType

from corrie.consumer.config import Names, load_filter_of
from corrie.engine.blobs import reading
from corrie.engine.blobs.envelope import Readable, Writable
from corrie.engine.blobs.header import BlobKind, Header, aliases_in, schema_tags, with_aliases
from corrie.engine.merging import merge_all
from corrie.engine.state import State
from corrie.engine.write import blob_writing
from corrie.engine.write.draft import Draft
from corrie.engine.write.write_state import WriteState
from corrie.errors import DataError, SchemaError, UsageError
from corrie.producer.settings import text_mapping
from corrie.runtime.arguments import checked_version
from corrie.schema.aliases import Aliases
from corrie.schema.binding import bind_input
from corrie.schema.classes import classes_in, shape_of
from corrie.schema.derive import schemas_of, shards_of
from corrie.schema.form_choice import choose_forms
from corrie.schema.order import reachable
from corrie.store.format.tags import NO_STATE_TAG, PARTS_TAG, VERSION_TAG, new_state_tag

__all__ = ["Header", "Writer", "apply_delta", "read_header", "read_snapshot", "write_snapshot"]

_NO_PARTS: Mapping[str, Readable] = MappingProxyType({})


def read_header(stream: Readable) -> Header:
    """The schemas and tags at the front of any blob. The checksum, at its end, is not reached."""
    return reading.read_header(stream, "the blob", BlobKind.SNAPSHOT)


def read_snapshot(
    stream: Readable,
    *,
    parts: Mapping[str, Readable] = _NO_PARTS,
    include: Names | None = None,
    exclude: Names | None = None,
) -> State:
    """The state's version is the one in the blob's tags, or 0."""
    selection = load_filter_of(include, exclude, None).selection
    blob = reading.read_blob(
        stream, BlobKind.SNAPSHOT, "the snapshot", parts=parts, selection=selection
    )
    return State.load(blob, _version_in(blob.header))


def apply_delta(
    state: State, stream: Readable, *, parts: Mapping[str, Readable] = _NO_PARTS
) -> State:
    """The state that a delta or a reverse delta leads to. `state` stays as it is."""
    blob = reading.read_blob(
        stream, BlobKind.DELTA, "the delta", parts=parts, selection=state.selection
    )
    return merge_all(state.apply(blob, _version_in(blob.header)))


def write_snapshot(state: State, stream: Writable, *, compression: str | None = None) -> None:
    """Writes any state as one blob. The deltas that apply to the state apply to the copy too."""
    tags = {name: value for name, value in state.tags.items() if name != PARTS_TAG}
    tags = with_aliases(tags, Aliases()) | schema_tags(state.schemas, aliases_in(state.tags))
    tags[VERSION_TAG] = str(state.version)
    header = Header(NO_STATE_TAG, state.state_tag, state.schemas, tags)
    output = blob_writing.BlobOutput(stream, compression=compression)
    blob_writing.write_snapshot(output, header, state, state.shard_counts)


class Writer:
    """Turns each full set of records into the next state, and the deltas to it and back.

    `types` are the root classes. `prior` is a state with the same schemas to go on from; without
    one, versions count from 1. One thread uses a writer at a time.
    """

    def __init__(self, *types: type, prior: State | None = None) -> None:
        if not types:
            raise UsageError("a Writer needs the classes of its root types")
        self._shapes = {cls: shape_of(cls) for cls in types}
        self._roots = [shape.name for shape in self._shapes.values()]
        self._schemas = schemas_of(self._shapes.values())
        if prior is not None and dict(prior.schemas) != self._schemas:
            self._adopt_forms_of(prior)
        self._schema_tags = schema_tags(self._schemas, aliases_in(prior.tags if prior else {}))
        self._state = prior
        shards = shards_of(self._shapes.values())
        self._write_state = WriteState(self._schemas, self._roots, prior, shards=shards)

    def write(
        self,
        records: Iterable[object],
        *,
        snapshot: Writable | None = None,
        delta: Writable | None = None,
        reverse_delta: Writable | None = None,
        version: int | None = None,
        tags: Mapping[str, str] = MappingProxyType({}),
        compression: str | None = None,
    ) -> State:
        """Writes the blobs that are given a stream. An error leaves the writer unchanged."""
        prior = self._state
        if prior is None and (delta is not None or reverse_delta is not None):
            raise UsageError("the first state has no deltas; write its snapshot")
        header = self._header(prior, version, tags)
        draft = Draft(self._write_state, prior, is_strict=True)
        try:
            for record in records:
                if record.__class__ not in self._shapes:
                    raise DataError(f"{record!r:.60} is none of {', '.join(self._roots)}")
                draft.add(self._shapes[record.__class__], (record,))
            change, staged = draft.finish(self._roots), BytesIO()
            # As in a producer, the next state is what a reader makes of the bytes.
            if prior is None:
                blob_writing.write_snapshot(
                    blob_writing.BlobOutput(staged), header, change, self._write_state.shards
                )
                state = read_snapshot(BytesIO(staged.getvalue()))
            else:
                blob_writing.write_delta(blob_writing.BlobOutput(staged), header, change)
                state = apply_delta(prior, BytesIO(staged.getvalue()))
            if delta is not None:
                blob_writing.write_delta(
                    blob_writing.BlobOutput(delta, {}, compression), header, change
                )
            if reverse_delta is not None and prior is not None:
                back = Header(state.state_tag, prior.state_tag, self._schemas, prior.tags)
                output = blob_writing.BlobOutput(reverse_delta, {}, compression)
                blob_writing.write_reverse_delta(output, back, change)
            if snapshot is not None:
                write_snapshot(state, snapshot, compression=compression)
        except BaseException:
            draft.abort()
            raise
        draft.commit()
        self._state = state
        return state

    def _adopt_forms_of(self, prior: State) -> None:
        """One class stands for several forms of a field; see `schema.widening`."""
        chosen, deferred = choose_forms(prior.schemas, self._schemas, self._roots)
        merged = {**prior.schemas, **chosen}
        self._schemas = {name: merged[name] for name in sorted(reachable(merged, self._roots))}
        if deferred or self._schemas != dict(prior.schemas):
            raise SchemaError("`prior` has other schemas than the classes; start without it")
        classes = classes_in(self._shapes.values())
        self._shapes = {
            cls: bind_input(self._schemas, shape.name, classes)
            for cls, shape in self._shapes.items()
        }

    def _header(self, prior: State | None, version: int | None, tags: Mapping[str, str]) -> Header:
        if version is None:
            version = 1 if prior is None else prior.version + 1
        tags, version = text_mapping(tags, "tags"), checked_version(version)
        own = {VERSION_TAG: str(version), **self._schema_tags}
        origin_tag = NO_STATE_TAG if prior is None else prior.state_tag
        return Header(origin_tag, new_state_tag(), self._schemas, {**tags, **own})


def _version_in(header: Header) -> int:
    text = header.tags.get(VERSION_TAG, "")
    return int(text) if text.isdecimal() else 0
