"""Reading named blobs and their headers from a store."""

from __future__ import annotations

import io
from collections.abc import Callable, Collection, Iterable
from contextlib import ExitStack, suppress
from typing import Any

from corrie.engine.blobs.blob import Blob
from corrie.engine.blobs.envelope import Writable
from corrie.engine.blobs.header import Header
from corrie.engine.blobs.reading import check_blob, check_part, read_blob, read_header
from corrie.errors import BlobError
from corrie.store.errors import VanishedError
from corrie.store.format import names
from corrie.store.format.lineage import Lineage, lineage_of
from corrie.store.format.names import BlobName
from corrie.store.protocols import BlobStore, Stream


def fetch_header(store: BlobStore, blob: BlobName) -> Header | None:
    """The header at the start of any blob, or `None` if the blob is absent."""
    stream = store.open(str(blob))
    if stream is None:
        return None
    with stream:
        return read_header(stream, str(blob), blob.kind)


def fetch_lineage(store: BlobStore, version: int) -> Lineage | None:
    header = fetch_header(store, names.header(version))
    return None if header is None else lineage_of(header, version)


def any_header(store: BlobStore, version: int, parent: int | None) -> Header:
    """The first readable header among a version's blobs, or else an empty one.

    One damaged blob must not make the whole log unreadable; `verify` reports it.
    """
    blobs = [names.header(version), names.snapshot(version)]
    if parent is not None:
        blobs.append(names.delta(parent, version))
    for blob in blobs:
        with suppress(BlobError):
            if (header := fetch_header(store, blob)) is not None:
                return header
    return Header(0, 0, {}, {})


def size_with_parts(store: BlobStore, blob: BlobName, parts: Collection[str]) -> int | None:
    size_bytes = store.size(str(blob))
    if size_bytes is None:
        return None
    return size_bytes + sum(store.size(str(blob.of_part(part))) or 0 for part in parts)


def copy_checked(
    store: BlobStore, blob: BlobName, stream: Stream, copy: Writable, header: Header | None = None
) -> None:
    """Copies a blob or an optional part from `stream`, and raises if it is damaged.

    A part is checked against its blob's `header`, which is fetched unless it is given.
    """
    name, tee = f"{blob} in {store.url}", Tee(stream, copy.write)
    if blob.part is None:
        check_blob(tee, blob.kind, name)
    elif header := header or fetch_header(store, blob.of_part(None)):
        check_part(tee, blob.kind, name, blob.part, header)
    else:
        raise VanishedError.of(str(blob.of_part(None)), store.url)
    tee.readall()


def fetch_blob(store: BlobStore, blob: BlobName, parts: Iterable[str] = ()) -> Blob:
    with ExitStack() as stack:

        def opened(name: BlobName) -> Stream:
            stream = store.open(str(name))
            if stream is None:
                raise VanishedError.of(str(name), store.url)
            stack.enter_context(stream)
            return stream

        streams = {part: opened(blob.of_part(part)) for part in parts}
        return read_blob(opened(blob), blob.kind, str(blob), parts=streams)


class Tee(io.RawIOBase):
    """Passes whatever is read to `copy` too, which saves a second download."""

    def __init__(self, stream: Stream, copy: Callable[[Any], object]) -> None:
        self._stream = stream
        self._copy = copy

    def readinto(self, buffer: Any) -> int:
        count = self._stream.readinto(buffer) or 0
        with memoryview(buffer) as view, view[:count] as filled:
            self._copy(filled)
        return count


class Rewindable(io.RawIOBase):
    """Keeps what is read, so that it can go back to the start once without a second download."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._front = io.BytesIO()
        self._now: Stream = Tee(stream, self._front.write)

    def rewind(self) -> None:
        self._front.seek(0)
        self._now = self._stream

    def readinto(self, buffer: Any) -> int:
        return self._front.readinto(buffer) or self._now.readinto(buffer) or 0
