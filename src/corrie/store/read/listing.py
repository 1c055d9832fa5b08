"""The chain as one listing shows it. Consumers need this only for chains that Java wrote.

A failed Java cycle leaves orphans: blobs of a version that was never announced. Walking back from
a version that was announced meets none, since each version has one parent.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

from corrie.engine.blobs.header import BlobKind
from corrie.errors import StoreError
from corrie.store.format import names
from corrie.store.format.names import BlobName
from corrie.store.protocols import BlobStore, Entry

Pace: TypeAlias = Callable[[Iterable[Any]], Iterator[Any]]
"""Wraps each long loop. It yields the same items, and may sleep between them."""


class Listing:
    def __init__(self, store: BlobStore, pace: Pace = iter) -> None:
        self.blobs: dict[BlobName, Entry] = {}
        self.parents: dict[int, int] = {}
        self.parts: set[str] = set()
        self._sizes: dict[BlobName, int] = {}
        versions: set[int] = set()
        entries = tuple(store.list(names.TOP))
        for entry in pace(entries):
            blob = names.parse(entry.name)
            if blob is None:
                continue
            self.blobs[blob] = entry
            whole = blob.of_part(None)
            self._sizes[whole] = self._sizes.get(whole, 0) + entry.size_bytes
            if blob.part is not None:
                self.parts.add(blob.part)
            elif blob.origin is not None and blob.origin != blob.version:
                self.parents[max(blob.versions)] = min(blob.versions)
            if blob.part is None and blob.kind is not BlobKind.HEADER:
                versions.update(blob.versions)
        if not versions and any(entry.name == names.EXAMPLE_INDEX for entry in entries):
            raise StoreError(
                f"{store.url} has the layout of Hollow's example S3Publisher, with names such as "
                "snapshot/HASH-VERSION, which corrie does not read. Have the Java producer also "
                "publish snapshot-VERSION, delta-FROM-TO and reversedelta-FROM-TO in one folder"
            )
        self.versions = sorted(versions)
        """Every version that a snapshot or a delta mentions, orphans included."""

    def size_bytes(self, blob: BlobName) -> int | None:
        """The size of a blob with its optional parts."""
        return self._sizes[blob] if blob in self.blobs else None

    def ancestry(self, version: int) -> list[int]:
        """`version`, its parent and so on, as far back as the chain is unbroken."""
        line = [version]
        while line[-1] in self.parents:
            line.append(self.parents[line[-1]])
        return line

    def history(self, newest: int) -> list[int]:
        """Like `ancestry`, but after a break it continues from the next older version."""
        line = self.ancestry(newest)
        while older := bisect_left(self.versions, line[-1]):
            line += self.ancestry(self.versions[older - 1])
        return line

    def base_of(self, version: int) -> int | None:
        """The newest snapshot from which deltas lead to `version`."""
        while names.snapshot(version) not in self.blobs:
            parent = self.parents.get(version)
            if parent is None or names.delta(parent, version) not in self.blobs:
                return None
            version = parent
        return version

    def orphans(self, newest: int) -> list[BlobName]:
        """The blobs of versions that do not lead to `newest`, which would mislead Java."""
        line = self.ancestry(newest)
        known = set(line)
        return [
            blob
            for blob in self.blobs
            if max(blob.versions) > line[-1] and max(blob.versions) not in known
        ]
