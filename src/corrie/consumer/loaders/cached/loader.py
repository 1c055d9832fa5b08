"""A source that starts from what it fetched last time.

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
from pathlib import Path
from typing import Any, cast

from corrie.consumer.loaders.cached.blob_cache import BlobCache
from corrie.consumer.loaders.cached.trimming import Trimmer
from corrie.consumer.loaders.direct import Check, DirectLoader, Target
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
    def __init__(self, cache_dir: str | os.PathLike[str], *arguments: Any, **settings: Any) -> None:
        """The rest is for `DirectLoader`."""
        super().__init__(*arguments, **settings)
        self._root = Path(cache_dir).expanduser().absolute() / _digest(self.url)
        parts = self.wanted.parts
        self._own_record = f"{_LAST_HELD}-{_digest(None if parts is None else str(sorted(parts)))}"
        last = self._last_held()
        self._use_chain(last.chain if last else None)

    def advance(
        self, held: State | None, target: Target, observer: Observer, check: Check
    ) -> State:
        if held is None and target.chain is None and self.announcement is None:
            # A given version may belong to a chain other than the cached one.
            with suppress(StoreError):
                target = target._replace(chain=self.announced().chain)
        # With no id, the store is Java's or a version was given; a new start must tell which.
        if target.chain != self._chain and (target.chain or (held is None and self.announcement)):
            self._use_chain(target.chain)
        policy = self._policy
        if held is None:
            held, policy = self._restore(target), Policy()
        cache, watcher = self._cache, _Watcher(observer)
        cache.hits.clear()
        try:
            state = self._advance(cast(BlobStore, cache), held, target, watcher, policy, check)
        except BlobError:
            if not watcher.bad & cache.hits:
                raise
            # The damage may be in the copy alone.
            cache.evict(watcher.bad)
            state = self._advance(cast(BlobStore, cache), held, target, watcher, policy, check)
        finally:
            if watcher.bad:
                cache.evict(watcher.bad)
        for record in (_LAST_HELD, self._own_record):
            with cache.tolerating(), cache.replacing(self._root / record) as file:
                file.write(Announcement(state.version, self._chain).encode())
        return state

    def tidy(self, state: State) -> None:
        cache = self._cache
        try:
            with cache.tolerating():
                if self._trimmer.is_due():
                    self._trimmer.trim(state.version)
                    for other in self._root.iterdir():
                        if other.is_dir() and other != cache.folder:
                            shutil.rmtree(other, ignore_errors=True)
        except CorrieError as error:
            log.warning("cannot bring the cache in %s up to date: %s", cache.folder, error)

    def fallback(self, version: int | None) -> State | None:
        last = self._last_held()
        if last is None:
            return None
        for it in self._versions_held(last) if version is None else [version]:
            if (state := self._load(last.chain, it)) is not None:
                self._held_chain = last.chain
                return state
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
        if last is None or last.chain != self._chain:
            return None
        if self._chain is None and not self._is_in_store(last.version):
            self._cache.evict({blob.of_part(None) for blob in self._cache.blobs()})
            return None
        return self._load(self._chain, min(last.version, target.version))

    def _load(self, chain: str | None, version: int) -> State | None:
        watcher = _Watcher(Observer())
        try:
            with open_store(self._root / _digest(chain)) as local:
                return load_version(local, None, version, wanted=self.wanted, observer=watcher)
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
                    theirs = fetch_header(self.store, names.header(version))
                    theirs = theirs or fetch_header(self.store, blob)
                    if ours and theirs:
                        return ours.destination_tag == theirs.destination_tag
        return False

    def _use_chain(self, chain: str | None) -> None:
        self._chain = chain
        self._cache = BlobCache(self.store, self._root / _digest(chain))
        self._trimmer = Trimmer(self.store, self._cache)

    def _last_held(self, record: str = _LAST_HELD) -> Announcement | None:
        try:
            return Announcement.decode((self._root / record).read_bytes())
        except (OSError, StoreError):
            return None


class _Watcher(Observer):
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
