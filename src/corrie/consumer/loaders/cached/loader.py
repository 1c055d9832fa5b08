"""A loader that starts from what it fetched last time.

The cache has a folder for each store and, inside it, for the store's current chain. Blobs are kept
whole, so consumers with different filters share them. One record names the version that any of
them held last, and another does so for each choice of optional parts.
"""

from __future__ import annotations

import hashlib
import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import cast

from corrie.consumer.config import ConsumerConfig
from corrie.consumer.loaders.cached.blob_cache import BlobCache
from corrie.consumer.loaders.cached.trimming import Trimmer
from corrie.consumer.loaders.direct import DirectLoader
from corrie.consumer.loaders.held import Held, Target
from corrie.engine.merging import merge_all
from corrie.engine.state import State
from corrie.errors import BlobError, CorrieError, StoreError
from corrie.store.backends.opening import open_store
from corrie.store.format import names
from corrie.store.format.announcement import Announcement
from corrie.store.format.names import BlobName
from corrie.store.protocols import BlobStore
from corrie.store.read.fetching import fetch_header
from corrie.store.read.loading import Observer, load_version
from corrie.store.read.plan import Plan, Policy

log = logging.getLogger("corrie.consumer")

_LAST_HELD = "held"


class CachedLoader(DirectLoader):
    def __init__(self, config: ConsumerConfig) -> None:
        super().__init__(config)
        assert config.cache_dir is not None
        self._root = Path(config.cache_dir).expanduser().absolute() / _digest(self.url)
        parts = config.load_filter.parts
        self._own_record = f"{_LAST_HELD}-{_digest(None if parts is None else str(sorted(parts)))}"
        last = self._last_held()
        self._open_cache(last.chain if last else None)

    def load(self, held: Held, target: Target, observer: Observer) -> Held:
        is_first = held.state is None
        if is_first and not target.is_announced and held.announcement is None:
            # A given version may belong to a chain other than the cached one.
            with suppress(StoreError):
                held, announced = self.poll(held)
                target = target._replace(chain=announced.chain)
        # A chain with no id is Java's if the store has announced it, and otherwise just unknown.
        if target.chain != self._cached_chain and (
            target.chain or (is_first and held.announcement)
        ):
            self._open_cache(target.chain)
        policy = self._config.policy
        if is_first:
            held, policy = held._replace(state=self._restore(target)), Policy()
        cache, watcher = self._cache, _DamageWatcher(observer)
        cache.hits.clear()
        load = partial(self._load_from, cast(BlobStore, cache), is_first=is_first)
        try:
            return load(held, target, watcher, policy)
        except BlobError:
            if not watcher.bad & cache.hits:
                raise
            # Only the cached copy may be damaged, so fetch it again.
            cache.evict(watcher.bad)
            return load(held, target, watcher, policy)
        finally:
            if watcher.bad:
                cache.evict(watcher.bad)

    def before_swap(self, held: Held) -> None:
        assert held.state is not None
        for record in (_LAST_HELD, self._own_record):
            with (
                self._cache.ignoring_disk_errors(),
                self._cache.replacing(self._root / record) as file,
            ):
                file.write(Announcement(held.state.version, self._cached_chain).encode())

    def after_swap(self, held: Held) -> None:
        assert held.state is not None
        super().after_swap(held)
        cache = self._cache
        try:
            with cache.ignoring_disk_errors():
                if self._trimmer.is_due():
                    self._trimmer.trim(held.state.version)
                    for other in self._root.iterdir():
                        if other.is_dir() and other != cache.folder:
                            shutil.rmtree(other, ignore_errors=True)
        except CorrieError as error:
            log.warning("cannot bring the cache in %s up to date: %s", cache.folder, error)

    def fallback(self, version: int | None) -> Held | None:
        last = self._last_held()
        if last is None:
            return None
        for it in self._versions_held(last) if version is None else [version]:
            if (state := self._load_cached(last.chain, it)) is not None:
                return Held(merge_all(state), last.chain)
        return None

    def _versions_held(self, last: Announcement) -> Iterator[int]:
        """Best first. The consumer that came last may have done without an optional part."""
        yield last.version
        if (own := self._last_held(self._own_record)) and own.chain == last.chain:
            yield own.version
        # Trimming may have replaced that, but only by a snapshot that has every part in use.
        snapshots = (it.version for it in self._cache.blobs() if it == names.snapshot(it.version))
        yield from sorted((it for it in snapshots if it < last.version), reverse=True)

    def _restore(self, target: Target) -> State | None:
        """The cached state nearest to the target, if it is of the store's chain."""
        last = self._last_held()
        if last is None or last.chain != self._cached_chain:
            return None
        if self._cached_chain is None and not self._is_in_store(last.version):
            self._cache.evict({blob.of_part(None) for blob in self._cache.blobs()})
            return None
        return self._load_cached(self._cached_chain, min(last.version, target.version))

    def _load_cached(self, chain: str | None, version: int) -> State | None:
        watcher = _DamageWatcher(Observer())
        try:
            with open_store(self._root / _digest(chain)) as local:
                return load_version(
                    local, None, version, load_filter=self._config.load_filter, observer=watcher
                )
        except (BlobError, StoreError) as error:
            log.debug("the cache does not give version %d: %s", version, error)
            return None
        finally:
            if watcher.bad:
                self._cache.evict(watcher.bad)

    def _is_in_store(self, version: int) -> bool:
        """Java's chains have no id, but each state has a random tag."""
        for blob in self._cache.blobs():
            if blob.version == version and blob.part is None:
                with suppress(BlobError, OSError):
                    ours = fetch_header(self._cache.local, blob)
                    theirs = fetch_header(self._store, names.header(version))
                    theirs = theirs or fetch_header(self._store, blob)
                    if ours and theirs:
                        return ours.destination_tag == theirs.destination_tag
        return False

    def _open_cache(self, chain: str | None) -> None:
        self._cached_chain = chain
        self._cache = BlobCache(self._store, self._root / _digest(chain))
        self._trimmer = Trimmer(self._store, self._cache)

    def _last_held(self, record: str = _LAST_HELD) -> Announcement | None:
        try:
            return Announcement.decode((self._root / record).read_bytes())
        except (OSError, StoreError):
            return None


class _DamageWatcher(Observer):
    """Passes each step on, and remembers the blobs that were bad."""

    def __init__(self, observer: Observer) -> None:
        self.bad: set[BlobName] = set()
        self._observer = observer

    def planned(self, plan: Plan) -> None:
        self._observer.planned(plan)

    def fetched(self, blob: BlobName, seconds: float) -> None:
        self._observer.fetched(blob, seconds)

    def applied(self, blob: BlobName, seconds: float) -> None:
        self._observer.applied(blob, seconds)

    def rejected(self, blob: BlobName, error: BlobError) -> None:
        self.bad.add(blob)
        self._observer.rejected(blob, error)


def _digest(name: str | None) -> str:
    """A folder's name that holds nothing of a URL, and nothing that a store could choose."""
    return hashlib.sha256(os.fsencode(name or "")).hexdigest()[:24]
