"""A store and its announcer, with no more guarantees than `BlobStore` and `Announcer` ask for."""

import errno
import io
import math
from contextlib import contextmanager
from functools import partial

from corrie.store.backends.leases import take_lease
from corrie.store.protocols import Entry, SmallFile
from tests.simulator.faults import COMMIT, LEASE_SECONDS, READ, WRITE
from tests.simulator.scheduler import START_TIME

_COMMIT_POINTS = ("corrie/head", "announced.version")


class Store:
    """By the seed, it is like a directory or like an object store."""

    url = "simulated://store"

    def __init__(self, scheduler, faults, on_change):
        self._scheduler, self._faults, self._on_change = scheduler, faults, on_change
        self._is_directory = scheduler.random.random() < 0.25
        self._locker = None
        self.files = {}
        """The content of each, and when it was written."""
        self.most_files = math.inf
        """With so many it is full, and refuses even to replace one."""

    def open(self, name):
        file = self.read(name)
        return file and io.BytesIO(file.data)

    def read(self, name):
        file = self._faults.call(("read", name), partial(self.files.get, name), READ)
        return file and SmallFile(file[0], None)

    def size(self, name):
        file = self.read(name)
        return file and len(file.data)

    def list(self, folder):
        """A listing comes in two pages, and files may come and go between them."""
        split = self._scheduler.random.choice([*self.files, ""])

        def page(is_first):
            return [
                Entry(name, len(data), modified)
                for name, (data, modified) in sorted(self.files.items())
                if name.startswith(folder) and "/" not in name[len(folder) :]
                if (name < split) == is_first
            ]

        first = self._faults.call(("list", folder), partial(page, True), READ)
        return first + self._faults.call(("list on", folder), partial(page, False), READ)

    @contextmanager
    def create(self, name):
        yield (buffer := io.BytesIO())
        self._faults.call(("create", name), partial(self._put, name, buffer.getvalue()), WRITE)

    def swap(self, name, data, expected):
        def effect():
            is_as_expected = self.files.get(name, [None])[0] == (expected and expected.data)
            return is_as_expected and self._put(name, data)

        kind = COMMIT if name in _COMMIT_POINTS else WRITE
        return self._faults.call(("swap", name), effect, kind)

    def move(self, source, target):
        def copy():
            if source not in self.files:
                return False
            if not self._is_directory:
                return self._put(target, self.files[source][0])
            self.files[target] = self.files.pop(source)
            self._on_change(target)
            return True

        was_there = self._faults.call(("move", source, target), copy, WRITE)
        if was_there and not self._is_directory:
            self.delete(source)
        return was_there

    def delete(self, name):
        def effect():
            if self.files.pop(name, None):
                self._on_change(name)

        self._faults.call(("delete", name), effect, WRITE)

    def sync(self, folder):
        pass

    def lock(self):
        if not self._is_directory:
            return take_lease(self, seconds=LEASE_SECONDS)
        if self._locker is not None and self._locker.process.is_alive:
            return None
        self._locker = _FileLock(self._scheduler.process, self._unlock)
        return self._locker

    def close(self):
        pass

    def _unlock(self, lock):
        if self._locker is lock:
            self._locker = None

    def _put(self, name, data):
        if len(self.files) >= self.most_files:
            raise OSError(errno.ENOSPC, "no space left")
        self.files[name] = data, START_TIME + self._scheduler.now
        self._on_change(name)
        return True


class _FileLock:
    """It lasts until it is released or its process ends, however long that is paused."""

    def __init__(self, process, unlock):
        self.process, self.release = process, partial(unlock, self)


class Announcer:
    """While there are faults, each listener gets a message late, twice or not at all."""

    def __init__(self, scheduler, faults):
        self._scheduler, self._faults, self._callbacks = scheduler, faults, []

    def announce(self, announcement):
        random = self._scheduler.random
        self._faults.may_strike(("announce", announcement.version), ConnectionError)
        for callback in self._callbacks:
            for _ in range(random.choice([0, 1, 1, 1, 2]) if self._faults.are_on else 1):
                seconds = random.random() ** 8
                self._scheduler.call_later(seconds, partial(callback, announcement))

    def listen(self, callback):
        self._callbacks.append(callback)
        return partial(self._callbacks.remove, callback)

    def close(self):
        pass
