"""The wrapper through which corrie calls every store, so that each back end can stay small.

Whatever a back end or its streams raise becomes a `StoreError` that names the store and the file.
A forked child makes a new back end, and leaves the parent's connections untouched.
"""

from __future__ import annotations

import io
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import IO, Any, BinaryIO, cast

from corrie.errors import StoreError
from corrie.runtime.masking import cause_of, masked, unless_secret
from corrie.store.backends.batching import BATCH_BYTES, BatchingStore
from corrie.store.format import names
from corrie.store.protocols import BlobStore, Entry, Lease, SmallFile, Stream

_COPY_BYTES = 1 << 20


class StoreHandle:
    def __init__(self, connect: Callable[[], BlobStore], *, owned: bool) -> None:
        """`close` closes the back end only if it is `owned`; a user's object is theirs to close."""
        self._connect = connect
        self._owned = owned
        # In a forked child the parent's back end stays referenced, since collecting it might close
        # a socket that they share.
        self._by_pid = {os.getpid(): connect()}
        self.url = masked(self.backend.url)

    @property
    def backend(self) -> BlobStore:
        pid = os.getpid()
        if pid not in self._by_pid:
            self._by_pid.setdefault(pid, self._connect())
        return self._by_pid[pid]

    def __repr__(self) -> str:
        return f"<store {self.url}>"

    def __enter__(self) -> StoreHandle:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def open(self, name: str) -> Stream | None:
        error_context = _ErrorContext("read", name, self.url)
        with error_context:
            stream = self.backend.open(name)
        return None if stream is None else _Reader(stream, error_context)

    @contextmanager
    def create(self, name: str) -> Iterator[BinaryIO]:
        error_context = _ErrorContext("write", name, self.url)
        with ExitStack() as stack:
            with error_context:
                stream = stack.enter_context(self.backend.create(name))
            # An error of the caller's own passes through as it is.
            yield cast(BinaryIO, _Writer(stream, error_context))
            with error_context:
                stack.close()

    def create_all(self, files: Mapping[str, IO[bytes]]) -> None:
        """Copies each local file, whole, to the blob of that name."""
        size_bytes = sum(file.seek(0, io.SEEK_END) for file in files.values())
        for file in files.values():
            file.seek(0)
        if isinstance(backend := self.backend, BatchingStore) and size_bytes <= BATCH_BYTES:
            with _ErrorContext("write", ", ".join(files), self.url):
                backend.create_all({name: file.read() for name, file in files.items()})
            return
        for name, file in files.items():
            with self.create(name) as stream:
                while chunk := file.read(_COPY_BYTES):
                    stream.write(chunk)

    def size(self, name: str) -> int | None:
        with _ErrorContext("look for", name, self.url):
            return self.backend.size(name)

    def move(self, source: str, target: str) -> bool:
        with _ErrorContext("write", target, self.url):
            return self.backend.move(source, target)

    def move_all(self, targets: Mapping[str, str]) -> Sequence[str]:
        """Moves each source to its target, in order. Returns the sources that were not there."""
        if isinstance(backend := self.backend, BatchingStore):
            with _ErrorContext("write", ", ".join(targets.values()), self.url):
                return backend.move_all(targets)
        return [source for source, target in targets.items() if not self.move(source, target)]

    def delete(self, name: str) -> None:
        with _ErrorContext("delete", name, self.url):
            self.backend.delete(name)

    def list(self, folder: str) -> tuple[Entry, ...]:
        with _ErrorContext("list", folder or "the blobs", self.url):
            return tuple(self.backend.list(folder))

    def search(self, starts: Mapping[str, str]) -> tuple[str, ...]:
        """Falls back on a listing for a back end that cannot search."""
        prefixes = tuple(starts)
        with _ErrorContext("list", "the blobs", self.url):
            search = getattr(self.backend, "search", None)
            found = search(starts) if search else (it.name for it in self.backend.list(names.TOP))
            return tuple(name for name in found if name.startswith(prefixes))

    def read(self, name: str) -> SmallFile | None:
        with _ErrorContext("read", name, self.url):
            return self.backend.read(name)

    def swap(self, name: str, data: bytes, expected: SmallFile | None) -> bool:
        with _ErrorContext("write", name, self.url):
            return self.backend.swap(name, data, expected)

    def sync(self, folder: str) -> None:
        with _ErrorContext("sync", folder or "the blobs", self.url):
            self.backend.sync(folder)

    def lock(self) -> Lease | None:
        with _ErrorContext("take", "the writer's lease", self.url):
            return self.backend.lock()

    def close(self) -> None:
        if self._owned and os.getpid() in self._by_pid:
            with _ErrorContext("close", "the connection", self.url):
                self.backend.close()


class _ErrorContext:
    def __init__(self, verb: str, name: str, url: str) -> None:
        self._action = verb, name, url

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Exception) and not isinstance(error, StoreError):
            verb, name, url = self._action
            message = f"cannot {verb} {name} in {url}: {cause_of(error)}"
            raise StoreError(message) from unless_secret(error)


class _Reader(io.RawIOBase):
    def __init__(self, stream: Any, error_context: _ErrorContext) -> None:
        self._stream = stream
        self._error_context = error_context

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with self._error_context:
            return cast(int, self._stream.readinto(buffer))

    def close(self) -> None:
        if not self.closed:
            super().close()
            with self._error_context:
                self._stream.close()


class _Writer(io.RawIOBase):
    def __init__(self, stream: BinaryIO, error_context: _ErrorContext) -> None:
        self._stream = stream
        self._error_context = error_context
        self._written_bytes = 0

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        size_bytes = memoryview(data).nbytes
        with self._error_context:
            self._stream.write(data)
        self._written_bytes += size_bytes
        return size_bytes

    def tell(self) -> int:
        return self._written_bytes
