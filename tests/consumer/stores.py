"""A dataset, and a store that counts its calls and fails on demand."""

import threading
import time
from dataclasses import dataclass

import corrie
from corrie.store import MemoryStore


@corrie.record(key="id")
@dataclass(frozen=True)
class Item:
    id: int
    label: str
    count: int = 0


def items(size, edition=0):
    return [Item(n, f"item {n} of edition {edition}") for n in range(size)]


def put(producer, *records):
    with producer.update() as update:
        update.put_all(records)
    return update.version


def bump(producer, times):
    """Publishes that many small versions, and returns them."""
    start = producer.state[Item][0].count
    return [put(producer, Item(0, "bumped", start + n + 1)) for n in range(times)]


def counting():
    """A minter that gives every chain the same versions."""
    numbers = iter(range(100, 1000))
    return lambda *_: next(numbers)


def content(state):
    return {key: corrie.to_dict(record) for key, record in state["Item"].items()}


def eventually(test, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := test()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.002)
    return result


def overwrite(store, name, data):
    with store.create(name) as stream:
        stream.write(data)


def damage(store, name):
    data = bytearray(store.read(name).data)
    data[-20] ^= 1
    overwrite(store, name, data)


def wipe(store):
    for folder in ("", "corrie/"):
        for entry in store.list(folder):
            store.delete(entry.name)


class Link:
    """A consumer's way to a store. It does not push, and it can go down, hang or refuse to list."""

    def __init__(self, store=None):
        self.store = store or MemoryStore()
        self.url = self.store.url
        self.calls = []
        self.is_down = False
        self.may_list = True
        self.answering = threading.Event()
        self.answering.set()
        self.before_open = lambda name: None

    def opened(self):
        """The snapshots and deltas that were found, once each."""
        names = (name for call, name, found in self.calls if call == "open" and found)
        return [name for name in dict.fromkeys(names) if not name.startswith("header")]

    def _call(self, call, name):
        self.answering.wait()
        result = None
        try:
            if self.is_down:
                raise ConnectionError("the link is down")
            result = getattr(self.store, call)(name)
            return result
        finally:
            self.calls.append((call, name, result is not None))

    def open(self, name):
        self.before_open(name)
        return self._call("open", name)

    def read(self, name):
        return self._call("read", name)

    def size(self, name):
        return self._call("size", name)

    def list(self, folder):
        if not self.may_list:
            raise PermissionError("listing is denied")
        return self._call("list", folder)

    def close(self):
        pass

    def _refuse(self, *arguments):
        raise AssertionError("a consumer writes nothing")

    create = move = delete = swap = sync = lock = _refuse
