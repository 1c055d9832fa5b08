"""Reading named blobs from a store, whole and checked."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import ExitStack

from corrie.engine.blobs.blob import Blob
from corrie.engine.blobs.header import Header
from corrie.engine.blobs.reading import read_blob, read_header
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
