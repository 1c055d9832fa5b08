"""Blobs kept on this host, in front of a store.

A blob gets its name only once it is whole, so processes may share a folder and be killed at any
time. The cache is never needed: when its disk fails, blobs are read straight from the store.
"""

from __future__ import annotations

import logging
import os
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from corrie.engine.blobs.header import BlobKind
from corrie.runtime import env
from corrie.runtime.filelock import FileLock
from corrie.store.backends.directory import DirectoryStore
from corrie.store.format import names
from corrie.store.format.names import BlobName
from corrie.store.protocols import BlobStore, Stream
from corrie.store.read.fetching import copy_checked

log = logging.getLogger("corrie.consumer")

_PARTIAL = "partial"
_COPY_BYTES = 1 << 20


class BlobCache:
    """Reads like `remote`. It holds one chain, whose names never change their meaning."""

    def __init__(self, remote: BlobStore, folder: Path) -> None:
        self.folder = folder
        self.local = DirectoryStore(folder)
        self.hits: set[BlobName] = set()
        """What was read without asking the store, since the caller last cleared this."""
        self.was_lost = False
        """A blob that a restart may need has gone, or could not be kept."""
        self._remote = remote
        self._has_warned = False
        self._remove_abandoned_downloads()
        self.count, self.size_bytes = self._measure()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._remote, name)

    def open(self, name: str) -> Stream | None:
        blob = names.parse(name)
        # A header is a guide to what the store holds now, and a failed cycle's may be replaced.
        if blob is None or blob.kind is BlobKind.HEADER:
            return self._remote.open(name)
        with self.ignoring_disk_errors():
            if (stream := self.local.open(name)) is not None:
                self.hits.add(blob.of_part(None))
                return stream
            if not self._download(blob, partial(shutil.copyfileobj, length=_COPY_BYTES)):
                return None
            if (stream := self.local.open(name)) is not None:
                return stream
        return self._remote.open(name)

    def keep(self, blob: BlobName) -> bool:
        """Fetches a blob unless it is here; false if the store lacks it.

        Nobody is about to read it, so it is checked as it comes.
        """
        if self.local.size(str(blob)) is not None:
            return True
        return self._download(blob, partial(copy_checked, self._remote, blob))

    def evict(self, unwanted: Collection[BlobName]) -> None:
        """Removes these blobs, with their parts."""
        with self.ignoring_disk_errors():
            for blob in self.blobs():
                if blob.of_part(None) in unwanted:
                    self.local.delete(str(blob))
        self._remove_abandoned_downloads()
        self.count, self.size_bytes = self._measure()

    def blobs(self) -> list[BlobName]:
        with self.ignoring_disk_errors():
            return [blob for file in self.local.list(names.TOP) if (blob := names.parse(file.name))]
        return []

    @contextmanager
    def replacing(self, path: Path, *, durably: bool = False) -> Iterator[Any]:
        """A file that becomes `path` as the block ends. Its lock says that its writer lives."""
        partial_path = self.folder / _PARTIAL / env.random_bytes(8).hex()
        if not partial_path.parent.is_dir():
            partial_path.parent.mkdir(parents=True, exist_ok=True)
            self.was_lost = True
        lock = FileLock.take(str(partial_path))
        try:
            with partial_path.open("wb") as file:
                yield file
                if durably:
                    file.flush()
                    os.fsync(file.fileno())
            partial_path.replace(path)
        finally:
            partial_path.unlink(missing_ok=True)
            if lock is not None:
                lock.release()

    @contextmanager
    def ignoring_disk_errors(self) -> Iterator[None]:
        """The store's failures are `StoreError`s, so an `OSError` is the cache's own."""
        try:
            yield
        except OSError as error:
            if not self._has_warned:
                log.warning("cannot use the cache in %s: %s", self.folder, error)
            self._has_warned = self.was_lost = True

    def _download(self, blob: BlobName, copy: Callable[[Any, Any], None]) -> bool:
        stream = self._remote.open(str(blob))
        if stream is None:
            return False
        # A delta that a power cut tears is quick to fetch again, and not worth the wait.
        durably = blob.kind is BlobKind.SNAPSHOT
        with stream, self.replacing(self.folder / str(blob), durably=durably) as file:
            copy(stream, file)
            size_bytes = file.tell()
        self.count += 1
        self.size_bytes += size_bytes
        return True

    def _measure(self) -> tuple[int, int]:
        with suppress(OSError):
            sizes = [file.size_bytes for file in self.local.list(names.TOP)]
            return len(sizes), sum(sizes)
        return 0, 0

    def _remove_abandoned_downloads(self) -> None:
        """Removes the downloads of processes that died."""
        with suppress(OSError):
            for path in list((self.folder / _PARTIAL).iterdir()):
                if (lock := FileLock.take(str(path))) is not None:
                    path.unlink(missing_ok=True)
                    lock.release()
