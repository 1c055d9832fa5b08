"""The folder that holds a host's shared copy of one dataset.

Its files are mapped without a check of their content, so it must be the user's alone. Each process
holds a shared lock on it. One that finds itself the only user checks every file first.
"""

from __future__ import annotations

import logging
import os
import shutil
import stat
import tempfile
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import xxhash

from corrie.consumer.loaders.shared.host_lease import HostLease
from corrie.consumer.loaders.shared.sealed import PARTIAL, open_sealed
from corrie.engine.storage.images import LAYOUT
from corrie.errors import BlobError, UsageError
from corrie.runtime import env
from corrie.runtime.filelock import FileLock

log = logging.getLogger("corrie.consumer")

MANIFEST = "manifest"

_SEGMENT_PREFIX = "segment-"
_MANIFEST_FORM = 2
"""Releases that write different manifests keep to different folders."""
_USERS, _JOIN, _LOCK = "users.lock", "door.lock", ".lock"
_FOLLOWED, _FIXED = "shared-", "fixed-"
_ABANDONED_SECONDS = {_FOLLOWED: 7 * 86_400, _FIXED: 600}


class Folder:
    def __init__(
        self, cache_dir: str | os.PathLike[str] | None, dataset: str, version: int | None
    ) -> None:
        """`dataset` names the store and the filter. A URL may hold secrets, so it is hashed."""
        self._is_default = cache_dir is None
        root = Path(cache_dir or Path(tempfile.gettempdir(), f"corrie-{os.geteuid()}"))
        digest = digest_of((dataset, version, LAYOUT, _MANIFEST_FORM, os.geteuid()))
        prefix = _FOLLOWED if version is None else _FIXED
        self.path = root.expanduser().absolute() / f"{prefix}{digest}"
        self._membership: FileLock | None = None
        self.idle_until_ns = 0
        """When this process found itself the folder's only user."""

    def path_of(self, name: str) -> str:
        return f"{self.path}/{name}"

    def lease(self, name: str) -> HostLease:
        return HostLease(self.path_of(name + _LOCK))

    def join(self) -> None:
        """Does nothing for a member. Raises OSError if the folder cannot be used just now."""
        users = self.path_of(_USERS)
        if self._membership is not None and self._membership.is_on(users):
            return
        self.leave()
        self._make()
        join_lease = HostLease(self.path_of(_JOIN))
        if not join_lease.take(wait=True):
            raise TimeoutError(f"a process that is frozen was joining {self.path}")
        try:
            if (alone := FileLock.take(users)) is not None:
                try:
                    self.idle_until_ns = int(env.time() * 1e9)
                    self._remove_damaged()
                finally:
                    alone.release()
            self._membership = FileLock.take(users, shared=True)
        finally:
            join_lease.release()
        if self._membership is None:
            raise BlockingIOError(f"{self.path} is being removed")
        if alone is not None:
            self._remove_abandoned()

    def leave(self) -> None:
        membership, self._membership = self._membership, None
        if membership is not None:
            membership.release()

    def keep_only(self, segments: Collection[str]) -> None:
        """The kernel frees a removed file with its last mapping, after `kill -9` too."""
        for name in os.listdir(self.path):
            owner = name.partition(".")[0]
            is_dropped = owner.startswith(_SEGMENT_PREFIX) and owner not in segments
            if is_dropped or (owner == MANIFEST and name.endswith(PARTIAL)):
                with suppress(FileNotFoundError):
                    os.unlink(self.path_of(name))

    def _make(self) -> None:
        self.path.parent.mkdir(
            mode=0o700 if self._is_default else 0o777, parents=True, exist_ok=True
        )
        if self._is_default:
            _require_private(self.path.parent)
        self.path.mkdir(mode=0o700, exist_ok=True)
        _require_private(self.path)

    def _remove_damaged(self) -> None:
        for path in self.path.iterdir():
            if path.name.endswith(_LOCK):
                continue
            with suppress(BlobError, OSError):
                if open_sealed(str(path)).is_whole:
                    continue
            log.info("removing %s, which is not whole", path)
            with suppress(OSError):
                path.unlink()

    def _remove_abandoned(self) -> None:
        for prefix, seconds in _ABANDONED_SECONDS.items():
            for other in self.path.parent.glob(f"{prefix}{'[0-9a-f]' * 32}"):
                with suppress(OSError):
                    is_old = (other / _JOIN).stat().st_mtime < env.time() - seconds
                    if is_old and (alone := FileLock.take(str(other / _USERS))) is not None:
                        shutil.rmtree(other, ignore_errors=True)
                        alone.release()


def new_segment_name() -> str:
    return f"{_SEGMENT_PREFIX}{env.random_bytes(8).hex()}"


def digest_of(what: tuple[object, ...]) -> str:
    """A part of a file's name, the same in every process."""
    return xxhash.xxh3_128_hexdigest(repr(what).encode())


def _require_private(path: Path) -> None:
    found = path.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o022:
        raise UsageError(
            f"{path} is not a folder that only this user can write, so it is unsafe to share "
            "memory through; remove it, or give another cache_dir="
        )
