"""A source whose states are the host's shared ones.

A version comes by the first of three ways that works: map the host's copy, if that has it; take the
copy there, as the builder; or build it in this process's own memory. Only the announced version is
built for all, or in a folder of its own the one that `version=` fixed.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress

from corrie.consumer.config import wanted_arguments
from corrie.consumer.loaders.direct import Check, DirectLoader, Target
from corrie.consumer.loaders.shared.folder import Folder
from corrie.consumer.loaders.shared.host_copy import HostCopy
from corrie.consumer.loaders.shared.manifest import Manifest, ManifestReader
from corrie.consumer.loaders.shared.polling import Polling
from corrie.consumer.loaders.shared.state_files import serial_of
from corrie.engine.state import State
from corrie.errors import BlobError, StoreError
from corrie.schema.schemas import Schemas
from corrie.store.format.announcement import Announcement
from corrie.store.format.heartbeat import Heartbeat
from corrie.store.read.loading import Observer


class SharedLoader:
    def __init__(
        self, store: DirectLoader, cache_dir: str | os.PathLike[str] | None, version: int | None
    ) -> None:
        self.url = store.url
        self._store = store
        what = repr((store.url, wanted_arguments(store.wanted)))
        folder = Folder(cache_dir, what, None)
        self._fixed: int | None = None
        if version is not None and not _names(ManifestReader(folder).read(), Target(version)):
            folder, self._fixed = Folder(cache_dir, what, version), version
        self._copy = HostCopy(folder, store.url, store.wanted.selection)
        self._polling = Polling(folder, store)
        self._news: Target | None = None
        """What `announced` gave last. Any other target is a version that the user asked for."""
        self._chain: str | None = None
        """That of the state held."""

    @property
    def poll_seconds(self) -> float:
        return self._polling.seconds

    @property
    def announcement(self) -> Announcement | None:
        return self._store.announcement

    def announced(self, *, is_routine: bool = False) -> Target:
        manifest = self._hear_manifest()
        if is_routine:
            is_usable = manifest is not None and not self._is_of_other_chain(manifest)
            self._polling.decide(self._chain, has_manifest=is_usable)
        if manifest is not None and is_routine and not self._polling.is_ours:
            self._news = Target(manifest.version, manifest.chain)
        else:
            with self._polling.resigning_on_failure():
                self._news = self._ask_store(self._chain)
        return self._news

    def advance(
        self, held: State | None, target: Target, observer: Observer, check: Check
    ) -> State:
        is_announced = target is self._news
        is_for_all = is_announced if self._fixed is None else target.version == self._fixed
        with suppress(StoreError, BlobError):
            if not is_announced:  # The same number may name a version of an earlier chain.
                target = Target.of(target.version, self._ask_store(None).chain, self._chain)
            if held is None and target.chain is None:
                self._disown_if_foreign(target)
        manifest = self._copy.manifest()
        with self._polling.resigning_on_failure():
            state = self._copy.attach(manifest, held) if _names(manifest, target) else None
            if state is None and is_for_all:
                with self._copy.building(wait=True) as is_builder:
                    if is_builder:
                        state, target = self._build(held, target, observer)
            if state is None:
                state = self._store.settle(self._store.advance(held, target, observer, _accept))
            # Only now, since the host's copy is also for processes with other classes.
            check(state)
        self._chain = target.chain or self._chain
        return state

    def settle(self, state: State) -> State:
        """Takes up the host's copy of this version, and offers one if that is missing or dated."""
        manifest = self._copy.manifest()
        is_same = manifest is not None and manifest.state_tag == state.state_tag
        shared = self._copy.attach(manifest, state) if is_same else None
        if self._has_better(state, manifest, is_shared=shared is not None):
            shared = self._offer(state) or shared
        state = shared or state
        if serial_of(state) is None:
            self._polling.resign()
            return self._store.settle(state)
        self._polling.rejoin()
        state.data.indexes.build_wanted(state.data)
        return state

    def tidy(self, state: State) -> None:
        pass

    def fallback(self, version: int | None) -> State | None:
        manifest = self._copy.manifest()
        if manifest is None or version not in (None, manifest.version):
            return None
        self._chain = manifest.chain
        return self._copy.attach(manifest, None)

    def at(self, held: State | None, version: int) -> State:
        return self._store.at(held, version)

    def schemas_at(self, version: int) -> Schemas | None:
        return self._store.schemas_at(version)

    def heartbeat(self) -> Heartbeat | None:
        return self._store.heartbeat()

    def listen(self, wake: Callable[[], None]) -> None:
        self._polling.wake = wake

    def after_fork(self) -> None:
        self._store.after_fork()
        self._polling.after_fork()

    def close(self) -> None:
        self._polling.close()
        self._copy.close()
        self._store.close()

    def _hear_manifest(self) -> Manifest | None:
        manifest = self._copy.manifest()
        if (news := self._copy.news_in(manifest)) is not None:
            self._store.hear(news)
        return manifest

    def _ask_store(self, held_chain: str | None) -> Target:
        news = self._store.announced()
        return Target.of(news.version, news.chain, held_chain)

    def _is_of_other_chain(self, manifest: Manifest) -> bool:
        """The store was published afresh, or another store goes by the same URL."""
        return Target.of(manifest.version, manifest.chain, self._chain).is_new_chain

    def _disown_if_foreign(self, target: Target) -> None:
        """Java's chains have no id, but each state has a random tag."""
        manifest = self._copy.manifest()
        if manifest is None or not _names(manifest, target):
            return
        if self._store.state_tag_of(target.version) not in (None, manifest.state_tag):
            self._copy.disown(manifest)

    def _has_better(self, state: State, manifest: Manifest | None, *, is_shared: bool) -> bool:
        """Whether the host's copy lacks this version, its announcement, or a finished merge."""
        if self._fixed is not None or self._news is None or self._news.version != state.version:
            return False
        if manifest and self._is_of_other_chain(manifest) and serial_of(state) is not None:
            return False  # Or two stores with one URL would overwrite each other at every poll.
        is_dated = not is_shared or (manifest is not None and manifest.news != self.announcement)
        return (is_dated and self._polling.is_ours) or self._store.merger.has_result

    def _offer(self, state: State) -> State | None:
        """Makes this version the host's copy, if it is still the announced one."""
        held = Target(state.version, self._chain)
        with self._copy.building(wait=False) as is_builder:
            if not is_builder:
                return None
            base, before, goal = self._survey(state, held)
            if (goal.version, goal.chain) != (held.version, held.chain):
                return None
            return self._publish(base or state, before, goal, Observer())

    def _build(
        self, held: State | None, target: Target, observer: Observer
    ) -> tuple[State, Target]:
        """Takes the host's copy to the announced version, which may be past `target` by now."""
        base, before, goal = self._survey(held, target)
        if base is not None and _names(before, goal):
            return base, goal
        return self._publish(base or held, before, goal, observer), goal

    def _survey(
        self, held: State | None, target: Target
    ) -> tuple[State | None, Manifest | None, Target]:
        """For the builder: the host's copy and its manifest, if it can be mapped, and the goal."""
        manifest = self._hear_manifest()
        base = self._copy.attach(manifest, held)
        before = None if base is None else manifest
        chain = self._chain if before is None else before.chain
        if self._fixed is not None:
            return base, before, Target.of(target.version, target.chain, chain)
        # Asked again under the lock, so that a slow process cannot take the host backwards.
        self._news = self._ask_store(chain)
        return base, before, self._news

    def _publish(
        self, start: State | None, before: Manifest | None, goal: Target, observer: Observer
    ) -> State:
        if start is not None and before is not None:
            start.data.indexes.build_wanted(start.data)  # From the files, for the next to inherit.
        state = self._store.settle(self._store.advance(start, goal, observer, _accept))
        return self._copy.publish(state, before, goal.chain, self.announcement) or state


def _accept(state: State) -> None:
    pass


def _names(manifest: Manifest | None, target: Target) -> bool:
    if manifest is None or manifest.version != target.version:
        return False
    return target.chain in (None, manifest.chain)
