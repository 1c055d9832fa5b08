"""A source whose states are the host's shared ones.

A routine look reads only the manifest, unless this process holds the poller's post. A process that
cannot reach the store, or cannot share what it fetched, gives that post up and fends for itself.
The next to take the post then finds out the same, so no process mistakes silence for quiet data.
"""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from corrie.consumer.settings import wanted_arguments
from corrie.consumer.sharing.folder import Folder
from corrie.consumer.sharing.manifest import Manifest, ManifestReader
from corrie.consumer.sharing.mirror import Mirror, serial_of
from corrie.consumer.source import StoreSource, Target
from corrie.engine import resources
from corrie.engine.state import State
from corrie.errors import BlobError, StoreError
from corrie.store.announcement import Announcement
from corrie.store.heartbeat import Heartbeat
from corrie.store.reach import Observer

log = logging.getLogger("corrie.consumer")

MANIFEST_POLL_SECONDS = 0.025
RETRY_SECONDS = 2.0
"""How long a process keeps to itself after the folder has failed it."""


class SharedSource:
    def __init__(
        self, store: StoreSource, cache_dir: str | os.PathLike[str] | None, version: int | None
    ) -> None:
        self.url = store.url
        self._store = store
        what = repr((store.url, wanted_arguments(store.wanted)))
        self._folder = Folder(cache_dir, what, None)
        self._fixed: int | None = None
        if version is not None:
            newest = ManifestReader(self._folder).read()
            if newest is None or newest.version != version:
                self._folder, self._fixed = Folder(cache_dir, what, version), version
        self._manifests = ManifestReader(self._folder)
        self._mirror = Mirror(self._folder, store.wanted.selection)
        self._poller, self._builder = self._folder.post("poller"), self._folder.post("builder")
        self._wake: Callable[[], None] | None = None
        self._asks_store = self._is_listening = self._is_on_its_own = self._is_closed = False
        self._retry_time = 0.0
        self._news: Target | None = None
        self._chain: str | None = None
        """That of the state held."""

    @property
    def poll_seconds(self) -> float:
        return self._store.poll_seconds if self._asks_store else MANIFEST_POLL_SECONDS

    @property
    def announcement(self) -> Announcement | None:
        return self._store.announcement

    def announced(self, *, is_routine: bool = False) -> Target:
        self._hear(manifest := self._manifest())
        if is_routine:
            self._asks_store = self._must_poll() or manifest is None
        if manifest is not None and is_routine and not self._asks_store:
            self._news = Target.of(manifest.version, manifest.chain, self._chain)
            return self._news
        with self._resigning():
            self._news = self._ask_store(self._chain)
        return self._news

    def advance(self, held: State | None, target: Target, observer: Observer) -> State:
        is_for_all = target.version == self._fixed if self._fixed else target is self._news
        if target is not self._news:
            with suppress(StoreError):  # The same number may name a version of an earlier chain.
                target = Target.of(target.version, self._ask_store(None).chain, self._chain)
        manifest = self._manifest()
        with self._resigning():
            state = self._attach(manifest, held) if _names(manifest, target) else None
            if state is None and is_for_all:
                state, target = self._build(held, target, observer, wait=True)
            if state is None:
                state = self._store.settle(self._store.advance(held, target, observer))
        self._chain = target.chain or self._chain
        return state

    def settle(self, state: State) -> State:
        """Takes up the host's copy of this version, and offers one if that is missing or dated."""
        manifest, target = self._manifest(), Target(state.version, self._chain)
        is_same = manifest is not None and manifest.state_tag == state.state_tag
        shared = self._attach(manifest, state) if is_same else None
        news = self._news
        is_dated = shared is None or (manifest is not None and manifest.news != self.announcement)
        is_for_all = self._fixed is None and news is not None and news.version == state.version
        if is_for_all and ((is_dated and self._asks_store) or self._store.merger.has_result):
            shared = self._build(state, target, None, wait=False)[0] or shared
        state = shared or state
        self._is_on_its_own = serial_of(state) is None
        if self._is_on_its_own:
            self._poller.leave()
            return self._store.settle(state)
        state.data.indexes.build_wanted(state.data)
        return state

    def tidy(self, state: State) -> None:
        pass

    def fallback(self, version: int | None) -> State | None:
        manifest = self._manifest()
        if manifest is None or version not in (None, manifest.version):
            return None
        self._chain = manifest.chain
        return self._attach(manifest, None)

    def at(self, held: State | None, version: int) -> State:
        return self._store.at(held, version)

    def heartbeat(self) -> Heartbeat | None:
        return self._store.heartbeat()

    def listen(self, wake: Callable[[], None]) -> None:
        """Put off until this process has to poll, so that a host needs one subscription."""
        self._wake = wake

    def after_fork(self) -> None:
        self._store.after_fork()
        self._asks_store = self._is_listening = False

    def close(self) -> None:
        self._is_closed = True
        self._poller.leave()
        self._folder.leave()
        self._store.close()

    def _manifest(self) -> Manifest | None:
        try:
            if not self._is_closed:
                self._folder.join()
        except OSError as error:
            self._give_up(error)
            return None
        return self._manifests.read()

    def _hear(self, manifest: Manifest | None) -> None:
        # What an earlier run left behind proves nothing: the store may have been restored since.
        if manifest and manifest.news and manifest.serial > self._folder.idle_until_ns:
            self._store.hear(manifest.news)

    def _must_poll(self) -> bool:
        is_candidate = not (self._is_on_its_own or self._is_closed or self._poller.is_held)
        with suppress(OSError):
            if is_candidate and not self._poller.take() and not self._poller.is_neglected():
                return False
        if self._wake is not None and not self._is_listening:
            self._store.listen(self._wake)
            self._is_listening = True
        return True

    def _ask_store(self, held_chain: str | None) -> Target:
        news = self._store.announced()
        return Target.of(news.version, news.chain, held_chain)

    def _attach(self, manifest: Manifest | None, held: State | None) -> State | None:
        try:
            return None if manifest is None else self._mirror.attach(manifest, held)
        except (OSError, BlobError) as error:
            log.debug("the shared copy has moved on, or is damaged: %s", error)
            return None

    def _build(
        self, held: State | None, target: Target, observer: Observer | None, *, wait: bool
    ) -> tuple[State | None, Target]:
        """Takes the host's copy to the announced version; without an observer, only to `target`."""
        try:
            if time.monotonic() < self._retry_time or not self._builder.take(wait=wait):
                return None, target
        except OSError as error:
            self._give_up(error)
            return None, target
        try:
            with resources.spilling_to(self._folder.path):
                return self._build_alone(held, target, observer)
        finally:
            self._builder.leave()

    def _build_alone(
        self, held: State | None, target: Target, observer: Observer | None
    ) -> tuple[State | None, Target]:
        self._hear(manifest := self._manifest())
        base = self._attach(manifest, held)
        before, chain = (manifest, manifest.chain) if manifest and base else (None, self._chain)
        goal = Target.of(target.version, target.chain, chain)
        if self._fixed is None:
            # Asked again under the lock, so that a slow process cannot take the host backwards.
            goal = self._news = self._ask_store(chain)
            if observer is None and (goal.version, goal.chain) != target[:2]:
                return None, target
        if base is not None:
            base.data.indexes.build_wanted(base.data)
            if observer is not None and _names(before, goal):
                return base, goal
        state = self._store.settle(self._store.advance(base or held, goal, observer or Observer()))
        try:
            return self._mirror.publish(state, before, goal.chain, self.announcement), goal
        except (OSError, BlobError) as error:
            self._give_up(error)
            return state, goal

    def _give_up(self, error: Exception) -> None:
        is_news = time.monotonic() > self._retry_time + RETRY_SECONDS
        log.log(
            logging.WARNING if is_news else logging.DEBUG,
            "cannot share %s through %s, so this process keeps changes in its own memory: %s",
            self.url,
            self._folder.path,
            error,
        )
        self._retry_time = time.monotonic() + RETRY_SECONDS

    @contextmanager
    def _resigning(self) -> Iterator[None]:
        try:
            yield
        except Exception:
            self._is_on_its_own = True
            self._poller.leave()
            raise


def _names(manifest: Manifest | None, target: Target) -> bool:
    if manifest is None or manifest.version != target.version:
        return False
    return target.chain in (None, manifest.chain)
