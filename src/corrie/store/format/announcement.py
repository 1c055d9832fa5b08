"""`announced.version`: the version that consumers should hold.

The first line is the bare number, which is all that Java reads or writes. corrie's second line
orders announcements, so that a pin, which goes back on purpose, can be told from a stale copy.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from corrie.store.errors import MalformedError
from corrie.store.format import documents, names
from corrie.store.protocols import BlobStore


@dataclass(frozen=True)
class Announcement:
    version: int
    chain: str | None = None
    """The chain's random id, new when a store is published afresh. `None` if Java announced."""
    counter: int = 0
    """Rises within a chain with each commit, pin, unpin and change of metadata."""
    newest: int | None = None
    """The newest committed version, given only while consumers are pinned to `version`."""
    metadata: Mapping[str, str] = field(default_factory=dict, hash=False)

    @property
    def pinned(self) -> bool:
        return self.newest is not None

    def is_older_than(self, other: Announcement) -> bool:
        """Whether this is certainly older. Java's announcements have no counter, so never are."""
        return self.chain is not None and self.chain == other.chain and self.counter < other.counter

    def encode(self) -> bytes:
        if self.chain is None:
            return f"{self.version}\n".encode()
        stamp = documents.encode(
            {
                "version": self.version,
                "chain": self.chain,
                "counter": self.counter,
                "newest": self.newest,
                "metadata": dict(self.metadata),
            }
        )
        return f"{self.version}\n{stamp}\n".encode()

    @classmethod
    def decode(cls, data: bytes, source: str = names.ANNOUNCEMENT) -> Announcement:
        number, _, stamp = data.partition(b"\n")
        if not re.fullmatch(rb"\d{1,19}", number.strip()):
            raise MalformedError(
                f"{source} starts with {number[:40]!r}, which is not a version; "
                "start the producer, or run `corrie unpin`, to write it again"
            )
        version = int(number)
        try:
            fields = documents.decode(stamp)
            if fields.get("version") != version:
                # The first line was edited by hand, which is how Hollow's users pin.
                return cls(version)
            return cls(
                version,
                documents.required(fields, "chain", str),
                documents.required(fields, "counter", int),
                documents.optional(fields, "newest", int),
                documents.optional(fields, "metadata", dict) or {},
            )
        except ValueError:
            return cls(version)


def read_announcement(store: BlobStore) -> Announcement | None:
    """Costs one small read. Returns `None` if nothing has been published."""
    file = store.read(names.ANNOUNCEMENT)
    if file is None:
        return None
    return Announcement.decode(file.data, f"{names.ANNOUNCEMENT} in {store.url}")
