"""Being told by the kernel when a file is replaced. Only Linux's inotify is used.

This is a way to hear sooner, and callers must still poll: other systems have no inotify, a user's
instances and watches can run out, and a network file system does not report other hosts' writes.

A process has one instance, as a user gets only 128, and one thread while anything is watched.
"""

from __future__ import annotations

import logging
import os
import select
import struct
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress

from corrie.runtime import env

log = logging.getLogger("corrie")

_IN_MOVED_TO, _IN_Q_OVERFLOW = 0x80, 0x4000
_EVENT = struct.Struct("iIII")
_NO_WATCH = -1
_RENEW_SECONDS = 1.0


class Watch:
    """Calls `callback`, from another thread, whenever a file is renamed to `path`.

    The folder may be made, or made again, later. `close` is safe in a finalizer.
    """

    def __init__(self, path: str, callback: Callable[[], None]) -> None:
        self.folder, self.name = os.path.split(os.fsencode(path))
        self.callback = callback
        self.number = _NO_WATCH
        self._watcher = _watcher
        if not env.is_replaced():  # A simulator could not step a loop that waits for the kernel.
            self._watcher.add(self)

    @property
    def is_active(self) -> bool:
        return self.number != _NO_WATCH and self._watcher is _watcher

    def close(self) -> None:
        if self._watcher is _watcher:
            self._watcher.remove(self)


class _Inotify:
    def __init__(self) -> None:
        if sys.platform != "linux":
            raise OSError("only Linux has inotify")
        import ctypes

        self._libc = ctypes.CDLL(None, use_errno=True)
        self.descriptor: int = self._libc.inotify_init1(os.O_CLOEXEC | os.O_NONBLOCK)
        if self.descriptor < 0:
            raise OSError(os.strerror(ctypes.get_errno()))

    def add(self, folder: bytes) -> int:
        """The same folder gets the same number again, and a failure `_NO_WATCH`."""
        return int(self._libc.inotify_add_watch(self.descriptor, folder, _IN_MOVED_TO))

    def remove(self, number: int) -> None:
        """This causes an event, and so ends a wait for one."""
        self._libc.inotify_rm_watch(self.descriptor, number)

    def events(self, timeout_seconds: float) -> Iterator[tuple[int, int, bytes]]:
        """The number, mask and file name of each."""
        poller, data, at = select.poll(), b"", 0
        poller.register(self.descriptor, select.POLLIN)
        if poller.poll(timeout_seconds * 1000):
            with suppress(BlockingIOError):
                data = os.read(self.descriptor, 1 << 14)
        while at < len(data):
            number, mask, _, length = _EVENT.unpack_from(data, at)
            at += _EVENT.size + length
            yield number, mask, data[at - length : at].rstrip(b"\0")


class _Watcher:
    def __init__(self) -> None:
        self.inotify: _Inotify | None = None
        self._lock = threading.RLock()
        self._watches: set[Watch] = set()
        self._has_loop = False
        self._renew_time = 0.0

    def add(self, watch: Watch) -> None:
        with self._lock:
            try:
                self.inotify = self.inotify or _Inotify()
            except (OSError, ImportError) as error:
                log.debug("files cannot be watched, so they are only polled: %s", error)
                return
            self._watches.add(watch)
            self._renew(watch)
            if not self._has_loop:
                env.start_loop("watcher", self._step)
                self._has_loop = True

    def remove(self, watch: Watch) -> None:
        with self._lock:
            self._watches.discard(watch)
            self._renumber(watch, _NO_WATCH)

    def _step(self) -> float | None:
        assert self.inotify is not None
        try:
            events = list(self.inotify.events(_RENEW_SECONDS))
        except OSError as error:  # As when a process that becomes a daemon closes every file.
            log.warning("files are no longer watched, so they are only polled: %s", error)
            return None
        with self._lock:
            if not self._watches:
                self._has_loop = False
                return None
            due = {
                watch
                for watch in list(self._watches)
                for number, mask, name in events
                if mask & _IN_Q_OVERFLOW or (number, name) == (watch.number, watch.name)
            }
            if env.monotonic() >= self._renew_time:
                self._renew_time = env.monotonic() + _RENEW_SECONDS
                due.update(filter(self._renew, list(self._watches)))
        for watch in due:
            watch.callback()
        return 0

    def _renew(self, watch: Watch) -> bool:
        """Watches whatever folder has the name by now. Returns whether that is a new one."""
        assert self.inotify is not None
        before = watch.number
        self._renumber(watch, self.inotify.add(watch.folder))
        return watch.number not in (before, _NO_WATCH)

    def _renumber(self, watch: Watch, number: int) -> None:
        before, watch.number = watch.number, number
        is_used = any(it.number == before for it in list(self._watches))
        if self.inotify is not None and before != _NO_WATCH and not is_used:
            self.inotify.remove(before)


_watcher = _Watcher()


def _start_afresh_in_child() -> None:
    """A child that read from its parent's instance would take the parent's events."""
    global _watcher
    if _watcher.inotify is not None:
        with suppress(OSError):
            os.close(_watcher.inotify.descriptor)
    _watcher = _Watcher()


os.register_at_fork(after_in_child=_start_afresh_in_child)
