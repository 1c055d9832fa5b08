"""Reading named blobs from a store, whole and checked."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import ExitStack

from corrie.engine.blob import Blob
from corrie.engine.header import Header
from corrie.engine.merging import Merger
from corrie.engine.reading import read_blob, read_header
from corrie.engine.state import State
from corrie.errors import StoreError
from corrie.store import names
from corrie.store.lineage import Lineage, lineage_of
from corrie.store.listing import Listing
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


def fetch_state(store: BlobStore, listing: Listing, version: int) -> State:
    """All of a version, by the newest snapshot that leads to it. For those who have a listing."""

    def fetch(blob: BlobName) -> Blob:
        parts = [part for part in listing.parts if blob.of_part(part) in listing.blobs]
        return fetch_blob(store, blob, parts)

    base = listing.base_of(version)
    if base is None:
        raise StoreError(f"no snapshot and deltas in {store.url} lead to version {version}")
    state, merger = State.load(fetch(names.snapshot(base)), base), Merger(background=False)
    for newer in reversed([later for later in listing.ancestry(version) if later > base]):
        state = merger.settle(state.apply(fetch(names.delta(state.version, newer)), newer))
    return state
