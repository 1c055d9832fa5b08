"""A lock on a file, which dies with its process and which a forked child does not keep.

This is `flock`, which also refuses a second taker in the same process, and which stays held when
other code opens and closes the file, as a backup does; `lockf` does neither. A child would keep a
`flock` alive after its parent's death, so every child closes its copies as it starts.
"""

from __future__ import annotations

import fcntl
import os
import threading

_held: set[FileLock] = set()
_no_fork = threading.RLock()


class FileLock:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    @classmethod
    def take(cls, path: str, *, shared: bool = False) -> FileLock | None:
        """The lock, or `None` at once if it is held."""
        with _no_fork:
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
            try:
                fcntl.flock(
                    descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB
                )
            except BaseException as error:
                os.close(descriptor)
                if isinstance(error, BlockingIOError):
                    return None
                raise
            lock = cls(descriptor)
            _held.add(lock)
            return lock

    @property
    def is_held(self) -> bool:
        return self in _held

    def is_on(self, path: str) -> bool:
        """Whether it is held, and `path` still names the file that it locks."""
        try:
            return self.is_held and os.path.samestat(os.fstat(self._descriptor), os.stat(path))
        except OSError:
            return False

    def release(self) -> None:
        with _no_fork:
            if self in _held:
                _held.remove(self)
                # Closing would not be enough while a new child has yet to close its copy.
                fcntl.flock(self._descriptor, fcntl.LOCK_UN)
                os.close(self._descriptor)


def _close_in_child() -> None:
    global _no_fork
    _no_fork = threading.RLock()
    while _held:
        os.close(_held.pop()._descriptor)


os.register_at_fork(
    before=lambda: _no_fork.acquire(),
    after_in_parent=lambda: _no_fork.release(),
    after_in_child=_close_in_child,
)
