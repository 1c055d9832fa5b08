"""A lease that one process on the host holds at a time: a file lock with a heartbeat.

The lock ends with its holder, but not when the holder is merely frozen. So the holder also touches
the file twice a second, and the others count the lease as expired once that stops.
"""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from contextlib import suppress

from corrie.runtime import env
from corrie.runtime.filelock import FileLock
from corrie.runtime.process import Process

HEARTBEAT_SECONDS = 0.5
EXPIRY_SECONDS = 3.0
_SHORTEST_RETRY_SECONDS = 0.00025
_LONGEST_RETRY_SECONDS = 0.005


class HostLease:
    def __init__(self, path: str) -> None:
        self._path = path
        self._lock: FileLock | None = None
        self._heartbeat: tuple[Process, env.Loop] | None = None
        self._next_beat_time = -math.inf
        self._renewed_until = math.inf

    @property
    def is_held(self) -> bool:
        """By this object. A forked child inherits no lease, and deleting the file ends it."""
        lock = self._lock
        return lock is not None and lock.is_on(self._path)

    def take(self, *, wait: bool = False, unless: Callable[[], bool] = lambda: False) -> bool:
        """With `wait`, it gives up only if the holder is frozen, or once `unless()` is true."""
        self.pause()
        start = env.monotonic()
        while (lock := FileLock.take(self._path)) is None:
            waited_seconds = env.monotonic() - start
            # A new holder needs a moment for its first heartbeat.
            if not wait or (waited_seconds > HEARTBEAT_SECONDS and self.is_expired()):
                return False
            env.sleep(min(_SHORTEST_RETRY_SECONDS + waited_seconds / 16, _LONGEST_RETRY_SECONDS))
            if unless():
                return False
        self._touch()
        self._lock = lock
        # A heartbeat that has not yet come to its next beat will find the lock, and go on.
        heartbeat, now = self._heartbeat, env.monotonic()
        if heartbeat is None or not heartbeat[0].is_current or now >= self._next_beat_time:
            self._stop_heartbeat()
            self._next_beat_time = now + HEARTBEAT_SECONDS
            self._heartbeat = Process(), env.start_loop("host-lease", self._beat, HEARTBEAT_SECONDS)
        return True

    def renew(self, seconds: float) -> None:
        """The heartbeat stops unless this is called again in time, as a holder may be stuck."""
        self._renewed_until = env.monotonic() + seconds + HEARTBEAT_SECONDS

    def release(self) -> None:
        self._stop_heartbeat()
        self.pause()

    def pause(self) -> None:
        """Like `release`, but leaves the heartbeat's thread for a `take` that comes soon."""
        lock, self._lock = self._lock, None
        if lock is not None:
            lock.release()

    def is_expired(self) -> bool:
        try:
            return abs(env.time() - os.stat(self._path).st_mtime) > EXPIRY_SECONDS
        except OSError:
            return True

    def _stop_heartbeat(self) -> None:
        heartbeat, self._heartbeat = self._heartbeat, None
        if heartbeat is not None:
            heartbeat[1].stop()

    def _beat(self) -> float | None:
        if self._lock is None:
            return None
        self._next_beat_time = env.monotonic() + HEARTBEAT_SECONDS
        if env.monotonic() < self._renewed_until:
            self._touch()
        return HEARTBEAT_SECONDS

    def _touch(self) -> None:
        with suppress(OSError):
            os.utime(self._path)
