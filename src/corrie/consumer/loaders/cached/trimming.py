"""Keeps a blob cache bounded, and able to give the version held.

Whenever the cache has doubled, it is cut back to what a new consumer would fetch: the store's
newest snapshot and the deltas since. Nothing is removed before what replaces it is in place.
"""

from __future__ import annotations

from collections.abc import Iterable

from corrie.consumer.loaders.cached.blob_cache import BlobCache
from corrie.runtime import env
from corrie.store.errors import VersionError
from corrie.store.format import tags
from corrie.store.format.names import BlobName
from corrie.store.protocols import BlobStore
from corrie.store.read.fetching import fetch_header
from corrie.store.read.plan import Plan, Planner, Policy

_SPARE_FILES = 64
_SPARE_BYTES = 1 << 20
_REPAIR_SECONDS = 300
_LONGEST_AT_START = 1024
"""Without a limit, a process that restarts often would never see its cache double."""


class Trimmer:
    def __init__(self, remote: BlobStore, cache: BlobCache) -> None:
        self._remote = remote
        self._cache = cache
        self._kept: tuple[int, int] | None = None
        self._repair_time = 0.0

    def is_due(self) -> bool:
        """It is after a start, and when the folder was removed, as well as after growth."""
        cache = self._cache
        # On a full disk, each try would fetch a snapshot in vain.
        if self._kept is None or (cache.was_lost and env.monotonic() >= self._repair_time):
            return True
        count, size_bytes = self._kept
        return (
            cache.count > 2 * count + _SPARE_FILES
            or cache.size_bytes > 2 * size_bytes + _SPARE_BYTES
        )

    def trim(self, version: int) -> None:
        cache = self._cache
        try:
            plan = self._cached_plan(version) if self._kept is None else None
            plan = plan or self._fetch_newest(version)
            cache.evict({blob.of_part(None) for blob in cache.blobs()} - set(plan.blobs))
            cache.was_lost = False
        except BaseException:
            cache.was_lost, self._repair_time = True, env.monotonic() + _REPAIR_SECONDS
            raise
        finally:
            self._kept = cache.count, cache.size_bytes

    def _cached_plan(self, version: int) -> Plan | None:
        """What is cached already, so that a restart fetches only new deltas."""
        local = self._cache.local
        plan = Planner(local, Policy()).plan(None, version)
        if plan is None or len(plan.blobs) > _LONGEST_AT_START:
            return None
        # A delta may lack parts: whoever wants them has not come that far, and will fetch them.
        if any(_is_needed(local, file) for file in self._missing(plan.blobs[:1])):
            return None
        snapshot_bytes = local.size(str(plan.blobs[0])) or 0
        return plan if (plan.size_bytes or 0) <= 2 * snapshot_bytes + _SPARE_BYTES else None

    def _fetch_newest(self, version: int) -> Plan:
        plan = Planner(self._remote, Policy()).plan(None, version)
        if plan is None:
            raise VersionError(f"no snapshot in {self._remote.url} leads to version {version}")
        for file in self._missing(plan.blobs):
            if not self._cache.keep(file) and _is_needed(self._remote, file):
                raise VersionError(f"{file} is no longer in {self._remote.url}")
        return plan

    def _missing(self, blobs: Iterable[BlobName]) -> list[BlobName]:
        """These blobs, each after the parts that it may have, less what is cached."""
        cached = set(self._cache.blobs())
        parts = {blob.part for blob in cached} - {None}
        files = (file for blob in blobs for file in (*map(blob.of_part, parts), blob))
        return [file for file in files if file not in cached]


def _is_needed(store: BlobStore, file: BlobName) -> bool:
    """A part that other blobs in the cache have may be one that this blob never had."""
    if file.part is None:
        return True
    header = fetch_header(store, file.of_part(None))
    return header is None or file.part in (tags.named_parts(header) or ())
