"""Reading named blobs from a store, whole and checked."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import ExitStack

from corrie.engine.blobs.blob import Blob
from corrie.engine.blobs.envelope import Writable
from corrie.engine.blobs.header import Header
from corrie.engine.blobs.reading import check_blob, check_part, read_blob, read_header
from corrie.errors import StoreError
from corrie.store.errors import VanishedError
from corrie.store.format import names
from corrie.store.format.lineage import Lineage, lineage_of
from corrie.store.format.names import BlobName
from corrie.store.protocols import BlobStore, Stream
from corrie.store.read.streams import Tee


def fetch_header(store: BlobStore, blob: BlobName) -> Header | None:
    """The front of any blob, or `None` if it is absent."""
    stream = store.open(str(blob))
    if stream is None:
        return None
    with stream:
        return read_header(stream, str(blob), blob.kind)


def copy_checked(
    store: BlobStore, blob: BlobName, stream: Stream, copy: Writable, header: Header | None = None
) -> None:
    """`stream` has that blob or optional part. If it is damaged, this raises as it copies.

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
