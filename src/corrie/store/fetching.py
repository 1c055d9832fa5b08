"""Reading named blobs from a store, whole and checked."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import ExitStack

from corrie.engine.blobs.blob import Blob
from corrie.engine.blobs.envelope import Readable, Unwrapper, expects_checksum
from corrie.engine.blobs.header import Header
from corrie.engine.blobs.reading import blaming, read_blob, read_header
from corrie.errors import StoreError
from corrie.store import names
from corrie.store.lineage import Lineage, lineage_of
from corrie.store.names import BlobName
from corrie.store.protocols import BlobStore, Stream


def fetch_header(store: BlobStore, blob: BlobName) -> Header | None:
    """The front of any blob, or `None` if it is absent."""
    stream = store.open(str(blob))
    if stream is None:
        return None
    with stream:
        return read_header(stream, str(blob), blob.kind)


def check_checksum(store: BlobStore, blob: BlobName, stream: Readable) -> None:
    """Reads `stream`, which has that blob or optional part, without parsing its records."""
    name = f"{blob} in {store.url}"
    if blob.part is None:
        read_header(stream, name, blob.kind, checked=True)
        return
    # A part has no tags. Its blob is written after it, so that may not be there yet.
    header = fetch_header(store, blob.of_part(None))
    is_due = header is not None and expects_checksum(blob.kind, header)
    with blaming(name):
        Unwrapper(stream).finish(is_checksum_due=is_due)


def fetch_lineage(store: BlobStore, version: int) -> Lineage | None:
    header = fetch_header(store, names.header(version))
    return None if header is None else lineage_of(header, version)


def fetch_blob(store: BlobStore, blob: BlobName, parts: Iterable[str] = ()) -> Blob:
    with ExitStack() as stack:

        def opened(name: BlobName) -> Stream:
            stream = store.open(str(name))
            if stream is None:
                raise StoreError(f"{name} is missing from {store.url}")
            stack.enter_context(stream)
            return stream

        streams = {part: opened(blob.of_part(part)) for part in parts}
        return read_blob(opened(blob), blob.kind, str(blob), parts=streams)
