"""`memory://name`: a store and announcer that lives as long as the process, for tests."""

from __future__ import annotations

import io
import os
import threading
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import BinaryIO

from corrie.runtime import env
from corrie.store.backends.announcer import Callback, Stop
from corrie.store.format.announcement import Announcement
from corrie.store.protocols import Entry, SmallFile, Stream

_by_url: dict[str, MemoryStore] = {}
_all: weakref.WeakSet[MemoryStore] = weakref.WeakSet()


class MemoryStore:
    """`MemoryStore()` is new and empty; all who open one `memory://` URL share one store."""

    def __init__(self, url: str | None = None) -> None:
        self.url = url or f"memory://{env.random_bytes(4).hex()}"
        self._files: dict[str, tuple[bytes, float]] = {}
        self._callbacks: dict[object, Callback] = {}
        self._mutex = threading.Lock()
        self._writer = threading.Lock()
        _all.add(self)

    def __repr__(self) -> str:
        return f"MemoryStore({self.url!r})"

    def open(self, name: str) -> Stream | None:
        file = self.read(name)
        return None if file is None else io.BytesIO(file.data)

    @contextmanager
    def create(self, name: str) -> Iterator[BinaryIO]:
        buffer = io.BytesIO()
        yield buffer
        with self._mutex:
            self._files[name] = buffer.getvalue(), env.time()

    def size(self, name: str) -> int | None:
        file = self.read(name)
        return None if file is None else len(file.data)

    def move(self, source: str, target: str) -> bool:
        with self._mutex:
            if source not in self._files:
                return False
            self._files[target] = self._files[source]
            del self._files[source]
            return True

    def delete(self, name: str) -> None:
        with self._mutex:
            self._files.pop(name, None)

    def list(self, folder: str) -> Iterator[Entry]:
        with self._mutex:
            files = self._files.copy()
        for name, (data, modified) in files.items():
            if name.startswith(folder) and "/" not in name[len(folder) :]:
                yield Entry(name, len(data), modified)

    def search(self, starts: Mapping[str, str]) -> tuple[str, ...]:
        with self._mutex:
            return tuple(self._files)

    def read(self, name: str) -> SmallFile | None:
        file = self._files.get(name)
        return None if file is None else SmallFile(file[0], token=None)

    def swap(self, name: str, data: bytes, expected: SmallFile | None) -> bool:
        with self._mutex:
            if self.read(name) != expected:
                return False
            self._files[name] = data, env.time()
            return True

    def sync(self, folder: str) -> None:
        """Nothing here survives a power cut."""

    def lock(self) -> _Lease | None:
        return _Lease(self._writer) if self._writer.acquire(blocking=False) else None

    def announce(self, announcement: Announcement) -> None:
        for callback in self._callbacks.copy().values():
            callback(announcement)

    def listen(self, callback: Callback) -> Stop:
        handle = object()
        self._callbacks[handle] = callback

        def stop() -> None:
            self._callbacks.pop(handle, None)

        return stop

    def close(self) -> None:
        """The files stay, for whoever opens the store next."""


def store_at(url: str) -> MemoryStore:
    return _by_url.setdefault(url, MemoryStore(url))


class _Lease:
    def __init__(self, held: threading.Lock) -> None:
        self._held = [held]

    def release(self) -> None:
        if self._held:
            self._held.pop().release()


def _reset_in_child() -> None:
    # The child has its own copy of each store, and none of the threads that held its locks.
    for store in _all:
        store._mutex, store._writer = threading.Lock(), threading.Lock()


os.register_at_fork(after_in_child=_reset_in_child)
