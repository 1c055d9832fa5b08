"""The loader that reads the store into this process's memory. The other loaders extend it.

Nothing else in a consumer touches the store. A loader does not remember what the consumer holds: it
is given a `Held`, and returns the next one, which the refresher may still refuse.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack, suppress

from corrie.consumer.config import ConsumerConfig
from corrie.consumer.loaders.held import Held, Target
from corrie.engine.merger import Merger
from corrie.engine.merging import merge_all, merge_small, segments_of
from corrie.engine.state import State
from corrie.errors import BlobError, StoreError
from corrie.runtime.watching import Watch
from corrie.schema.schemas import Schemas
from corrie.store.backends.directory import DirectoryStore
from corrie.store.backends.handle import StoreHandle
from corrie.store.backends.opening import AnnouncerLike, open_announcers, open_store
from corrie.store.format import names
from corrie.store.format.announcement import read_announcement
from corrie.store.format.heartbeat import Heartbeat, read_heartbeat
from corrie.store.protocols import BlobStore
from corrie.store.read.fetching import fetch_header
from corrie.store.read.loading import Observer, load_version
from corrie.store.read.plan import Policy

_DIRECTORY_POLL_SECONDS = 0.1


class DirectLoader:
    """The methods from `poll` to `after_failure` are the steps of a refresh, and never overlap.

    Any thread may call the others.
    """

    def __init__(self, config: ConsumerConfig) -> None:
        self._config = config
        with ExitStack() as stack:
            self._store = stack.enter_context(open_store(config.store))
            self._channels = _PushChannels(self._store, config.announcer)
            stack.pop_all()
        self._parents_channels: list[_PushChannels] = []
        self._merger = Merger()
        self.url = self._store.url
        self._watched_announcement: str | None = None
        # Whoever sets a longer poll wants fewer refreshes.
        is_eager = (config.poll_seconds or 0) <= _DIRECTORY_POLL_SECONDS
        if is_eager and isinstance(self._store.backend, DirectoryStore):
            self._watched_announcement = f"{self._store.backend.url}/{names.ANNOUNCEMENT}"

    @property
    def poll_seconds(self) -> float:
        """How long to wait before the next poll."""
        if self._config.poll_seconds is not None:
            return self._config.poll_seconds
        if isinstance(self._store.backend, DirectoryStore):
            return _DIRECTORY_POLL_SECONDS
        # Where announcements are pushed, a poll only makes up for a message that was lost.
        return 5.0 if self._channels.announcers else 1.0

    @property
    def is_told(self) -> bool:
        """Whether the follower can expect to be woken for a new announcement."""
        is_watching = self._watched_announcement is not None and self._channels.is_watching
        return is_watching or bool(self._channels.announcers)

    def poll(
        self, held: Held, *, is_background: bool = False, is_urgent: bool = False
    ) -> tuple[Held, Target]:
        """Finds the announced version.

        Only a background poll may rely on another process, and not if someone waits for it.
        """
        seen = read_announcement(self._store)
        if seen is None:
            raise StoreError(
                f"nothing is published in {self.url}; check its name, or start the producer"
            )
        held = held.with_announcement(seen)
        newest = held.announcement or seen
        return held, Target(newest.version, newest.chain, is_announced=True)

    def load(self, held: Held, target: Target, observer: Observer) -> Held:
        """Builds the target's state, ready to be read."""
        policy, is_first = self._config.policy, held.state is None
        return self._load_from(self._store, held, target, observer, policy, is_first=is_first)

    def maintain(self, held: Held) -> Held:
        """For a poll that found nothing new."""
        return self.take_up_merges(held)

    def take_up_merges(self, held: Held) -> Held:
        """The same version with the finished background merges. It does not ask the store."""
        assert held.state is not None
        state = merge_small(self._merger.adopt(held.state))
        self._merger.start(state)
        return held._replace(state=state)

    def before_swap(self, held: Held) -> None:
        """The refresher has accepted what `load` returned."""

    def after_swap(self, held: Held) -> None:
        """For work that readers need not wait for. It does not raise."""
        assert held.state is not None
        self._merger.start(held.state)

    def after_failure(self) -> None:
        """The refresh has failed, or the refresher has refused its result."""

    def fallback(self, version: int | None) -> Held | None:
        """A local state to start from when the store is down: that version, or the last held."""
        return None

    def state_at(self, held: Held, version: int) -> State:
        """Any version, built apart from the consumer's own."""
        state = load_version(self._store, held.state, version, load_filter=self._config.load_filter)
        return merge_all(state, spared=segments_of(held.state))

    def schemas_at(self, version: int) -> Schemas | None:
        """`None` if the store has no sound header for that version."""
        with suppress(BlobError):
            if (header := fetch_header(self._store, names.header(version))) is not None:
                return header.schemas
        return None

    def heartbeat(self) -> Heartbeat | None:
        return read_heartbeat(self._store)

    def listen(self, wake: Callable[[], None]) -> None:
        """Calls `wake` whenever there may be a new announcement, until `close`."""
        self._channels.listen(wake)
        if self._watched_announcement is not None:
            self._channels.watch(self._watched_announcement, wake)

    def on_merged(self, callback: Callable[[], object]) -> None:
        """Has `callback` called, on another thread, whenever there is a merge to take up."""
        self._merger.on_result = callback

    def after_fork(self) -> None:
        """Opens new push channels. `listen` must be called again."""
        # The parent's are kept, since collecting a client might close a socket that it still uses.
        self._parents_channels.append(self._channels)
        self._channels = _PushChannels(self._store, self._config.announcer)

    def close(self) -> None:
        self._merger.abandon()
        with self._store:
            self._channels.close()

    def _load_from(
        self,
        store: BlobStore,
        held: Held,
        target: Target,
        observer: Observer,
        policy: Policy,
        *,
        is_first: bool,
    ) -> Held:
        is_new_chain = held.is_other_chain(target.chain)
        if is_new_chain and held.state is not None and not policy.allow_reload:
            raise StoreError(
                f"{self.url} was published afresh, so no delta leads on from version "
                f"{held.state.version}; allow_reload=True would load a snapshot"
            )
        state = load_version(
            store,
            None if is_new_chain else held.state,
            target.version,
            load_filter=self._config.load_filter,
            policy=policy,
            observer=observer,
            like=held.state,
        )
        if is_first:
            # The process may end before a background merge would. One that follows will stay.
            bases = {stack.segments[0] for stack in state.data.by_name.values()}
            state = merge_all(state, spared=bases if self._config.follows else ())
        else:
            state = merge_small(self._merger.adopt(state))
        return Held(state, target.chain or held.chain, held.announcement)


class _PushChannels(ExitStack):
    """The push channels of one process."""

    def __init__(self, store: StoreHandle, announcer: AnnouncerLike | None) -> None:
        super().__init__()
        self.announcers = open_announcers(store, announcer)
        for channel in self.announcers:
            self.callback(channel.close)
        self._watches: list[Watch] = []

    @property
    def is_watching(self) -> bool:
        return any(watch.is_active for watch in self._watches)

    def watch(self, path: str, wake: Callable[[], None]) -> None:
        self._watches.append(Watch(path, wake))
        self.callback(self._watches[-1].close)

    def listen(self, wake: Callable[[], None]) -> None:
        for channel in self.announcers:
            # A message may be late, so it only wakes the follower, which then asks the store.
            self.callback(channel.listen(lambda _: wake()))
