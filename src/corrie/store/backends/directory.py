"""A store in a directory, which Java's filesystem retriever and watcher can follow.

Every file is written under `corrie/tmp/`, flushed to the disk and then renamed, so it is never seen
torn, even after a power cut; `sync` makes the renames durable. Reading creates nothing.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO

from corrie.runtime import env
from corrie.runtime.filelock import FileLock
from corrie.store.backends.batching import BatchingStore
from corrie.store.format import names
from corrie.store.protocols import Entry, SmallFile, Stream

_TEMPORARY = "corrie/tmp/"
_WRITER_LOCK = "corrie/writer.lock"
_SWAP_LOCK = "corrie/swap.lock"
_SWAP_TEMPORARY = "corrie/swap.tmp"
_SWAP_TIMEOUT_SECONDS = 30


class DirectoryStore:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.url = os.path.abspath(path)

    def __repr__(self) -> str:
        return f"DirectoryStore({self.url!r})"

    def open(self, name: str) -> Stream | None:
        try:
            return open(self._path(name), "rb", buffering=0)
        except FileNotFoundError:
            return None

    @contextmanager
    def create(self, name: str) -> Iterator[BinaryIO]:
        self._make_folder_for(name)
        with self._replacing(name, _TEMPORARY + env.random_bytes(8).hex()) as file:
            yield file

    def size(self, name: str) -> int | None:
        try:
            return os.stat(self._path(name)).st_size
        except FileNotFoundError:
            return None

    def move(self, source: str, target: str) -> bool:
        self._make_folder_for(target)
        try:
            os.replace(self._path(source), self._path(target))
        except FileNotFoundError:
            return False
        return True

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self._path(name))

    def list(self, folder: str) -> Iterator[Entry]:
        with suppress(FileNotFoundError), os.scandir(self._path(folder)) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    if entry.is_file():
                        stat = entry.stat()
                        yield Entry(folder + entry.name, stat.st_size, stat.st_mtime)

    def search(self, starts: Mapping[str, str]) -> Iterator[str]:
        """Returns every name, which is far faster than a listing with sizes and times."""
        with os.scandir(self.url) as entries:
            yield from (entry.name for entry in entries)

    def read(self, name: str) -> SmallFile | None:
        try:
            with open(self._path(name), "rb", buffering=0) as file:
                return SmallFile(file.readall(), token=None)
        except FileNotFoundError:
            return None

    def swap(self, name: str, data: bytes, expected: SmallFile | None) -> bool:
        self._make_folder_for(name)
        lock = self._wait_for_swap_lock()
        try:
            if self.read(name) != expected:
                return False
            with self._replacing(name, _SWAP_TEMPORARY) as file:
                file.write(data)
                file.flush()
                if expected is not None:
                    _date_after(file.fileno(), os.stat(self._path(name)).st_mtime_ns)
            return True
        finally:
            lock.release()

    def sync(self, folder: str) -> None:
        with suppress(FileNotFoundError):
            _sync_directory(self._path(folder))

    def lock(self) -> FileLock | None:
        self._make_folder_for(_WRITER_LOCK)
        lock = FileLock.take(self._path(_WRITER_LOCK))
        if lock is not None:
            # Only the lock's holder writes blobs, so these were left by a writer that was killed.
            with suppress(OSError):
                for entry in self.list(_TEMPORARY):
                    self.delete(entry.name)
        return lock

    def close(self) -> None:
        """Nothing stays open between calls."""

    def _path(self, name: str) -> str:
        return f"{self.url}/{name}"

    def _make_folder_for(self, name: str) -> None:
        _make_directory(os.path.dirname(self._path(name)))

    @contextmanager
    def _replacing(self, name: str, temporary: str) -> Iterator[BinaryIO]:
        self._make_folder_for(temporary)
        try:
            with open(self._path(temporary), "wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(self._path(temporary), self._path(name))
        except BaseException:
            with suppress(OSError):
                self.delete(temporary)
            raise

    def _wait_for_swap_lock(self) -> FileLock:
        self._make_folder_for(names.PRIVATE)
        deadline = env.monotonic() + _SWAP_TIMEOUT_SECONDS
        while (lock := FileLock.take(self._path(_SWAP_LOCK))) is None:
            if env.monotonic() > deadline:
                raise TimeoutError(f"a stopped process holds {_SWAP_LOCK}; resume or end it")
            env.sleep(0.001)
        return lock


class BatchingDirectoryStore(DirectoryStore, BatchingStore):
    """What a path opens. It stands apart so that a batch cannot bypass a user's subclass."""

    def create_all(self, contents: Mapping[str, bytes]) -> None:
        """All the files are on their way to the disk before the first is waited for."""
        with ExitStack() as stack:
            files = [stack.enter_context(self.create(name)) for name in contents]
            for file, content in zip(files, contents.values(), strict=True):
                file.write(content)
                file.flush()
            for file in files:
                _start_writeback(file.fileno())

    def move_all(self, targets: Mapping[str, str]) -> Sequence[str]:
        return [source for source, target in targets.items() if not self.move(source, target)]


def _start_writeback(descriptor: int) -> None:
    """Linux takes this advice as a cue to write the file's pages, and does not wait for them."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)


def _date_after(descriptor: int, earlier_ns: int) -> None:
    """Java rereads the announcement only if its time has risen, by a millisecond on older JVMs."""
    # The longer steps are for file systems that round times to whole seconds, or to two.
    for step_ns in (10**6, 10**9, 2 * 10**9):
        if os.fstat(descriptor).st_mtime_ns // 10**6 > earlier_ns // 10**6:
            return
        os.utime(descriptor, ns=(earlier_ns + step_ns,) * 2)


def _make_directory(path: str) -> None:
    """Like `os.makedirs`, but durable."""
    if not os.path.isdir(path):
        parent = os.path.dirname(path)
        _make_directory(parent)
        try:
            os.mkdir(path)
        except FileExistsError:
            if not os.path.isdir(path):
                raise NotADirectoryError(f"{path} is a file, not a directory") from None
        _sync_directory(parent)


def _sync_directory(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
