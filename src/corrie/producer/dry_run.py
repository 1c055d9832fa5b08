"""The writer of a dry run. It takes no lock and writes nothing, so it works beside a real one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import IO, TypeAlias

from corrie.store.format.head import Head, read_head
from corrie.store.format.names import BlobName
from corrie.store.protocols import BlobStore
from corrie.store.read.versions import newest_in_place
from corrie.store.write.writer import Writer


class DryRunWriter:
    is_settled = True

    def __init__(self, store: BlobStore) -> None:
        head = read_head(store)
        self.head = replace(head, version=newest_in_place(store, head))

    def resume(self) -> Head:
        return self.head

    def upload(self, blobs: Mapping[BlobName, IO[bytes]]) -> None:
        pass

    def commit(self, version: int, metadata: Mapping[str, str]) -> None:
        self.head = replace(self.head, version=version, metadata=metadata)

    def amend(self, metadata: Mapping[str, str]) -> None:
        self.head = replace(self.head, metadata={**self.head.metadata, **metadata})

    def announce(self) -> None:
        pass

    def discard(self) -> None:
        pass

    def add(self, blobs: Mapping[BlobName, IO[bytes]]) -> None:
        pass

    def release(self) -> None:
        pass

    def close(self) -> None:
        pass


AnyWriter: TypeAlias = Writer | DryRunWriter
