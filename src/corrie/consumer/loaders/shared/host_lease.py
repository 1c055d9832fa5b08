"""A lease that one process on the host holds at a time: a file lock with a heartbeat.

The lock ends with its holder, but not when the holder is merely frozen. So the holder also touches
the file twice a second, and the others count the lease as expired once that stops.
"""

from __future__ import annotations

import math
import os
from contextlib import suppress

from corrie.runtime import env
from corrie.runtime.filelock import FileLock

HEARTBEAT_SECONDS = 0.5
EXPIRY_SECONDS = 3.0
_RETRY_SECONDS = 0.005


class HostLease:
    def __init__(self, path: str) -> None:
        self._path = path
        self._held: tuple[FileLock, env.Loop] | None = None
        self._renewed_until = math.inf

    @property
    def is_held(self) -> bool:
        """By this object. A forked child inherits no lease, and deleting the file ends it."""
        held = self._held
        return held is not None and held[0].is_on(self._path)

    def take(self, *, wait: bool = False) -> bool:
        """With `wait`, it gives up only if the holder is frozen."""
        self.release()
        start = env.monotonic()
        while (lock := FileLock.take(self._path)) is None:
            # A new holder needs a moment for its first heartbeat.
            if not wait or (env.monotonic() > start + HEARTBEAT_SECONDS and self.is_expired()):
                return False
            env.sleep(_RETRY_SECONDS)
        self._touch()
        self._held = lock, env.start_loop("host-lease", self._beat, HEARTBEAT_SECONDS)
        return True

    def renew(self, seconds: float) -> None:
        """The heartbeat stops unless this is called again in time, as a holder may be stuck."""
        self._renewed_until = env.monotonic() + seconds + HEARTBEAT_SECONDS

    def release(self) -> None:
        held, self._held = self._held, None
        if held is not None:
            lock, heartbeat = held
            heartbeat.stop()
            lock.release()

    def is_expired(self) -> bool:
        try:
            return abs(env.time() - os.stat(self._path).st_mtime) > EXPIRY_SECONDS
        except OSError:
            return True

    def _beat(self) -> float:
        if env.monotonic() < self._renewed_until:
            self._touch()
        return HEARTBEAT_SECONDS

    def _touch(self) -> None:
        with suppress(OSError):
            os.utime(self._path)
