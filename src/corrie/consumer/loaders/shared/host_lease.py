"""A post: a job that one process on the host holds at a time.

Its lock dies with the holder, but not when the holder is merely frozen. So the holder also touches
the file every half second, and the others stop waiting for it once that stops.
"""

from __future__ import annotations

import math
import os
import threading
import time
from contextlib import suppress

from corrie.runtime.filelock import FileLock

BEAT_SECONDS = 0.5
PATIENCE_SECONDS = 3.0
_RETRY_SECONDS = 0.005


class HostLease:
    def __init__(self, path: str) -> None:
        self._path = path
        self._lock: FileLock | None = None
        self._left = threading.Event()
        self._vouched_until = math.inf

    @property
    def is_held(self) -> bool:
        """By this object. A forked child does not inherit a post, and a deleted file is none."""
        return self._lock is not None and self._lock.is_on(self._path)

    def take(self, *, wait: bool = False) -> bool:
        """With `wait`, it gives up only if the holder is frozen."""
        self.leave()
        start = time.monotonic()
        while (lock := FileLock.take(self._path)) is None:
            # A new holder needs a moment for its first beat.
            if not wait or (time.monotonic() > start + BEAT_SECONDS and self.is_expired()):
                return False
            time.sleep(_RETRY_SECONDS)
        left = threading.Event()
        self._left, self._lock = left, lock
        self._touch()
        threading.Thread(target=self._beat, args=[left], name="corrie-post", daemon=True).start()
        return True

    def renew(self, seconds: float) -> None:
        """The beat stops unless this is called again by then, as a live holder may be stuck."""
        self._vouched_until = time.monotonic() + seconds + BEAT_SECONDS

    def leave(self) -> None:
        lock, self._lock = self._lock, None
        if lock is not None and lock.is_held:
            self._left.set()
            lock.release()

    def is_expired(self) -> bool:
        try:
            return abs(time.time() - os.stat(self._path).st_mtime) > PATIENCE_SECONDS
        except OSError:
            return True

    def _beat(self, left: threading.Event) -> None:
        while not left.wait(BEAT_SECONDS):
            if time.monotonic() < self._vouched_until:
                self._touch()

    def _touch(self) -> None:
        with suppress(OSError):
            os.utime(self._path)
