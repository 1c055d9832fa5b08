"""A store that fails on cue, and that forgets what was not synced when the power is cut."""

import errno
import io
from contextlib import contextmanager

from corrie.store import MemoryStore

WRITES = {"create", "move", "delete", "swap"}


def folder_of(name):
    return name[: name.rfind("/") + 1]


class FaultyStore:
    """Passes each call to `disk` through `around(method, name, call)`."""

    url = "faulty://store"

    def __init__(self):
        self.disk = MemoryStore(self.url)
        self.heal()
        self._durable = {}
        self._unsynced = []

    def heal(self):
        self.around = lambda method, name, call: call()

    def cut_power(self, survives):
        """Each unsynced change is kept or lost by itself, as `survives()` says."""
        for _, effect in self._unsynced:
            if survives():
                self._durable.update(effect)
        self._unsynced.clear()
        for name in self.files():
            self.disk.delete(name)
        for name, data in self._durable.items():
            if data is not None:
                self.disk.swap(name, data, None)

    def files(self):
        entries = [it for at in ("", "corrie/", "corrie/staged/") for it in self.disk.list(at)]
        return {entry.name: self.disk.read(entry.name).data for entry in entries}

    def open(self, name):
        return self.around("open", name, lambda: self.disk.open(name))

    def size(self, name):
        return self.around("size", name, lambda: self.disk.size(name))

    def read(self, name):
        return self.around("read", name, lambda: self.disk.read(name))

    def list(self, folder):
        return self.around("list", folder, lambda: tuple(self.disk.list(folder)))

    @contextmanager
    def create(self, name):
        def write():
            with self.disk.create(name) as stream:
                stream.write(buffer.getvalue())
            return True

        yield (buffer := io.BytesIO())
        self._change("create", write, name)

    def move(self, source, target):
        return self._change("move", lambda: self.disk.move(source, target), target, source)

    def delete(self, name):
        self._change("delete", lambda: self.disk.delete(name) or True, name)

    def swap(self, name, data, expected):
        return self._change("swap", lambda: self.disk.swap(name, data, expected), name)

    def sync(self, folder):
        def flush():
            for entry in [entry for entry in self._unsynced if entry[0] == folder]:
                self._durable.update(entry[1])
                self._unsynced.remove(entry)

        self.around("sync", folder, flush)

    def lock(self):
        """A lease that has always just run out, so that only the head keeps writers apart."""
        return self.around("lock", "", lambda: self)

    def release(self):
        pass

    def close(self):
        pass

    def _change(self, method, call, *names):
        def noted():
            if done := call():
                files = {name: self.disk.read(name) for name in names}
                effect = {name: file and file.data for name, file in files.items()}
                self._unsynced.append((folder_of(names[0]), effect))
            return done

        return self.around(method, names[0], noted)


class Fault:
    """An `around` that strikes at the call numbered `at`, and counts the calls."""

    KINDS = (
        "error",
        "done but reported failed",
        "done, and then an outage",
        "done twice",
        "arrives late",
        "full disk",
        "interrupt",
        "power cut",
    )

    def __init__(self, kind, at):
        self.kind, self.at = kind, at
        self.calls = 0
        self.late = []

    def __call__(self, method, name, call):
        number, self.calls = self.calls, self.calls + 1
        if number < self.at:
            return call()
        if self.kind == "full disk" and method in ("create", "swap"):
            raise OSError(errno.ENOSPC, "No space left on device")
        if number > self.at and self.kind in ("power cut", "done, and then an outage"):
            raise ConnectionError("the store is gone")
        if number > self.at or self.kind == "full disk":
            return call()
        if self.kind.startswith("done") or self.kind == "interrupt":
            call()
        if self.kind == "done twice":
            return call()
        if self.kind == "arrives late" and method in WRITES:
            self.late.append(call)
        raise KeyboardInterrupt if self.kind == "interrupt" else TimeoutError("no answer")
