"""A version's way back to its snapshot, read from headers so that the store need not be listed.

`None` means that the headers cannot tell, as in a chain that Java wrote or that is damaged. The
caller then takes a listing.
"""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from corrie.errors import BlobError
from corrie.store.format import names, tags
from corrie.store.format.lineage import Lineage, Step, lineage_of
from corrie.store.format.names import BlobName
from corrie.store.protocols import BlobStore
from corrie.store.read.fetching import fetch_header


class Backlog(NamedTuple):
    """A snapshot, and the deltas that lead from it to a version."""

    snapshot: int
    snapshot_bytes: int
    steps: tuple[Step, ...]
    """Newest first."""


def stored_lineage(store: BlobStore, version: int) -> tuple[Lineage, Collection[str]] | None:
    """The lineage of a version, and the names of its optional parts."""
    with suppress(BlobError):
        header = fetch_header(store, names.header(version))
        if header is not None and (lineage := lineage_of(header, version)) is not None:
            return lineage, tags.parts_of(header.tags).keys()
    return None


def size_with_parts(store: BlobStore, blob: BlobName, parts: Collection[str]) -> int | None:
    size_bytes = store.size(str(blob))
    if size_bytes is None:
        return None
    return size_bytes + sum(store.size(str(blob.of_part(part))) or 0 for part in parts)


def find_backlog(store: BlobStore, lineage: Lineage, parts: Collection[str]) -> Backlog | None:
    """The backlog from the newest snapshot that is there. Its deltas are not looked for."""
    for base in (lineage.version, lineage.next_snapshot, lineage.snapshot):
        if base is not None and (size_bytes := size_with_parts(store, names.snapshot(base), parts)):
            steps = _steps_since(store, lineage, base)
            return None if steps is None else Backlog(base, size_bytes, steps)
    return None


def _steps_since(store: BlobStore, lineage: Lineage, base: int) -> tuple[Step, ...] | None:
    steps = list(lineage.steps)
    while steps and steps[-1].parent > base:
        found = stored_lineage(store, steps[-1].parent)
        if found is None or not found[0].steps:
            return None
        steps += found[0].steps
    since = tuple(step for step in steps if step.parent >= base)
    return since if (since[-1].parent if since else lineage.version) == base else None
