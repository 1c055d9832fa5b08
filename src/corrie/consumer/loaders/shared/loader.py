"""The loader whose states are the host's shared ones.

It gets a version in the first of three ways that works:

1. Map the host's copy, if that is at the version.
2. Take the builder's lease, and bring the host's copy to the version.
3. Build the version in this process's own memory.

Only the announced version is built for all. One that `version=` fixes has a folder of its own.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

from corrie.consumer.config import ConsumerConfig, filter_arguments
from corrie.consumer.loaders.direct import DirectLoader
from corrie.consumer.loaders.held import Held, Target
from corrie.consumer.loaders.shared.folder import Folder, digest_of
from corrie.consumer.loaders.shared.host_copy import HostCopy
from corrie.consumer.loaders.shared.host_lease import HostLease
from corrie.consumer.loaders.shared.host_merger import HostMerger
from corrie.consumer.loaders.shared.manifest import Manifest, ManifestFile
from corrie.errors import BlobError, StoreError
from corrie.store.format import names
from corrie.store.read.fetching import fetch_header
from corrie.store.read.loading import Observer

MANIFEST_POLL_SECONDS = 0.025
WATCHED_MANIFEST_POLL_SECONDS = 0.1


class SharedLoader(DirectLoader):
    def __init__(self, config: ConsumerConfig) -> None:
        super().__init__(config)
        dataset = repr((self.url, filter_arguments(config.load_filter)))
        folder, version = Folder(config.cache_dir, dataset, None), config.version
        self._fixed_version: int | None = None
        if version is not None and not _is_at(ManifestFile(folder).read(), Target(version)):
            folder, self._fixed_version = Folder(config.cache_dir, dataset, version), version
        self._copy = HostCopy(folder, self.url, config.load_filter.selection)
        self._folder, self._host_merger = folder, HostMerger(folder)
        self._election = _PollerElection(
            folder, super().poll_seconds, bool(self._channels.announcers)
        )
        self._polls_store = False
        """Whether the last background poll read the store, and not just the manifest."""
        self._wake: Callable[[], None] | None = None
        """Subscribed only once this process polls the store, so a host needs one subscription."""

    @property
    def poll_seconds(self) -> float:
        if self._polls_store:
            return super().poll_seconds
        is_watched = self._channels.is_watching
        return WATCHED_MANIFEST_POLL_SECONDS if is_watched else MANIFEST_POLL_SECONDS

    def poll(
        self, held: Held, *, is_background: bool = False, is_urgent: bool = False
    ) -> tuple[Held, Target]:
        manifest, known = self._copy.manifest(), held.announcement
        held = held.with_announcement(self._copy.announcement_in(manifest))
        if is_background:
            if not self._election.another_polls(held.chain):
                self._start_listening()
            elif manifest is not None and not held.is_other_chain(manifest.chain):
                self._polls_store = False
                target = Target(manifest.version, manifest.chain, is_announced=True)
                # What the host already has may be all that the caller waits for.
                has_news = held.announcement != known or not held.is_at(target)
                return super().poll(held) if is_urgent and not has_news else (held, target)
            self._polls_store = True
        return super().poll(held)

    def load(self, held: Held, target: Target, observer: Observer) -> Held:
        with suppress(StoreError, BlobError):
            if not target.is_announced:  # The same number may name a version of an earlier chain.
                held, announced = super().poll(held)
                target = target._replace(chain=announced.chain)
            if held.state is None and target.chain is None:
                self._ignore_copy_of_other_chain(target)
        new, fixed = self._attach_at(held, target), self._fixed_version

        def is_built_meanwhile() -> bool:
            nonlocal new
            return (new := self._attach_at(held, target)) is not None

        if new is None and (target.is_announced if fixed is None else target.version == fixed):
            with self._copy.building(wait=True, unless=is_built_meanwhile) as is_builder:
                new = self._build(held, target, observer) if is_builder else new
        return self._make_ready(new or super().load(held, target, observer))

    def maintain(self, held: Held) -> Held:
        """Maps the host's copy of this version, or replaces it if this process has a better one."""
        manifest = self._copy.manifest()
        shared = self._attach_same(held, manifest)
        if self._is_ahead_of_copy(held, manifest, is_mapped=shared is not None):
            with self._copy.building(wait=False) as is_builder:
                shared = (self._rebuild(held) if is_builder else None) or shared
        held = self._make_ready(shared or held)
        return super().maintain(held) if held.manifest_serial is None else held

    def take_up_merges(self, held: Held) -> Held:
        if held.manifest_serial is None:
            return super().take_up_merges(held)
        shared = self._attach_same(held, self._copy.manifest())
        if shared is None or shared.state is None:
            return held
        shared.state.data.indexes.build_wanted(shared.state.data)
        self._host_merger.start(shared.state)
        return shared

    def on_merged(self, callback: Callable[[], object]) -> None:
        self._merger.on_result = self._host_merger.on_result = callback

    def after_swap(self, held: Held) -> None:
        if held.manifest_serial is None:
            super().after_swap(held)

    def after_failure(self) -> None:
        self._election.resign()

    def fallback(self, version: int | None) -> Held | None:
        manifest = self._copy.manifest()
        if manifest is None or version not in (None, manifest.version):
            return None
        return self._copy.attach(manifest, Held())

    def listen(self, wake: Callable[[], None]) -> None:
        def wake_unless_polling() -> None:
            if not self._polls_store:
                wake()

        self._wake = wake
        self._channels.watch(self._copy.manifest_path, wake_unless_polling)

    def after_fork(self) -> None:
        super().after_fork()
        self._polls_store = False
        self._host_merger = HostMerger(self._folder)
        self._host_merger.on_result = self._merger.on_result

    def close(self) -> None:
        self._wake = None
        self._election.close()
        self._host_merger.close()
        self._copy.close()
        super().close()

    def _start_listening(self) -> None:
        if (wake := self._wake) is not None:
            super().listen(wake)
            self._wake = None

    def _attach_at(self, held: Held, target: Target) -> Held | None:
        """The host's copy, if that is at the target, or at what was announced after it."""
        manifest = self._copy.manifest()
        seen, known = self._copy.announcement_in(manifest), held.announcement
        if target.is_announced and seen and known and known.is_older_than(seen):
            held, target = held.with_announcement(seen), Target(seen.version, seen.chain)
        return self._copy.attach(manifest, held) if _is_at(manifest, target) else None

    def _attach_same(self, held: Held, manifest: Manifest | None) -> Held | None:
        """The host's copy, if that is of the state held."""
        assert held.state is not None
        is_same = manifest is not None and manifest.state_tag == held.state.state_tag
        return self._copy.attach(manifest, held) if is_same else None

    def _make_ready(self, held: Held) -> Held:
        """Only a process that shares its state may poll for the others."""
        assert held.state is not None
        if held.manifest_serial is None:
            self._election.resign()
            return held
        self._election.rejoin()
        self._merger.abandon()
        held.state.data.indexes.build_wanted(held.state.data)
        return held

    def _build(self, held: Held, target: Target, observer: Observer) -> Held:
        """Brings the host's copy to the announced version, which may be past `target` by now."""
        start, manifest, target = self._starting_point(held, target)
        return (
            start
            if _is_at(manifest, target)
            else self._build_copy(start, manifest, target, observer, is_first=held.state is None)
        )

    def _rebuild(self, held: Held) -> Held | None:
        """Makes the version held the host's copy, if it is still the announced one."""
        assert held.state is not None
        own = Target(held.state.version, held.chain, is_announced=True)
        start, manifest, target = self._starting_point(held, own)
        if target != own:
            return None
        return self._build_copy(start, manifest, target, Observer(), is_first=False)

    def _starting_point(self, held: Held, target: Target) -> tuple[Held, Manifest | None, Target]:
        """For the builder: the host's copy and its manifest, or else `held`; and the target."""
        manifest = self._copy.manifest()
        held = held.with_announcement(self._copy.announcement_in(manifest))
        if self._fixed_version is None:
            # The store is asked again under the lease, so that a slow process cannot take the host
            # back to an older version.
            held, target = super().poll(held)
        mapped = self._copy.attach(manifest, held)
        return (held, None, target) if mapped is None else (mapped, manifest, target)

    def _build_copy(
        self,
        start: Held,
        manifest: Manifest | None,
        target: Target,
        observer: Observer,
        *,
        is_first: bool,
    ) -> Held:
        if start.state is not None and manifest is not None:
            # This maps the index files, for the next state to inherit.
            start.state.data.indexes.build_wanted(start.state.data)
            self._merger.abandon()
        policy = self._config.policy
        private = self._load_from(self._store, start, target, observer, policy, is_first=is_first)
        mapped = self._copy.write(private, manifest, target.chain)
        if mapped is None or mapped.state is None:
            return private
        self._host_merger.start(mapped.state)
        return mapped

    def _is_ahead_of_copy(self, held: Held, manifest: Manifest | None, *, is_mapped: bool) -> bool:
        """Whether the host's copy lacks this version, or its announcement."""
        announced, state = held.announcement, held.state
        if self._fixed_version is not None or not (
            announced and state and announced.version == state.version
        ):
            return False
        if manifest and held.is_other_chain(manifest.chain) and held.manifest_serial is not None:
            return False  # Otherwise two stores with one URL would overwrite each other for ever.
        is_outdated = not is_mapped or (manifest is not None and manifest.announced != announced)
        return is_outdated and self._polls_store

    def _ignore_copy_of_other_chain(self, target: Target) -> None:
        """Java's chains have no id, so this compares the random tags of the two states."""
        manifest = self._copy.manifest()
        if manifest is None or not _is_at(manifest, target):
            return
        header = fetch_header(self._store, names.header(target.version))
        header = header or fetch_header(self._store, names.snapshot(target.version))
        if header is not None and header.destination_tag != manifest.state_tag:
            self._copy.ignore(manifest)


class _PollerElection:
    """Elects the process that polls the store, so that the others need only watch the manifest.

    Processes share a poller only if they follow the same chain at the same pace. A poller that
    fails, or cannot share what it loaded, resigns and polls for itself. The next poller then meets
    the same failure, so a failing store is never mistaken for an unchanged dataset.
    """

    def __init__(self, folder: Folder, poll_seconds: float, is_pushed: bool) -> None:
        self._folder = folder
        self._pace = float(poll_seconds), is_pushed
        self._chain: str | None = None
        self._lease = self._new_lease()
        self._has_resigned = self._is_closed = False

    def another_polls(self, chain: str | None) -> bool:
        """If no other process is the poller, this one becomes it."""
        if chain != self._chain:
            self._lease.release()
            self._chain = chain
            self._lease = self._new_lease()
        if self._has_resigned or self._is_closed:
            return False
        with suppress(OSError):
            if not (self._lease.is_held or self._lease.take()):
                return not self._lease.is_expired()
            self._lease.renew(self._pace[0])
        if self._is_closed:  # Another thread closed the consumer while the lease was being taken.
            self._lease.release()
        return False

    def resign(self) -> None:
        self._has_resigned = True
        self._lease.release()

    def rejoin(self) -> None:
        self._has_resigned = False

    def close(self) -> None:
        self._is_closed = True
        self.resign()

    def _new_lease(self) -> HostLease:
        return self._folder.lease(f"poller-{digest_of((self._chain, self._pace))}")


def _is_at(manifest: Manifest | None, target: Target) -> bool:
    if manifest is None or manifest.version != target.version:
        return False
    return target.chain in (None, manifest.chain)
